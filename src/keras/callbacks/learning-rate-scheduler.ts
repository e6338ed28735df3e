import { log } from '../../runtime/logger.js';
import { checkArgument, checkOptions, is } from '../../runtime/options.js';
import type { MaybePromise } from '../../runtime/promises.js';
import { Callback } from '../callback.js';
import type { Logs } from '../events.js';

/** The options of {@link LearningRateScheduler}. */
export interface LearningRateSchedulerOptions {
  /** Returns the rate for an epoch, given the epoch's index and the current rate. */
  readonly schedule: (epoch: number, learningRate: number) => MaybePromise<number>;
  /** With 1, the callback logs each epoch's rate. */
  readonly verbose?: number | undefined;
}

/**
 * Sets the learning rate as each epoch begins, and adds `learning_rate` to its logs.
 *
 * @example
 * const decay = new LearningRateScheduler((epoch, rate) => (epoch < 10 ? rate : rate * 0.9));
 * await fit(model, x, y, { epochs: 50, callbacks: [decay] });
 */
export class LearningRateScheduler extends Callback {
  readonly name: string = 'LearningRateScheduler';
  readonly #options: LearningRateSchedulerOptions;

  /** Takes the options or, as in Keras, just the schedule. */
  constructor(options: LearningRateSchedulerOptions | LearningRateSchedulerOptions['schedule']) {
    super();
    this.#options = typeof options === 'function' ? { schedule: options } : options;
    checkOptions(this.name, this.#options, { schedule: is.required(is.function), verbose: is.nonNegativeInteger });
  }

  override async onEpochBegin(epoch: number): Promise<void> {
    const rate = await this.#options.schedule(epoch, this.learningRate);
    checkArgument(`${this.name}: the schedule's result for epoch ${epoch}`, rate, is.nonNegative);
    this.learningRate = rate;
    if (this.#options.verbose) log.info(`Epoch ${epoch + 1}: the learning rate is ${rate}.`);
  }

  override onEpochEnd(_epoch: number, logs: Logs): void {
    logs.learning_rate = this.learningRate;
  }
}
