import * as v from 'valibot';
import { MetricWatchSchema } from '../../hooks/stopping/metric-watch.js';
import { log } from '../../runtime/logger.js';
import { checkOptions, is } from '../../runtime/options.js';
import { anyNumber, parseState, recordOf, tensorData } from '../../runtime/saved-state.js';
import { Callback } from '../callback.js';
import type { Logs } from '../events.js';
import { readScoredWeights, restoreWeights } from '../session-weights.js';
import { MONITOR_RULES, Monitor, type MonitorOptions, settingsOf } from './monitor.js';

/** The options of {@link EarlyStopping}. */
export interface EarlyStoppingOptions extends MonitorOptions {
  /** How many epochs in a row may fail to improve. The default is 0, which acts as 1. */
  readonly patience?: number | undefined;
  /** How much better than the best a value must be to count. The default is 0. */
  readonly minDelta?: number | undefined;
  /** An improvement resets the patience only if it also beats this value. */
  readonly baseline?: number | null | undefined;
  /**
   * Restores the weights of the best epoch when training ends, whether or not it stopped early. This includes batch
   * norm's statistics.
   */
  readonly restoreBestWeights?: boolean | undefined;
  /** Epochs before this one are ignored. */
  readonly startFromEpoch?: number | undefined;
}

const StateSchema = v.object({
  watch: MetricWatchSchema,
  wait: v.number(),
  stoppedEpoch: v.number(),
  bestEpoch: v.number(),
  bestWeights: v.optional(recordOf(tensorData)),
  /** Each epoch's value, from which a resumed run judges again by the options that it has then. 0.1.0 kept none. */
  readings: v.optional(v.array(v.tuple([v.number(), anyNumber]))),
});

type State = v.InferOutput<typeof StateSchema>;

/**
 * Stops training once the monitored value no longer improves.
 *
 * @example
 * const stopping = new EarlyStopping({ monitor: 'val_loss', patience: 5, restoreBestWeights: true });
 * await fit(model, x, y, { epochs: 100, validationSplit: 0.2, callbacks: [stopping] });
 */
export class EarlyStopping extends Callback {
  readonly name: string = 'EarlyStopping';
  override readonly settings: object;
  /** The epoch after which it stopped training, or 0 if it did not. */
  stoppedEpoch = 0;
  /** The epoch with the best value, counting from 0. */
  bestEpoch = 0;
  readonly #options: EarlyStoppingOptions;
  readonly #monitor: Monitor;
  #wait = 0;
  #bestWeights: State['bestWeights'];
  #readings: State['readings'] = [];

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
    this.settings = settingsOf(options);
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
    this.#readings = [];
  }

  override onEpochEnd(epoch: number, logs: Logs): void {
    const { restoreBestWeights, startFromEpoch = 0, verbose } = this.#options;
    const value = this.#monitor.valueIn(logs);
    if (value === undefined) return;
    this.#readings?.push([epoch, value]);
    if (epoch < startFromEpoch) return;
    // Keep the first counted epoch's weights too, so that there are weights to restore even if every value is NaN.
    if (this.#judge(epoch, value) || (restoreBestWeights && !this.#bestWeights)) this.#noteBest(epoch);
    if (verbose && this.stoppedEpoch === epoch && epoch > 0) {
      log.info(`Epoch ${epoch + 1}: stopping, as ${this.#monitor.metric} no longer improves.`);
    }
  }

  override onTrainEnd(): void {
    if (!this.#bestWeights || !this.#options.restoreBestWeights) return;
    restoreWeights(this.session, this.#bestWeights);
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
      readings: this.#readings,
    };
  }

  override restoreState(state: unknown): void {
    const { watch, wait, stoppedEpoch, bestEpoch, bestWeights, readings } = parseState(this.name, StateSchema, state);
    const { patience = 0, startFromEpoch = 0 } = this.#options;
    const isNewPhase = stoppedEpoch > 0 && this.session.restoredFrom?.startsPhase;
    this.onTrainBegin();
    if (isNewPhase || this.#monitor.isOutdated || !this.#monitor.restoreState(watch)) return;
    [this.bestEpoch, this.#bestWeights, this.#readings] = [bestEpoch, bestWeights, readings];
    if (readings) {
      this.#monitor.reset();
      for (const [epoch, value] of readings) if (epoch >= startFromEpoch) this.#judge(epoch, value);
      // The readings do not say at which step the best one came.
      if (this.best === watch.best?.value) this.#monitor.restoreState(watch);
    } else {
      this.#wait = wait;
      if (stoppedEpoch > 0 && wait >= patience) this.#stopAfter(stoppedEpoch);
    }
  }

  /** Counts the epoch against the patience, and says whether its value is the best so far. */
  #judge(epoch: number, value: number): boolean {
    const { patience = 0, baseline } = this.#options;
    const improves = this.#monitor.improves({ [this.#monitor.metric]: value } as Logs);
    this.#wait++;
    if (improves && (baseline == null || this.#monitor.beats(value, baseline))) this.#wait = 0;
    if (!improves && this.#wait >= patience && epoch > 0) this.#stopAfter(epoch);
    return improves;
  }

  #stopAfter(epoch: number): void {
    this.stoppedEpoch = epoch;
    this.model.stopTraining = true;
  }

  #noteBest(epoch: number): void {
    this.bestEpoch = epoch;
    if (!this.#options.restoreBestWeights) return;
    const weights = readScoredWeights(this.session);
    this.#bestWeights = Object.fromEntries(weights.map(({ name, value }) => [name, value.data]));
  }
}
