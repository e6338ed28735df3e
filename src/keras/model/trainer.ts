// Readies a model for training steps, for `fit` and `trainOnBatch` alike.
import type * as tf from '@tensorflow/tfjs';
import type { Batch } from '../../data/batch.js';
import { Optimizer } from '../../optimizers/optimizer.js';
import { FailedPreconditionError } from '../../runtime/errors.js';
import { is, type Rules, rule } from '../../runtime/options.js';
import type { StepGraph } from '../../session/step-graph.js';
import type { Workspace } from '../../session/workspace.js';
import { coreOf } from '../../trace/stock/model.js';
import { learningRateOf, setIterations } from '../../trace/stock/optimizer.js';
import type { StepDescription, Trace } from '../../trace/trace.js';
import { type ClassWeights, isClassWeights } from '../data/weights.js';
import { ownRateOwner, SharedRate, stockRateOwner } from '../optimizers/shared-rate.js';
import { toOptimizer } from '../optimizers/stock-rules.js';
import { StockState } from '../optimizers/stock-state.js';
import { ENGINE_RULES, type EngineArgs, ModelRuntime } from './model-runtime.js';
import { type AddedMetrics, type Columns, type TrainStep, trainStep } from './steps.js';

/** What every way of training takes. */
export interface TrainingArgs extends EngineArgs {
  /** A weight for the loss of each class. With several outputs, a list of those, or one for each output's name. */
  readonly classWeight?: ClassWeights | undefined;
  /** One of hookstep's optimizers, in place of the compiled one. */
  readonly optimizer?: Optimizer | undefined;
  /** Streaming metrics by name, beside the compiled ones: `{ auc: metrics.auc }`. */
  readonly metrics?: AddedMetrics | undefined;
  /** Keys shuffling and dropout, together with the optimizer's step count. The default is 0. */
  readonly seed?: number | undefined;
}

export const isAddedMetrics = rule(
  'an object of functions, such as { auc: metrics.auc }',
  is.recordOf(is.function).accepts,
);

export const TRAINING_RULES: Rules<TrainingArgs> = {
  ...ENGINE_RULES,
  classWeight: isClassWeights,
  optimizer: rule("one of hookstep's, such as optimizers.adam()", (value) => value instanceof Optimizer),
  metrics: isAddedMetrics,
  seed: is.integer,
};

export interface Trainer {
  readonly runtime: ModelRuntime;
  readonly graph: StepGraph<TrainStep>;
  readonly workspace: Workspace;
  readonly rate: SharedRate;
  /** Tells the compiled optimizer the step count, which callbacks read there. */
  countSteps(): void;
}

/** Marks the model as training while `body` runs, which TF.js's own `fit` respects too. */
export async function whileTraining<Result>(model: tf.LayersModel, body: () => Promise<Result>): Promise<Result> {
  const core = coreOf(model);
  if (core.isTraining) throw new FailedPreconditionError('This model is already training. Await that call first.');
  core.isTraining = true;
  try {
    return await body();
  } finally {
    core.isTraining = false;
  }
}

/** The model's training step for batches like `sample`. It needs no engine, and changes no weight. */
export function trainingGraph(
  model: tf.LayersModel,
  sample: Batch,
  { optimizer: own, metrics = {} }: TrainingArgs,
): StepGraph<TrainStep> {
  const stock = model.optimizer;
  const { lossFunctions } = coreOf(model);
  // What the trace freezes. A stock optimizer's rate is a variable, and its other settings are constants.
  const dependencies = [
    lossFunctions,
    own ?? JSON.stringify({ ...stock.getConfig?.(), learningRate: undefined }),
    ...Object.entries(metrics).flat(),
  ];
  const step = (columns: Columns) => trainStep(model, columns, own ?? toOptimizer(stock), metrics);
  return ModelRuntime.of(model).graphOf('train', dependencies, step, sample);
}

/** Describes a trace of {@link trainingGraph}. A compiled optimizer's rate is no part of a trace, so it is added here. */
export function describeTraining(model: tf.LayersModel, trace: Trace, { optimizer }: TrainingArgs): StepDescription {
  const { settings, ...rest } = trace.describe();
  return { ...rest, settings: optimizer ? settings : { ...settings, learningRate: learningRateOf(model.optimizer) } };
}

export function withTrainer<Result>(
  model: tf.LayersModel,
  sample: Batch,
  args: TrainingArgs,
  body: (trainer: Trainer) => Promise<Result>,
): Promise<Result> {
  const { optimizer: own, engine, threads } = args;
  const runtime = ModelRuntime.of(model);
  const stock = model.optimizer;
  const weights = coreOf(model).collectedTrainableWeights;
  const graph = trainingGraph(model, sample, args);

  return runtime.use({ engine, threads }, async (workspace) => {
    if (!own) StockState.of(stock).lendTo({ runtime, weights, names: graph.outputs.weightNames }, workspace);
    workspace.globalStep = stock.iterations;
    const owner = runtime.keep('rate', [own], () => (own ? ownRateOwner(own) : stockRateOwner(stock)));
    const countSteps = (): void => setIterations(stock, workspace.globalStep);
    try {
      return await body({ runtime, graph, workspace, rate: new SharedRate(owner, workspace), countSteps });
    } finally {
      countSteps();
    }
  });
}
