// The Estimator. Each call checks its arguments here, and does its work in the file named for it.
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

/** Makes a hook from the estimator, afresh for each call. It may stand in any of an estimator's lists of hooks. */
export abstract class EstimatorHookFactory {
  abstract createFromEstimator(estimator: Estimator): Hook;
}

/** Hooks, and factories of either kind. */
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

/** What every estimator takes, canned ones too. */
export interface CommonEstimatorOptions {
  /** Where checkpoints, logs and exports go. The default is a temporary folder, made when first needed. */
  readonly modelDir?: string | undefined;
  readonly config?: RunConfigOptions | undefined;
  /** Weights to start from when the model folder has no checkpoint. A path or a checkpoint gives all trainable ones. */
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
  /** Runs on tensors that have shapes and no values: for each mode and shape of batch, and to see if it has changed. */
  readonly modelFn: (
    args: ModelArgs<Features, Labels, Params>,
  ) => EstimatorSpec<MetricName, Predicted> & { readonly evalMetrics?: Metrics };
  /** Handed to the model function and to input functions, and logged as the run's parameters. */
  readonly params?: Params | undefined;
}

/** The result of an evaluation: the loss over all its examples, each metric, and the step of the weights. */
export type Scores<MetricName extends string = never> = Record<MetricName | 'loss' | 'global_step', number>;

/** The options of {@link Estimator.evaluate}. */
export interface EvaluateOptions {
  /** How many batches to read. The default is all. */
  readonly steps?: number | undefined;
  /** Keeps its results apart from those on other data. They are logged to `eval_<name>` in the model folder. */
  readonly name?: string | undefined;
  /** The default is the newest, or during training the weights of that moment. */
  readonly checkpoint?: CheckpointChoice | undefined;
  readonly hooks?: EstimatorHooks | undefined;
}

/** The options of {@link Estimator.predict}. */
export interface PredictOptions extends Pick<EvaluateOptions, 'checkpoint' | 'hooks'> {
  /** Which of the predictions to compute. The default is all. */
  readonly predictKeys?: readonly string[] | undefined;
  /** False for whole batches in place of rows. */
  readonly yieldSingleExamples?: boolean | undefined;
  /** Makes a model that draws random numbers draw the same ones again. Without it, each call draws new ones. */
  readonly seed?: number | undefined;
}

/** A model function with a folder: trains, evaluates, predicts and exports, and resumes wherever it was cut short. */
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

  /** The model folder's absolute path. If none was given, asking for it makes a temporary one. */
  get modelDir(): string {
    return this[INTERNALS].checkpoints.folder.modelDir;
  }

  /** Goes on from the folder's newest checkpoint, and from its position in the same input. */
  async train(input: EstimatorInput, options: TrainOptions<EstimatorHooks> = {}): Promise<TrainResult> {
    checkArgument('train: the input', input, isEstimatorInput);
    checkOptions('train', options, TRAIN_RULES);
    checkAtMostOne('train', options, ['steps', 'maxSteps']);
    const { recorded: _evaluations, ...result } = await this[INTERNALS].training.train({ ...options, input });
    return result;
  }

  /** Scores the weights on the whole input. The result does not depend on its batch size. */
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

  /** Gives each example's predictions, and reads the input only as far as they are asked for. */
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

  /** Writes what `loadPredictor` reads to a folder in `exportDir` that is named for the step, and gives that folder. */
  async exportModel(exportDir: string, options: ExportOptions = {}): Promise<string> {
    checkArgument('exportModel: the folder', exportDir, is.nonEmptyString);
    checkOptions('exportModel', options, EXPORT_RULES);
    return this[INTERNALS].exporter.export(exportDir, options);
  }

  /** Calls the model function eagerly on the first batch, so that `print` and a debugger show values. Changes nothing. */
  async dryRun(input: EstimatorInput, options: DryRunOptions = {}): Promise<DryRunResult> {
    checkArgument('dryRun: the input', input, isEstimatorInput);
    checkOptions('dryRun', options, { mode: is.oneOf('train', 'eval', 'predict') });
    const { checkpoints, resolveInput } = this[INTERNALS];
    const { mode = 'train' } = options;
    const batch = await firstBatchOf(await resolveInput(input, mode), 'The input of the dry run');
    const start = { latest: await checkpoints.latest(), warmStart: this.#warmStart, seed: this.config.seed };
    return dryRun(this.#model, mode, batch, start);
  }

  /** The variables of the newest checkpoint, in order: the global step and the optimizer's too. */
  async getVariableNames(): Promise<string[]> {
    return namesIn(await this[INTERNALS].checkpoints.find());
  }

  /** A copy of a variable in the newest checkpoint, or during training of its value at that moment. */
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

  /** Where the evaluation of that name is logged. */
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
