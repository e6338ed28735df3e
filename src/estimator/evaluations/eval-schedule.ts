import type { Clock } from '../../runtime/clock.js';
import type { RunConfig } from '../run-config.js';
import type { EvalSpec } from './eval-job.js';

const DEFAULT_EVERY_STEPS = 1000;

/** When one spec's evaluations are due. Steps count from the start of the call, as the saver's do. */
export class EvalSchedule {
  /** The step at which the current period began. It is all that a checkpoint needs. */
  sinceStep = 0;
  readonly #everySteps: number;
  readonly #everySecs: number | undefined;
  readonly #throttleSecs: number;
  #sinceSecs = 0;
  #evaluatedAtSecs = Number.NEGATIVE_INFINITY;

  constructor({ everySteps, everySecs, throttleSecs = 0 }: EvalSpec, { saveCheckpointsSteps }: RunConfig) {
    this.#everySteps = everySteps ?? saveCheckpointsSteps ?? DEFAULT_EVERY_STEPS;
    this.#everySecs = everySecs;
    this.#throttleSecs = throttleSecs;
  }

  start(step: number, clock: Clock): void {
    this.sinceStep = step;
    this.#sinceSecs = clock.now();
  }

  /** Whether to evaluate after `step`. A period that has passed is over, even if the throttle skips its evaluation. */
  takeTurn(step: number, clock: Clock): boolean {
    const hasPassed =
      this.#everySecs === undefined
        ? step >= this.sinceStep + this.#everySteps
        : clock.now() >= this.#sinceSecs + this.#everySecs;
    if (!hasPassed) return false;
    this.start(step, clock);
    if (this.#sinceSecs < this.#evaluatedAtSecs + this.#throttleSecs) return false;
    this.#evaluatedAtSecs = this.#sinceSecs;
    return true;
  }

  /** Counts seconds from now, so that an evaluation that is slower than its period still leaves time to train. */
  noteFinished(clock: Clock): void {
    this.#sinceSecs = clock.now();
  }
}
