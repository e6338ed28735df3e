import * as tf from '@tensorflow/tfjs';
import { checkFinite } from '../../checkpoint/finite.js';
import { clearLeftovers } from '../../checkpoint/leftovers.js';
import type { MetricWatchState } from '../../hooks/stopping/metric-watch.js';
import { InvalidArgumentError, NanLossError } from '../../runtime/errors.js';
import { log } from '../../runtime/logger.js';
import { checkOptions, is } from '../../runtime/options.js';
import type { SavedState } from '../../runtime/saved-state.js';
import { Callback } from '../callback.js';
import type { Logs } from '../events.js';
import { hostOf } from '../host.js';
import { saveModel } from '../model-files.js';
import { withAverages } from '../session-weights.js';
import { weightsCheckpoint } from '../weights-file.js';
import { checkTemplate, fieldsIn, fillTemplate } from './file-template.js';
import { MONITOR_RULES, Monitor, type MonitorOptions } from './monitor.js';

/** The options of {@link ModelCheckpoint}. */
export interface ModelCheckpointOptions extends MonitorOptions {
  /** May name `epoch` and `batch`, both from 1, and any of the logs: `runs/m-{epoch:02d}-{val_loss:.2f}`. */
  readonly filepath: string;
  /** Saves only when the watched value is the best so far, in this call or an earlier one. */
  readonly saveBestOnly?: boolean | undefined;
  /** Writes one safetensors file for `loadWeights`, in place of a folder for `loadModel`. */
  readonly saveWeightsOnly?: boolean | undefined;
  /** A folder also gets the compiled optimizer, with its state. */
  readonly includeOptimizer?: boolean | undefined;
  /** A number saves after every so many batches. The default saves after each epoch. */
  readonly saveFreq?: 'epoch' | number | undefined;
  /** With `saveBestOnly`, the value that the first save must beat. */
  readonly initialValueThreshold?: number | null | undefined;
}

type State = {
  readonly watch: MetricWatchState;
  readonly batchesSinceSave: number;
  readonly lastPath: string | undefined;
};

/** Saves the model as it trains, for use elsewhere. To resume a run, give `fit` a `modelDir` instead. */
export class ModelCheckpoint extends Callback {
  readonly name: string = 'ModelCheckpoint';
  /** What it wrote last. */
  lastPath: string | undefined;
  readonly #options: ModelCheckpointOptions;
  readonly #monitor: Monitor;
  #batchesSinceSave = 0;

  constructor(options: ModelCheckpointOptions) {
    super();
    checkOptions(this.name, options, {
      ...MONITOR_RULES,
      filepath: is.required(is.nonEmptyString),
      saveBestOnly: is.boolean,
      saveWeightsOnly: is.boolean,
      includeOptimizer: is.boolean,
      saveFreq: is.either(is.oneOf('epoch'), is.positiveInteger),
      initialValueThreshold: is.orNull(is.number),
    });
    checkTemplate(options.filepath);
    this.#options = options;
    this.#monitor = new Monitor(this, options);
  }

  override onTrainBegin(): void {
    if (this.#options.saveWeightsOnly || this.model instanceof tf.LayersModel) return;
    throw new InvalidArgumentError('As a hook, ModelCheckpoint has no TF.js model to save. Set "saveWeightsOnly".');
  }

  override onTrainBatchEnd(batch: number, logs: Logs): Promise<void> | undefined {
    const { saveFreq } = this.#options;
    if (typeof saveFreq !== 'number' || ++this.#batchesSinceSave < saveFreq) return undefined;
    this.#batchesSinceSave = 0;
    // A batch's logs never hold a validation value, so waiting for one would save nothing, in silence.
    if (this.#options.saveBestOnly) this.#monitor.read(logs);
    return this.#consider({ ...logs, epoch: hostOf(this).epoch + 1, batch: batch + 1 });
  }

  override async onEpochEnd(epoch: number, logs: Logs): Promise<void> {
    const { saveFreq, filepath } = this.#options;
    if (typeof saveFreq === 'number') return;
    // A path that holds a validation value is for the epochs that have one.
    const awaitsValidation = fieldsIn(filepath).some((name) => !(name in logs) && this.params.metrics.includes(name));
    if (!awaitsValidation) await this.#consider({ ...logs, epoch: epoch + 1 });
  }

  override saveState(): State {
    return { watch: this.#monitor.saveState(), batchesSinceSave: this.#batchesSinceSave, lastPath: this.lastPath };
  }

  override restoreState(saved: SavedState): void {
    const { watch, batchesSinceSave, lastPath } = saved as State;
    this.#monitor.restoreState(watch);
    this.#batchesSinceSave = batchesSinceSave;
    this.lastPath = lastPath;
  }

  async #consider(logs: Logs): Promise<void> {
    const { filepath, saveBestOnly, verbose } = this.#options;
    if (saveBestOnly && !this.#isBest(logs)) return;
    const path = fillTemplate(filepath, logs);
    try {
      await this.#save(path);
    } catch (error) {
      if (!(error instanceof NanLossError)) throw error;
      return log.warn(`${error.message} ${path} was not written.`);
    }
    this.lastPath = path;
    if (verbose) log.info(`Epoch ${logs.epoch}: saved ${path}.`);
  }

  #isBest({ epoch: _epoch, ...logs }: Logs): boolean {
    const { initialValueThreshold: threshold } = this.#options;
    const value = this.#monitor.valueIn(logs);
    if (value === undefined || (threshold != null && !this.#monitor.beats(value, threshold))) return false;
    return this.#monitor.improves(logs);
  }

  async #save(path: string): Promise<void> {
    const { saveWeightsOnly, includeOptimizer } = this.#options;
    const { session } = hostOf(this);
    const weights = weightsCheckpoint(session, this.model);
    if (saveWeightsOnly) return clearLeftovers(path).then(() => weights.save(path));
    await checkFinite(weights);
    await withAverages(session, () => saveModel(this.model, path, { includeOptimizer }));
  }
}
