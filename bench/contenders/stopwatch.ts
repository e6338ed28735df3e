// Counts a contender's steps, prints what it found as one line of JSON, and ends the process.
// python.py keeps time in the same way.

export interface Measurement {
  readonly stepsPerSecond: number;
  /** From the call that trains to the end of its first step. */
  readonly firstStepMs: number;
  readonly peakMegabytes: number;
}

const WARM_UP_MS = 1000;
const COUNTED_MS = 3000;

export function checkLoss(loss: number): void {
  if (!Number.isFinite(loss)) throw new Error(`The loss is ${loss}.`);
}

/** Call this just before training, and call the function that it returns after every step. */
export function startStopwatch(): (loss: number) => void {
  const calledAt = performance.now();
  let firstStepAt: number | undefined;
  let countingFrom: number | undefined;
  let steps = 0;
  return (loss) => {
    checkLoss(loss);
    const now = performance.now();
    firstStepAt ??= now;
    if (countingFrom === undefined) {
      if (now - firstStepAt >= WARM_UP_MS) countingFrom = now;
      return;
    }
    steps++;
    if (now - countingFrom < COUNTED_MS) return;
    const measurement: Measurement = {
      stepsPerSecond: (1000 * steps) / (now - countingFrom),
      firstStepMs: firstStepAt - calledAt,
      peakMegabytes: process.resourceUsage().maxRSS / 1024,
    };
    console.log(JSON.stringify(measurement));
    process.exit(0);
  };
}
