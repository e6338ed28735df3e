import * as tf from '@tensorflow/tfjs';
import * as v from 'valibot';
import { files } from '#platform/checkpoint/files';
import { checkFinite } from '../../checkpoint/finite.js';
import { clearLeftovers } from '../../checkpoint/leftovers.js';
import { resolveOutputPath } from '../../checkpoint/output-path.js';
import { MetricWatchSchema } from '../../hooks/stopping/metric-watch.js';
import { InvalidArgumentError, NanLossError } from '../../runtime/errors.js';
import { log } from '../../runtime/logger.js';
import { checkOptions, is } from '../../runtime/options.js';
import { parseState } from '../../runtime/saved-state.js';
import { Trigger } from '../../runtime/trigger.js';
import { Callback } from '../callback.js';
import type { Logs } from '../events.js';
import { saveModel } from '../model-files.js';
import { withAverages } from '../session-weights.js';
import { weightsCheckpoint } from '../weights-file.js';
import { checkTemplate, fieldsIn, fillTemplate } from './file-template.js';
import { MONITOR_RULES, Monitor, type MonitorOptions, settingsOf } from './monitor.js';

/** The options of {@link ModelCheckpoint}. */
export interface ModelCheckpointOptions extends MonitorOptions {
  /**
   * Where to save. The path may refer to `epoch` and `batch`, both counted from 1, and to any value in the logs:
   * `runs/m-{epoch:02d}-{val_loss:.2f}`.
   */
  readonly filepath: string;
  /** Saves only when the watched value is the best so far, in this call or an earlier one. */
  readonly saveBestOnly?: boolean | undefined;
  /** Writes one safetensors file for `loadWeights`, in place of a folder for `loadModel`. */
  readonly saveWeightsOnly?: boolean | undefined;
  /** Also saves the compiled optimizer and its state. This applies only when a whole model is saved. */
  readonly includeOptimizer?: boolean | undefined;
  /** With a number, it saves every that many batches. The default is to save after each epoch. */
  readonly saveFreq?: 'epoch' | number | undefined;
  /** With `saveBestOnly`, the value that the first save must beat. */
  readonly initialValueThreshold?: number | null | undefined;
}

const StateSchema = v.object({
  watch: MetricWatchSchema,
  batchesSinceSave: v.number(),
  lastPath: v.optional(v.string()),
});

/**
 * Saves the model as it trains, for use elsewhere. To resume a run, give `fit` a `modelDir` instead.
 *
 * @example
 * const keepBest = new ModelCheckpoint({ filepath: 'models/best', saveBestOnly: true });
 * await fit(model, x, y, { epochs: 20, validationSplit: 0.2, callbacks: [keepBest] });
 */
export class ModelCheckpoint extends Callback {
  readonly name: string = 'ModelCheckpoint';
  override readonly settings: object;
  /** The path of the latest save. */
  lastPath: string | undefined;
  readonly #options: ModelCheckpointOptions;
  readonly #monitor: Monitor;
  /** Resolves a path against the working directory at the time when the callback was created. */
  readonly #resolve: (path: string) => string;
  readonly #saves: Trigger;
  #batches = 0;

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
    const { filepath, saveFreq, ...rest } = options;
    const [given, workingFolder] = [filepath.replace(/^file:\/\//, ''), files.resolve('.')];
    const isAbsolute = resolveOutputPath(given) === files.join(given);
    this.#resolve = (path) => (isAbsolute ? path : files.join(workingFolder, path.replace(/^file:\/\//, '')));
    this.#options = options;
    this.settings = { saveFreq, ...settingsOf(rest) };
    this.#saves = new Trigger({ steps: typeof saveFreq === 'number' ? saveFreq : undefined });
    this.#saves.restart(0);
    this.#monitor = new Monitor(this, options);
  }

  override onTrainBegin(): void {
    if (this.#options.saveWeightsOnly || this.model instanceof tf.LayersModel) return;
    throw new InvalidArgumentError('As a hook, ModelCheckpoint has no TF.js model to save. Set "saveWeightsOnly".');
  }

  override onTrainBatchEnd(batch: number, logs: Logs): Promise<void> | undefined {
    if (!this.#saves.fire(++this.#batches)) return undefined;
    // A batch's logs never hold a validation value. Throw now, since waiting for one would silently save nothing.
    if (this.#options.saveBestOnly) this.#monitor.read(logs);
    return this.#consider({ ...logs, epoch: this.currentEpoch + 1, batch: batch + 1 });
  }

  override async onEpochEnd(epoch: number, logs: Logs): Promise<void> {
    const { saveFreq, filepath } = this.#options;
    if (typeof saveFreq === 'number') return;
    // A path that refers to a validation value is used only in the epochs that have one.
    const awaitsValidation = fieldsIn(filepath).some((name) => !(name in logs) && this.params.metrics.includes(name));
    if (!awaitsValidation) await this.#consider({ ...logs, epoch: epoch + 1 });
  }

  override saveState(): v.InferOutput<typeof StateSchema> {
    const batchesSinceSave = this.#batches - this.#saves.lastStep!;
    return { watch: this.#monitor.saveState(), batchesSinceSave, lastPath: this.lastPath };
  }

  override async restoreState(state: unknown): Promise<void> {
    const { watch, batchesSinceSave, lastPath } = parseState(this.name, StateSchema, state);
    this.#saves.restart(this.#batches - batchesSinceSave);
    this.#monitor.reset();
    this.lastPath = lastPath;
    if (!this.#monitor.isOutdated) this.#monitor.restoreState(watch);
    else if (this.#options.saveBestOnly && lastPath !== undefined) await this.#moveAside(this.#resolve(lastPath));
  }

  /** The best model on other validation data would otherwise be overwritten by the first one on this data. */
  async #moveAside(path: string): Promise<void> {
    this.lastPath = undefined;
    if (!(await files.kindOf(path))) return;
    let number = 1;
    while (await files.kindOf(`${path}.previous-${number}`)) number++;
    await files.rename(path, `${path}.previous-${number}`);
    log.info(`The validation data has changed, so the best model on the old data is now ${path}.previous-${number}.`);
  }

  async #consider(logs: Logs): Promise<void> {
    const { filepath, saveBestOnly, verbose } = this.#options;
    if (saveBestOnly && !this.#isBest(logs)) return;
    const path = fillTemplate(filepath, logs);
    try {
      await this.#save(this.#resolve(path));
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
    const { session } = this;
    const weights = weightsCheckpoint(session, this.model);
    if (saveWeightsOnly) return clearLeftovers(path).then(() => weights.save(path));
    await checkFinite(weights);
    await withAverages(session, () => saveModel(this.model, path, { includeOptimizer }));
  }
}
