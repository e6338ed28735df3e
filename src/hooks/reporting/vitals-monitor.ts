// Measures a run's speed, memory and use of time. A timer drives it, so the steps that are not sampled pay nothing.
import { inBackgroundAfter, residentMemoryBytes } from '#platform/runtime/host';
import { systemClock } from '../../runtime/clock.js';
import { clamp, roundToDigits } from '../../runtime/numbers.js';
import { RateMeter } from '../../runtime/rate-meter.js';
import type { Coordinator, RunTimings, Session } from '../../session/hook.js';
import type { Vitals } from '../../sinks/sink.js';

/** Steps timed after each report. That is all of them when they are slow, and a negligible share when they are fast. */
const STEPS_PER_SAMPLE = 200;

/** Reports thin out from every second to every 15 as a run ages, so that they do not fill a week's log. */
const secsUntilReport = (ageSecs: number): number => clamp(ageSecs / 300, 1, 15);

const rounded = (value: number): number => roundToDigits(value, 4);

export class VitalsMonitor {
  readonly #createdAtMs = performance.now();
  readonly #sampledMs = new Map<string, number>();
  #sampledSteps = 0;
  #isSampling = false;
  #meter = new RateMeter(systemClock, 0);
  #cancelTimer: (() => void) | undefined;

  constructor(
    private readonly session: Session,
    private readonly coordinator: Coordinator,
    private readonly onReport: (vitals: Vitals) => void,
  ) {
    // The first step includes compiling, so it is not measured.
    coordinator.requestTimings(() => this.#startPeriod());
  }

  stop(): void {
    this.#cancelTimer?.();
    if (this.#cancelTimer) this.#report();
  }

  #startPeriod(): void {
    this.#meter.lap(this.session.globalStep);
    this.#sampledMs.clear();
    this.#sampledSteps = 0;
    if (!this.#isSampling) this.coordinator.requestTimings(this.#addSample);
    this.#isSampling = true;
    this.#scheduleReport();
  }

  /** A step or an evaluation may outlast the timer. Its time then counts towards the next report. */
  #scheduleReport(): void {
    const secs = secsUntilReport((performance.now() - this.#createdAtMs) / 1000);
    this.#cancelTimer = inBackgroundAfter(secs, () => (this.#report() ? this.#startPeriod() : this.#scheduleReport()));
  }

  readonly #addSample = ({ spans }: RunTimings): void => {
    for (const { kind, name, durationMs } of spans) {
      if (kind === 'op') continue;
      const part = kind === 'hook' ? `hook:${name}` : kind;
      this.#sampledMs.set(part, (this.#sampledMs.get(part) ?? 0) + durationMs);
    }
    this.#isSampling = ++this.#sampledSteps < STEPS_PER_SAMPLE;
    if (this.#isSampling) this.coordinator.requestTimings(this.#addSample);
  };

  /** Returns whether there was anything to report. */
  #report(): boolean {
    const { globalStep } = this.session;
    const { steps, stepsPerSec } = this.#meter.read(globalStep);
    // A recovery moves the step back, so the measurement starts again.
    if (steps < 0) this.#meter.lap(globalStep);
    if (steps <= 0) return false;
    const means = [...this.#sampledMs].map(([part, ms]) => [part, rounded(ms / this.#sampledSteps)]);
    this.onReport({
      globalStep,
      stepsPerSec: rounded(stepsPerSec),
      memoryBytes: residentMemoryBytes(),
      msPerStep: Object.fromEntries(means),
    });
    return true;
  }
}
