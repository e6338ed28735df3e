// Which faults a session recovers from, and for how long it tries.
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import type { Clock } from '../runtime/clock.js';
import { isRecoverable } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';

/** In a row. With the waits below it gives a peer about a minute to come back. */
export const DEFAULT_MAX_RECOVERIES = 12;
const IMMEDIATE_RETRIES = 2;
const FIRST_WAIT_SECS = 0.25;
const LONGEST_WAIT_SECS = 10;

/** Counts failures since the run last reached a new step, so that a failure that recurs at one step ends the run. */
export class RecoveryBudget {
  #failures = 0;
  #furthestStep = -1;

  constructor(
    private readonly maxRecoveries: number,
    private readonly clock: Required<Clock>,
  ) {}

  /** Rethrows `error` unless the session may try again, in which case it waits out the backoff. */
  async spend(error: unknown, globalStep: number): Promise<void> {
    if (globalStep > this.#furthestStep) [this.#furthestStep, this.#failures] = [globalStep, 0];
    if (!isRecoverable(error) || this.#failures >= this.maxRecoveries) throw error;
    this.#failures++;
    log.warn(`Recovering (${this.#failures} of ${this.maxRecoveries}) from ${error.name}: ${error.message}`);
    const waits = this.#failures - IMMEDIATE_RETRIES;
    if (waits > 0) await this.clock.sleep(Math.min(FIRST_WAIT_SECS * 2 ** (waits - 1), LONGEST_WAIT_SECS));
  }
}

/** Carries a hook's `rewindTo` out of the run that it abandons. */
export class RewindRequest extends Error {
  constructor(readonly snapshot: Checkpoint) {
    super(`A hook asked to return to step ${snapshot.globalStep}.`);
  }
}
