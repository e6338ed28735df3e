// The Estimator. Each method validates its arguments here, and delegates to the file that is named after it.
import type { Tensor } from '@tensorflow/tfjs';
import { files } from '#platform/checkpoint/files';
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import { readTfConfig } from '../cluster/tf-config.js';
import type { PredictionBatch, PredictionRow, Predictions } from '../exports/predictions.js';
import { freshSeed } from '../graph/random.js';
import type { MatricesOf } from '../metrics/metric.js';
import { FailedPreconditionError, InvalidArgumentError, NotFoundError } from '../runtime/errors.js';
import { checkArgument, checkAtMostOne, checkOptions, is, type Rule, rule } from '../runtime/options.js';
import { Value } from '../runtime/value.js';
import { GLOBAL_STEP } from '../runtime/variables.js';
import { didYouMean, listNames } from '../runtime/wording.js';
import type { Hook, HookOrFactory } from '../session/hook.js';
import { evaluationLabel } from '../sinks/sink.js';
import { type CheckpointChoice, Checkpoints, isCheckpointChoice } from './checkpoints.js';
import { type DryRunOptions, type DryRunResult, dryRun } from './dry-run.js';
import { EXPORT_RULES, type ExportOptions, ModelExporter } from './exports/export-model.js';
import { hookMakerFor, isHookList } from './hook-lists.js';
import { DEFAULT_EVALUATION_NAME, Inference } from './inference.js';
import { type EstimatorInput, firstBatchOf, type InputResolver, isEstimatorInput, resolveInput } from './inputs.js';
import { Model } from './model.js';
import type { AnyParams, ModelArgs, ModelResult } from './model-function.js';
import { RunConfig, type RunConfigOptions } from './run-config.js';
import { TRAIN_RULES, Training, type TrainOptions, type TrainResult } from './training.js';
import { WarmStart, type WarmStartSettings } from './warm-start.js';
import { Workspaces } from './workspaces.js';

/** Creates a new hook from the estimator for each call. It can be used in any of an estimator's lists of hooks. */
export abstract class EstimatorHookFactory {
  abstract createFromEstimator(estimator: Estimator): Hook;
}

/** A list of hooks, tensor hook factories and estimator hook factories. */
export type EstimatorHooks = readonly (HookOrFactory | EstimatorHookFactory)[];

/** What a model function returns. Each mode takes its own parts, and ignores the others. */
export interface EstimatorSpec<MetricName extends string = string, Predicted extends Predictions = Predictions>
  extends ModelResult<MetricName, Predicted, EstimatorHooks> {}

/** The key of the parts that `trainAndEvaluate` works with. */
export const INTERNALS = Symbol('internals');

export const isFolderName: Rule = rule(
  'a name that can be a folder\'s, without "/"',
  (value) => typeof value === 'string' && /^(?!\.\.?$)[^/\\\0]+$/.test(value),
);

/** The options that all estimators share, including the canned ones. */
export interface CommonEstimatorOptions {
  /** Where checkpoints, logs and exports go. The default is a temporary folder, made when first needed. */
  readonly modelDir?: string | undefined;
  readonly config?: RunConfigOptions | undefined;
  /**
   * Weights to start from when the model folder has no checkpoint. With a path or a checkpoint, all trainable variables
   * are loaded.
   */
  readonly warmStartFrom?: string | Checkpoint | WarmStartSettings | undefined;
}

/** The options of {@link Estimator}. Its types are inferred from them. */
export interface EstimatorOptions<
  MetricName extends string,
  Predicted extends Predictions,
  Features,
  Labels,
  Params,
  Metrics = unknown,
> extends CommonEstimatorOptions {
  /**
   * Builds the model, on symbolic tensors that have shapes but no values. It runs for each mode and batch shape, and
   * again from time to time to detect changes.
   */
  readonly modelFn: (
    args: ModelArgs<Features, Labels, Params>,
  ) => EstimatorSpec<MetricName, Predicted> & { readonly evalMetrics?: Metrics };
  /** Passed to the model function and to input functions, and logged as the run's parameters. */
  readonly params?: Params | undefined;
}

/** The result of an evaluation: the loss over all its examples, each metric, and the step of the weights. */
export type Scores<MetricName extends string = never> = Record<MetricName | 'loss' | 'global_step', number>;

/** The options of {@link Estimator.evaluate}. */
export interface EvaluateOptions {
  /** How many batches to read. The default is the whole input. */
  readonly steps?: number | undefined;
  /**
   * Names the evaluation, to keep results on different data apart. They are logged to `eval_<name>` in the model
   * folder.
   */
  readonly name?: string | undefined;
  /** The weights to use. The default is the newest checkpoint, or the current weights during training. */
  readonly checkpoint?: CheckpointChoice | undefined;
  readonly hooks?: EstimatorHooks | undefined;
}

/** The options of {@link Estimator.predict}. */
export interface PredictOptions extends Pick<EvaluateOptions, 'checkpoint' | 'hooks'> {
  /** Which of the predictions to compute. The default is all. */
  readonly predictKeys?: readonly string[] | undefined;
  /** Set this to false to yield whole batches instead of rows. */
  readonly yieldSingleExamples?: boolean | undefined;
  /** Seeds the model's random ops, which makes the call repeatable. Without it, each call draws new random numbers. */
  readonly seed?: number | undefined;
}

/**
 * Trains, evaluates, predicts and exports the model that a model function defines. It keeps checkpoints in a model
 * folder, and resumes from them after an interruption.
 *
 * @example
 * const estimator = new Estimator({
 *   modelDir: 'runs/line',
 *   modelFn({ features, labels, mode }) {
 *     const predictions = tf.layers.dense({ units: 1 }).apply(features) as tf.Tensor;
 *     if (mode === 'predict') return { predictions };
 *     const loss = tf.losses.meanSquaredError(labels, predictions);
 *     return { loss, trainOp: optimizers.adam({ learningRate: 0.1 }).minimize(loss) };
 *   },
 * });
 * const input = Dataset.fromArrays({ features: [[1], [2], [3]], labels: [[3], [5], [7]] }).batch(3);
 * await estimator.train(input.repeat(), { maxSteps: 500 });
 * const { loss } = await estimator.evaluate(input);
 */
export class Estimator<
  MetricName extends string = never,
  Predicted extends Predictions = Predictions,
  Features = Tensor,
  Labels = Tensor,
  Params extends object = AnyParams,
  Metrics = unknown,
> {
  readonly config: RunConfig;
  readonly params: AnyParams;
  /** @internal */
  readonly [INTERNALS]: {
    readonly checkpoints: Checkpoints;
    readonly training: Training;
    readonly inference: Inference;
    readonly exporter: ModelExporter;
    readonly resolveInput: InputResolver;
  };
  readonly #model: Model;
  readonly #workspaces: Workspaces;
  readonly #warmStart: WarmStart | undefined;

  constructor(options: EstimatorOptions<MetricName, Predicted, Features, Labels, Params, Metrics>) {
    checkOptions('Estimator', options, {
      modelFn: is.required(is.function),
      modelDir: is.nonEmptyString,
      config: is.object,
      params: is.object,
      warmStartFrom: is.either(is.nonEmptyString, is.object),
    });
    const { modelFn, params = {}, warmStartFrom } = options;
    const config = configOf(options);
    const model = new Model((args) => modelFn({ ...args, params, config } as ModelArgs<Features, Labels, Params>));
    const warmStart = warmStartFrom === undefined ? undefined : new WarmStart(warmStartFrom);
    this.config = config;
    this.params = params;
    this.#model = model;
    this.#warmStart = warmStart;
    this.#workspaces = new Workspaces(model.variables, config);
    const parts = {
      model,
      config,
      checkpoints: new Checkpoints(config.modelDir, model.setWeights),
      workspaces: this.#workspaces,
      makeHooks: hookMakerFor(this),
      resolveInput: ((given, mode) => resolveInput(given, { mode, params, config })) satisfies InputResolver,
    };
    this[INTERNALS] = {
      checkpoints: parts.checkpoints,
      training: new Training({ ...parts, params, warmStart }),
      inference: new Inference(parts),
      exporter: new ModelExporter(parts),
      resolveInput: parts.resolveInput,
    };
  }

  /** The model folder's absolute path. If none was given, reading this property creates a temporary folder. */
  get modelDir(): string {
    return this[INTERNALS].checkpoints.folder.modelDir;
  }

  /**
   * Trains the model. It resumes from the folder's newest checkpoint and, if the input is the same, from the saved
   * position in the input.
   *
   * @example
   * const { globalStep, loss } = await estimator.train(training.shuffle().batch(32).repeat(), { maxSteps: 1000 });
   */
  async train(input: EstimatorInput, options: TrainOptions<EstimatorHooks> = {}): Promise<TrainResult> {
    checkArgument('train: the input', input, isEstimatorInput);
    checkOptions('train', options, TRAIN_RULES);
    checkAtMostOne('train', options, ['steps', 'maxSteps']);
    const { recorded: _evaluations, ...result } = await this[INTERNALS].training.train({ ...options, input });
    return result;
  }

  /**
   * Computes the loss and the metrics over the whole input. The result does not depend on the batch size.
   *
   * @example
   * const { loss, global_step } = await estimator.evaluate(heldOut.batch(256), { name: 'test' });
   */
  async evaluate(
    input: EstimatorInput,
    options: EvaluateOptions = {},
  ): Promise<Scores<MetricName> & MatricesOf<NonNullable<Metrics>>> {
    checkArgument('evaluate: the input', input, isEstimatorInput);
    checkOptions('evaluate', options, {
      steps: is.positiveInteger,
      name: isFolderName,
      checkpoint: isCheckpointChoice,
      hooks: isHookList,
    });
    const { checkpoints, inference, resolveInput } = this[INTERNALS];
    const { name = DEFAULT_EVALUATION_NAME, steps, hooks } = options;
    const checkpoint = await checkpoints.find(options.checkpoint);
    const request = { name, steps, hooks, checkpoint, input: await resolveInput(input, 'eval') };
    const { evaluation, matrices } = await inference.evaluateAndLog(request);
    return { ...evaluation.metrics, ...matrices } as Scores<MetricName> & MatricesOf<NonNullable<Metrics>>;
  }

  /**
   * Yields the predictions for each example. It reads the input lazily, as the caller iterates.
   *
   * @example
   * for await (const row of estimator.predict(heldOut.batch(256))) console.log(row);
   */
  predict(
    input: EstimatorInput,
    options: PredictOptions & { readonly yieldSingleExamples: false },
  ): AsyncGenerator<PredictionBatch<Predicted>, void>;
  predict(input: EstimatorInput, options?: PredictOptions): AsyncGenerator<PredictionRow<Predicted>, void>;
  async *predict(input: EstimatorInput, options: PredictOptions = {}): AsyncGenerator<unknown, void> {
    checkArgument('predict: the input', input, isEstimatorInput);
    checkOptions('predict', options, {
      checkpoint: isCheckpointChoice,
      hooks: isHookList,
      predictKeys: is.listOf(is.string),
      yieldSingleExamples: is.boolean,
      seed: is.integer,
    });
    const { checkpoints, inference, resolveInput } = this[INTERNALS];
    const { hooks, predictKeys, yieldSingleExamples = true, seed = freshSeed() } = options;
    const checkpoint = await checkpoints.find(options.checkpoint);
    const request = { hooks, predictKeys, yieldSingleExamples, seed, checkpoint };
    yield* inference.predict({ ...request, input: await resolveInput(input, 'predict') });
  }

  /**
   * Exports the model for `loadPredictor` to a subfolder of `exportDir` that is named after the step, and returns its
   * path.
   */
  async exportModel(exportDir: string, options: ExportOptions = {}): Promise<string> {
    checkArgument('exportModel: the folder', exportDir, is.nonEmptyString);
    checkOptions('exportModel', options, EXPORT_RULES);
    return this[INTERNALS].exporter.export(exportDir, options);
  }

  /**
   * Calls the model function eagerly on the first batch, so that `print` and a debugger show values. It changes no
   * state.
   */
  async dryRun(input: EstimatorInput, options: DryRunOptions = {}): Promise<DryRunResult> {
    checkArgument('dryRun: the input', input, isEstimatorInput);
    checkOptions('dryRun', options, { mode: is.oneOf('train', 'eval', 'predict') });
    const { checkpoints, resolveInput } = this[INTERNALS];
    const { mode = 'train' } = options;
    const batch = await firstBatchOf(await resolveInput(input, mode), 'The input of the dry run');
    const start = { latest: await checkpoints.latest(), warmStart: this.#warmStart, seed: this.config.seed };
    return dryRun(this.#model, mode, batch, start);
  }

  /** Returns the names of the newest checkpoint's variables in order, including the global step and the optimizer's. */
  async getVariableNames(): Promise<string[]> {
    return namesIn(await this[INTERNALS].checkpoints.find());
  }

  /** Returns a copy of a variable from the newest checkpoint, or of its current value during training. */
  getVariableValue(name: 'global_step'): Promise<number>;
  getVariableValue(name: string): Promise<number | Value>;
  async getVariableValue(name: string): Promise<number | Value> {
    checkArgument('getVariableValue: the name', name, is.nonEmptyString);
    const checkpoint = await this[INTERNALS].checkpoints.find();
    if (name === GLOBAL_STEP) return checkpoint.globalStep;
    const value = checkpoint.variables.get(name)?.value;
    if (value?.shape.length === 0) return value.data[0]!;
    if (value) return new Value([...value.shape], value.dtype, value.data.slice());
    const known = namesIn(checkpoint);
    throw new NotFoundError(
      `There is no variable "${name}".${didYouMean(name, known)} The variables are ${listNames(known)}.`,
    );
  }

  /** The path of the folder's newest checkpoint, if it has one. */
  async latestCheckpoint(): Promise<string | undefined> {
    const folder = this[INTERNALS].checkpoints.existingFolder;
    const step = (await folder?.steps())?.at(-1);
    return step === undefined ? undefined : folder!.pathOf(step);
  }

  /** Returns the folder in which the evaluation called `name` is logged. */
  evalDir(name: string = DEFAULT_EVALUATION_NAME): string {
    return files.join(this.modelDir, evaluationLabel(name));
  }

  /** Frees its engines now. The `cpu` engine's memory is collected anyway. A later call starts new ones. */
  dispose(): void {
    const { checkpoints } = this[INTERNALS];
    if (checkpoints.isTraining) throw new FailedPreconditionError('An estimator cannot be disposed while it trains.');
    this.#workspaces.dispose();
    checkpoints.forgetLatest();
  }
}

export const isEstimator: Rule = rule('an Estimator', (value) => value instanceof Estimator);

const namesIn = ({ variables }: Checkpoint): string[] => [GLOBAL_STEP, ...variables.keys()].sort();

/** The model folder may be given in three places, which must agree. */
function configOf({ modelDir: own, config: given }: CommonEstimatorOptions): RunConfig {
  const config = new RunConfig(given);
  const modelDir = own ?? config.modelDir;
  const shared = readTfConfig().modelDir;
  const differs = (other: string | undefined) => modelDir && other && files.resolve(other) !== files.resolve(modelDir);
  if (differs(config.modelDir)) {
    throw new InvalidArgumentError(`The estimator's modelDir is ${own}, but its config's is ${config.modelDir}.`);
  }
  if (differs(shared)) {
    throw new InvalidArgumentError(
      `TF_CONFIG: "model_dir" is ${shared}, but the model folder is given as ${modelDir}. Make them the same.`,
    );
  }
  return config.replace({ modelDir: modelDir ?? shared });
}
