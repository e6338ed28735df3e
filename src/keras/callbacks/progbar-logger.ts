import { ProgressBar } from '../../hooks/reporting/progress-bar.js';
import { checkOptions } from '../../runtime/options.js';
import { Callback } from '../callback.js';
import type { Listener } from '../callback-list.js';
import { type Logs, numbersIn, scoresIn } from '../events.js';

const NO_VALUES = {};

/**
 * Shows progress on standard error: a bar on a terminal, and plain lines anywhere else. Each epoch leaves one line, and
 * with `verbose: 2` that is all. A call whose `verbose` is not 0 gets this callback automatically.
 */
export class ProgbarLogger extends Callback {
  readonly name: string = 'ProgbarLogger';
  #bar: ProgressBar | undefined;
  #batches = 0;
  #latest: Readonly<Record<string, number>> = NO_VALUES;

  constructor(options: Record<string, never> = {}) {
    super();
    checkOptions(this.name, options, {});
  }

  override onEpochBegin(): void {
    this.#startEpoch(0);
  }

  override onTrainBatchEnd(batch: number, logs: Logs): void {
    if (!this.#bar) this.#startEpoch(batch);
    this.#advance(batch, logs);
  }

  override onEpochEnd(_epoch: number, logs: Logs): void {
    this.#finish(logs);
  }

  override onTestBegin(): void {
    if (!this.#isValidating()) this.#start('evaluate', 0);
  }

  override onTestBatchEnd(batch: number, logs: Logs): void {
    if (!this.#isValidating()) this.#advance(batch, logs);
  }

  override onTestEnd(logs: Logs): void {
    if (!this.#isValidating()) this.#finish(logs);
  }

  override onPredictBegin(): void {
    this.#start('predict', 0);
  }

  override onPredictBatchEnd(batch: number): void {
    this.#advance(batch, NO_VALUES);
  }

  override close(): void {
    this.#finish(scoresIn(this.#latest));
  }

  #isValidating(): boolean {
    return this.session.mode === 'train';
  }

  #startEpoch(first: number): void {
    const { epochs } = this.params;
    this.#start(`epoch ${this.currentEpoch + 1}${Number.isFinite(epochs) ? `/${epochs}` : ''}: step`, first);
  }

  #start(label: string, first: number): void {
    this.#bar = new ProgressBar({
      clock: this.session.clock,
      label,
      first,
      last: this.params.steps ?? undefined,
    });
    this.#batches = first;
  }

  #advance(batch: number, logs: Readonly<Record<string, number>>): void {
    this.#batches = batch + 1;
    this.#latest = logs;
    if (this.params.verbose !== 2 && this.#bar?.isDue()) this.#bar.update(this.#batches, scoresIn(this.#latest));
  }

  #finish(logs: object): void {
    this.#bar?.finish(this.#batches, numbersIn(logs));
    this.#bar = undefined;
  }
}

/** Last, so that it shows what other callbacks add to the logs. */
export function withProgress(callbacks: readonly Listener[], verbose: number): readonly Listener[] {
  const isWanted = verbose > 0 && !callbacks.some((callback) => callback instanceof ProgbarLogger);
  return isWanted ? [...callbacks, new ProgbarLogger()] : callbacks;
}
