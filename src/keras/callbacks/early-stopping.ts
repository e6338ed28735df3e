import type { MetricWatchState } from '../../hooks/stopping/metric-watch.js';
import { log } from '../../runtime/logger.js';
import { checkOptions, is } from '../../runtime/options.js';
import type { SavedState } from '../../runtime/saved-state.js';
import type { TensorData } from '../../runtime/value.js';
import { Callback } from '../callback.js';
import type { Logs } from '../events.js';
import { hostOf } from '../host.js';
import { readScoredWeights, restoreWeights } from '../session-weights.js';
import { MONITOR_RULES, Monitor, type MonitorOptions } from './monitor.js';

/** The options of {@link EarlyStopping}. */
export interface EarlyStoppingOptions extends MonitorOptions {
  /** How many epochs in a row may fail to improve. The default is 0, which acts as 1. */
  readonly patience?: number | undefined;
  /** How much better than the best a value must be to count. The default is 0. */
  readonly minDelta?: number | undefined;
  /** An improvement renews the patience only if it also beats this. */
  readonly baseline?: number | null | undefined;
  /** Ends training with the weights of the best epoch, batch norm's statistics included, stopped early or not. */
  readonly restoreBestWeights?: boolean | undefined;
  /** Epochs before this one are not judged. */
  readonly startFromEpoch?: number | undefined;
}

type State = {
  readonly watch: MetricWatchState;
  readonly wait: number;
  readonly stoppedEpoch: number;
  readonly bestEpoch: number;
  readonly bestWeights: Record<string, TensorData> | undefined;
};

/** Stops training once a value no longer improves. */
export class EarlyStopping extends Callback {
  readonly name: string = 'EarlyStopping';
  /** The epoch after which it stopped training, or 0 if it did not. */
  stoppedEpoch = 0;
  /** The epoch with the best value, counting from 0. */
  bestEpoch = 0;
  readonly #options: EarlyStoppingOptions;
  readonly #monitor: Monitor;
  #wait = 0;
  #bestWeights: State['bestWeights'];

  constructor(options: EarlyStoppingOptions = {}) {
    super();
    checkOptions(this.name, options, {
      ...MONITOR_RULES,
      patience: is.nonNegativeInteger,
      minDelta: is.number,
      baseline: is.orNull(is.number),
      restoreBestWeights: is.boolean,
      startFromEpoch: is.nonNegativeInteger,
    });
    this.#options = options;
    this.#monitor = new Monitor(this, options, Math.abs(options.minDelta ?? 0));
  }

  /** The best value so far. */
  get best(): number | undefined {
    return this.#monitor.best?.value;
  }

  override onTrainBegin(): void {
    this.#monitor.reset();
    this.#wait = this.stoppedEpoch = this.bestEpoch = 0;
    this.#bestWeights = undefined;
  }

  override onEpochEnd(epoch: number, logs: Logs): void {
    const { patience = 0, baseline, restoreBestWeights, startFromEpoch = 0, verbose } = this.#options;
    const value = this.#monitor.valueIn(logs);
    if (value === undefined || epoch < startFromEpoch) return;
    const improves = this.#monitor.improves(logs);
    this.#wait++;
    // If no value is ever a best, as when all are NaN, there are still the first judged epoch's weights to restore.
    if (improves || (restoreBestWeights && !this.#bestWeights)) this.#noteBest(epoch);
    if (improves) {
      if (baseline == null || this.#monitor.beats(value, baseline)) this.#wait = 0;
    } else if (this.#wait >= patience && epoch > 0) {
      this.stoppedEpoch = epoch;
      this.model.stopTraining = true;
      if (verbose) log.info(`Epoch ${epoch + 1}: stopping, as ${this.#monitor.metric} no longer improves.`);
    }
  }

  override onTrainEnd(): void {
    if (!this.#bestWeights || !this.#options.restoreBestWeights) return;
    restoreWeights(hostOf(this).session, this.#bestWeights);
    if (this.#options.verbose) log.info(`Restored the weights from the end of epoch ${this.bestEpoch + 1}.`);
  }

  override saveState(): State {
    const { stoppedEpoch, bestEpoch } = this;
    return {
      watch: this.#monitor.saveState(),
      wait: this.#wait,
      stoppedEpoch,
      bestEpoch,
      bestWeights: this.#bestWeights,
    };
  }

  override restoreState(saved: SavedState): void {
    const { watch, wait, stoppedEpoch, bestEpoch, bestWeights } = saved as State;
    if (!this.#monitor.restoreState(watch)) return;
    this.#wait = wait;
    this.stoppedEpoch = stoppedEpoch;
    this.bestEpoch = bestEpoch;
    this.#bestWeights = bestWeights;
  }

  #noteBest(epoch: number): void {
    this.bestEpoch = epoch;
    if (!this.#options.restoreBestWeights) return;
    const weights = readScoredWeights(hostOf(this).session);
    this.#bestWeights = Object.fromEntries(weights.map(({ name, value }) => [name, value.data]));
  }
}
