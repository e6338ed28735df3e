import * as v from 'valibot';
import { MetricWatchSchema } from '../../hooks/stopping/metric-watch.js';
import { log } from '../../runtime/logger.js';
import { checkOptions, is } from '../../runtime/options.js';
import { parseState } from '../../runtime/saved-state.js';
import { Callback } from '../callback.js';
import type { Logs } from '../events.js';
import { MONITOR_RULES, Monitor, type MonitorOptions, settingsOf } from './monitor.js';

/** The options of {@link ReduceLROnPlateau}. */
export interface ReduceLROnPlateauOptions extends MonitorOptions {
  /** The factor by which the rate is multiplied. The default is 0.1. */
  readonly factor?: number | undefined;
  /** How many epochs in a row may fail to improve. The default is 10. */
  readonly patience?: number | undefined;
  /** How much better than the best a value must be to count. The default is 0.0001. */
  readonly minDelta?: number | undefined;
  /** How many epochs to wait after each reduction. */
  readonly cooldown?: number | undefined;
  /** The lower bound of the rate. */
  readonly minLr?: number | undefined;
}

const StateSchema = v.object({ watch: MetricWatchSchema, wait: v.number(), cooling: v.number() });

/**
 * Reduces the learning rate, or scales its schedule, whenever the monitored value has stopped improving. It adds
 * `learning_rate` to each epoch's logs.
 *
 * @example
 * const reduce = new ReduceLROnPlateau({ factor: 0.5, patience: 3 });
 * await fit(model, x, y, { epochs: 50, validationSplit: 0.2, callbacks: [reduce] });
 */
export class ReduceLROnPlateau extends Callback {
  readonly name: string = 'ReduceLROnPlateau';
  override readonly settings: object;
  readonly #options: ReduceLROnPlateauOptions;
  readonly #monitor: Monitor;
  #wait = 0;
  #cooling = 0;

  constructor(options: ReduceLROnPlateauOptions = {}) {
    super();
    checkOptions(this.name, options, {
      ...MONITOR_RULES,
      factor: is.fractionBelowOne,
      patience: is.nonNegativeInteger,
      minDelta: is.number,
      cooldown: is.nonNegativeInteger,
      minLr: is.nonNegative,
    });
    this.#options = options;
    this.settings = settingsOf(options);
    this.#monitor = new Monitor(this, options, Math.abs(options.minDelta ?? 1e-4));
  }

  override onTrainBegin(): void {
    this.#monitor.reset();
    this.#wait = this.#cooling = 0;
  }

  override onEpochEnd(epoch: number, logs: Logs): void {
    const { factor = 0.1, patience = 10, cooldown = 0, minLr = 0, verbose } = this.#options;
    const rate = this.learningRate;
    logs.learning_rate = rate;
    if (this.#monitor.valueIn(logs) === undefined) return;
    if (this.#cooling > 0) this.#cooling--;
    if (this.#monitor.improves(logs) || this.#cooling > 0) {
      this.#wait = 0;
      return;
    }
    this.#wait++;
    if (this.#wait < patience || Math.fround(rate) <= Math.fround(minLr)) return;
    this.rescaleLearningRate(Math.max(rate * factor, minLr));
    this.#cooling = cooldown;
    this.#wait = 0;
    if (verbose) log.info(`Epoch ${epoch + 1}: cutting the learning rate to ${this.learningRate}.`);
  }

  override saveState(): v.InferOutput<typeof StateSchema> {
    return { watch: this.#monitor.saveState(), wait: this.#wait, cooling: this.#cooling };
  }

  override restoreState(state: unknown): void {
    const { watch, wait, cooling } = parseState(this.name, StateSchema, state);
    if (this.#monitor.isOutdated || !this.#monitor.restoreState(watch)) return;
    this.#wait = wait;
    this.#cooling = cooling;
  }
}
