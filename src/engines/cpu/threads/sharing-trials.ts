// Measures whether threads make a short run faster. That depends on how fast data moves between their cores, which
// differs tenfold between processors, and even over time on a virtual machine. So the measurement is repeated
// periodically.
import { medianOf } from '../../../runtime/numbers.js';

const RUNS_IN_SAMPLE = 9;
const FEWEST_RUNS_BETWEEN_TRIALS = 200;
// The share of the total time that trials of the slower mode may cost.
const MOST_LOSS = 0.005;
const MOST_SLOWDOWN = 3;
// Threads always speed up a run that is longer than this, and a trial without them would be costly.
const LONGEST_TRIED_MS = 2;

/**
 * Decides whether one program uses threads. It periodically tries the other mode for a few runs, and keeps the faster
 * one.
 */
export class SharingTrials {
  /** Whether the next run should be shared between threads. */
  shouldShare = true;
  /** During a trial, the time that a run took before the trial began. */
  #usualMs: number | undefined;
  #runsUntilSample = FEWEST_RUNS_BETWEEN_TRIALS;
  readonly #sample: number[] = [];

  noteRun(durationMs: number): void {
    if (this.#runsUntilSample-- > 0 || this.#sample.push(durationMs) < RUNS_IN_SAMPLE) return;
    const sampleMs = medianOf(this.#sample.splice(0))!;
    if (this.#usualMs !== undefined) this.#endTrial(sampleMs, this.#usualMs);
    else if (this.shouldShare && sampleMs > LONGEST_TRIED_MS) this.#runsUntilSample = FEWEST_RUNS_BETWEEN_TRIALS;
    else {
      this.#usualMs = sampleMs;
      this.shouldShare = !this.shouldShare;
    }
  }

  #endTrial(trialMs: number, usualMs: number): void {
    if (trialMs >= usualMs) this.shouldShare = !this.shouldShare;
    // A trial that is distorted by a brief stall, or by a coarse clock, must not delay the next trial for long.
    const slowdown = usualMs > 0 ? Math.min(trialMs / usualMs, MOST_SLOWDOWN) : 1;
    this.#runsUntilSample = Math.max(FEWEST_RUNS_BETWEEN_TRIALS, (RUNS_IN_SAMPLE * (slowdown - 1)) / MOST_LOSS);
    this.#usualMs = undefined;
  }
}
