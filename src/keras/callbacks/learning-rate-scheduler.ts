import { log } from '../../runtime/logger.js';
import { checkArgument, checkOptions, is } from '../../runtime/options.js';
import type { MaybePromise } from '../../runtime/promises.js';
import { Callback } from '../callback.js';
import type { Logs } from '../events.js';

/** The options of {@link LearningRateScheduler}. */
export interface LearningRateSchedulerOptions {
  /** The rate for an epoch, from its number and the rate until then. */
  readonly schedule: (epoch: number, learningRate: number) => MaybePromise<number>;
  /** 1 logs each epoch's rate. */
  readonly verbose?: number | undefined;
}

/** Sets the learning rate as each epoch begins, and adds `learning_rate` to its logs. */
export class LearningRateScheduler extends Callback {
  readonly name: string = 'LearningRateScheduler';
  readonly #options: LearningRateSchedulerOptions;

  /** The schedule alone will do, as in Keras. */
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
