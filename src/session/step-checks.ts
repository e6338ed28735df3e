// Decides when to check for a change in the JavaScript values that a step's function reads. A check costs a trace of
// the forward pass, so within an epoch checks become rarer as long as they find nothing. They are scheduled by steps
// and never by the clock, so that a run behaves the same on any machine.
import { TraceError } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import type { TracedFunction } from '../trace/traced-function.js';

/** A value that a callback sets on every batch is found within these, before any step has missed it. */
const FIRST_STEPS_CHECKED = 3;
/** After a change within an epoch, every step is checked until this many in a row have had none. */
const STEPS_CHECKED_AFTER_CHANGE = 64;
/** A check of a transformer takes about as long as its step, so a call of a hundred steps can afford only a few. */
const GAP_GROWTH = 4;
const FIRST_GAP_WITHOUT_LISTENERS = 256;
/** At the smallest steps, of a few microseconds, checks then take about 2% of the time. */
const LONGEST_GAP = 16_384;
const CHANGES_BEFORE_WARNING = 10;

const REMEDY = 'Keep the value in a tf.variable and assign to that, or in a model function use feedable().';

interface Listeners {
  /** Whether any hook, callback or generator of the user's runs during the call. */
  readonly hasListeners: boolean;
  /** False if none of them runs between epochs. An epoch of a small model may take less time than a check. */
  readonly hasEpochListeners?: boolean | undefined;
}

export class StepChecks {
  readonly #traced: TracedFunction<unknown>;
  readonly #checksEpochs: boolean;
  #stepsSinceCheck = 0;
  /** How many steps may run between two checks. */
  #gap: number;
  /** How many more checks come before the gap starts to grow. */
  #closeChecksLeft = FIRST_STEPS_CHECKED;
  #isAtBoundary: boolean;
  #changesWithinEpochs = 0;
  /** The function's version in the latest step. */
  #version: object | undefined;

  constructor(traced: TracedFunction<unknown>, { hasListeners, hasEpochListeners = hasListeners }: Listeners) {
    this.#traced = traced;
    this.#checksEpochs = hasEpochListeners;
    this.#isAtBoundary = hasListeners;
    this.#gap = hasListeners ? 1 : FIRST_GAP_WITHOUT_LISTENERS;
  }

  /** Whether a change that is made now will take effect on the next step. */
  get isDue(): boolean {
    return this.#isAtBoundary || this.#gap === 1 || this.#stepsSinceCheck >= this.#gap;
  }

  get hasChangedSinceStep(): boolean {
    return this.#version !== undefined && this.#version !== this.#traced.version;
  }

  /** Call it after every hook's `beforeRun`, once the step has its batch. */
  beforeStep(): void {
    if (this.isDue) {
      this.#check();
      this.#isAtBoundary = false;
    }
    this.#stepsSinceCheck++;
    this.#version = this.#traced.version;
  }

  /**
   * Call it before an epoch's callbacks, so that what they change can be distinguished from what changed during its
   * steps.
   */
  endEpoch(): void {
    if (!this.#checksEpochs) return;
    this.finish();
    this.#isAtBoundary = true;
  }

  /** Call it after the last step. */
  finish(): void {
    if (this.#stepsSinceCheck > 1) this.#check();
    this.#stepsSinceCheck = 0;
  }

  /** Applies the changes since the last step, if the next step would have done so. */
  beforeSave(): void {
    if (this.#isAtBoundary || this.#gap === 1) this.#check();
  }

  #check(): void {
    const steps = this.#stepsSinceCheck;
    const change = this.#traced.refresh();
    this.#stepsSinceCheck = 0;
    if (steps === 0) return;
    if (!change) {
      const isSettled = --this.#closeChecksLeft <= 0 && steps >= this.#gap;
      if (isSettled) this.#gap = Math.min(GAP_GROWTH * this.#gap, LONGEST_GAP);
      return;
    }
    if (steps > 1) {
      throw new TraceError(
        `A JavaScript value that the step reads changed at some point in the last ${steps} steps, which went on with ` +
          `the old one: ${change.what} at ${change.site}. ` +
          `Such a value may change between calls and in an epoch's callbacks, but not in between. ${REMEDY}`,
      );
    }
    [this.#gap, this.#closeChecksLeft] = [1, STEPS_CHECKED_AFTER_CHANGE];
    if (++this.#changesWithinEpochs !== CHANGES_BEFORE_WARNING) return;
    log.warn(
      `A value at ${change.site} keeps changing, and each change compiles the step again, which is slow. ${REMEDY}`,
    );
  }
}
