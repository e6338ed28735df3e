// Decides when periodic work is due: a hook's turn, a save, a summary or an evaluation.
import { type Clock, systemClock } from './clock.js';

/** A length of time in steps or in seconds. With neither, the period never ends. */
export interface Period {
  readonly steps?: number | undefined;
  readonly secs?: number | undefined;
}

/**
 * Where a period in steps ends. `'sinceLast'` counts from the step at which the trigger last fired, as TensorFlow's
 * hooks do. `'multiples'` ends at steps n, 2n, 3n and so on, wherever it started.
 */
export type Phase = 'sinceLast' | 'multiples';

/** A trigger that has never fired is due at once. It is never due twice at one step. */
export class Trigger {
  readonly #period: Period;
  readonly #phase: Phase;
  #clock: Clock = systemClock;
  #lastStep: number | undefined;
  #lastSecs = 0;
  #nextStep = Number.POSITIVE_INFINITY;

  constructor(period: Period, phase: Phase = 'sinceLast') {
    this.#period = period;
    this.#phase = phase;
  }

  /** The step at which the current period began. It is all that a checkpoint needs to hold. */
  get lastStep(): number | undefined {
    return this.#lastStep;
  }

  /** The time at which the current period began. */
  get lastSecs(): number {
    return this.#lastSecs;
  }

  /** The step at which it is next due, or `Infinity` if it does not count steps. */
  get nextStep(): number {
    return this.#nextStep;
  }

  /** The time at which it is next due, or `Infinity` if it does not count seconds. */
  get nextSecs(): number {
    return this.#lastSecs + (this.#period.secs ?? Number.POSITIVE_INFINITY);
  }

  /** Changes nothing, and reads the clock only for a period in seconds. */
  isDue(step: number): boolean {
    if (this.#lastStep === undefined) return true;
    if (step === this.#lastStep) return false;
    return this.#period.secs === undefined ? step >= this.#nextStep : this.#clock.now() >= this.nextSecs;
  }

  /** Starts a period now, at `step`. `undefined` resets the trigger to its initial state. */
  restart(step: number | undefined, clock: Clock = this.#clock): void {
    const { steps } = this.#period;
    this.#clock = clock;
    this.#lastStep = step;
    this.#lastSecs = clock.now();
    if (steps === undefined || step === undefined) this.#nextStep = Number.POSITIVE_INFINITY;
    else this.#nextStep = this.#phase === 'multiples' ? (Math.floor(step / steps) + 1) * steps : step + steps;
  }

  /** Says whether it is due, and if so starts the next period. */
  fire(step: number): boolean {
    if (!this.isDue(step)) return false;
    this.restart(step);
    return true;
  }
}
