// Readies a model for training steps, for `fit` and `trainOnBatch` alike, and keeps the engine in step with its optimizer.
import type * as tf from '@tensorflow/tfjs';
import type { Signature } from '../../data/batch.js';
import { Optimizer } from '../../optimizers/optimizer.js';
import { FailedPreconditionError } from '../../runtime/errors.js';
import { is, type Rules, rule } from '../../runtime/options.js';
import type { StepGraph } from '../../session/step-graph.js';
import type { Workspace } from '../../session/workspace.js';
import { coreOf } from '../../trace/tfjs/model.js';
import { setIterations } from '../../trace/tfjs/optimizer.js';
import { type ClassWeights, isClassWeights } from '../data/weights.js';
import { OwnStates, resetOptimizer } from '../optimizers/own-state.js';
import { type RateOwner, SharedRate, tfjsRateOwner } from '../optimizers/shared-rate.js';
import { TfjsState } from '../optimizers/tfjs-state.js';
import { type StepArgs, trainingGraph } from './graphs.js';
import { ENGINE_RULES, type EngineArgs, ModelRuntime } from './model-runtime.js';
import { RawWeights } from './raw-weights.js';
import type { TrainStep } from './steps.js';

/** The options that all training functions share. */
export interface TrainingArgs extends EngineArgs, StepArgs {
  /** A weight for the loss of each class. With several outputs, a list of those, or one for each output's name. */
  readonly classWeight?: ClassWeights | undefined;
  /** Seeds shuffling and dropout, together with the optimizer's step count. The default is 0. */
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

/** Marks the model as training while `body` runs, which TF.js's own `fit` respects too. */
export async function whileTraining<Result>(model: tf.LayersModel, body: () => Promise<Result>): Promise<Result> {
  if (trainingModels.has(model) || coreOf(model).isTraining) {
    throw new FailedPreconditionError('This model is already training. Await that call first.');
  }
  const core = coreOf(model);
  core.isTraining = true;
  trainingModels.add(model);
  try {
    return await body();
  } finally {
    core.isTraining = false;
    trainingModels.delete(model);
  }
}

/** Compiling a sequential model replaces the core that holds TF.js's flag. */
const trainingModels = new WeakSet<tf.LayersModel>();

/**
 * The training state of a model during one call. A callback may compile the model, or change its optimizer, at any
 * time.
 */
export class ModelTrainer {
  readonly model: tf.LayersModel;
  readonly rawWeights: RawWeights;
  readonly #args: StepArgs;
  readonly #ownRate: RateOwner | undefined;
  #step: TrainStep;
  #compilation: unknown;
  #compiled: tf.Optimizer;
  /** Absent while one of hookstep's optimizers is used in place of the compiled one. */
  #compiledState: TfjsState | undefined;
  #rate: SharedRate;
  /** The count that the compiled optimizer was last given. A different value means that something else has set it. */
  #iterations: number;
  /** The global step minus that count. It is not 0 once a run has continued with a new optimizer. */
  stepOffset = 0;

  private constructor(
    readonly runtime: ModelRuntime,
    /** As it was traced when the call began. */
    readonly graph: StepGraph<TrainStep>,
    readonly workspace: Workspace,
    args: StepArgs,
  ) {
    const { model } = runtime;
    this.model = model;
    this.#args = args;
    this.#step = graph.outputs;
    this.#compilation = coreOf(model).lossFunctions;
    this.#compiled = model.optimizer;
    this.#iterations = this.#compiled.iterations;
    if (coreOf(model).isTraining && runtime.isNestedCall) this.stepOffset = workspace.globalStep - this.#iterations;
    else workspace.globalStep = this.#iterations;
    this.#ownRate = runtime.keep('own states', [], () => new OwnStates()).use(args.optimizer, workspace, graph.first);
    this.rawWeights = runtime.keep('raw weights', [this.#compilation, this.#ownRate], () => new RawWeights());
    this.#rate = this.#lendOptimizer();
  }

  /** Traces the model on `sample`, and runs `body` while an engine holds its weights and its optimizer's state. */
  static use<Result>(
    model: tf.LayersModel,
    sample: Signature,
    args: TrainingArgs,
    body: (trainer: ModelTrainer) => Promise<Result>,
  ): Promise<Result> {
    const runtime = ModelRuntime.of(model);
    const graph = trainingGraph(model, sample, args);
    return runtime.use(args, async (workspace) => {
      const trainer = new ModelTrainer(runtime, graph, workspace, args);
      try {
        return await body(trainer);
      } finally {
        trainer.countSteps();
      }
    });
  }

  /** The outputs of the step, as the model was compiled at the last `followChanges`. */
  get step(): TrainStep {
    return this.#step;
  }

  /** A new object whenever the model is compiled, or is given another of hookstep's optimizers. */
  get phase(): unknown {
    return this.#ownRate ? this.rawWeights : coreOf(this.model).lossFunctions;
  }

  get rate(): SharedRate {
    this.#followCompile();
    return this.#rate;
  }

  /** Copies any changes to the optimizer into the engine. Call it before each step and each save. */
  followChanges(): void {
    this.#followCompile();
    this.#compiledState?.noticeChange(this.workspace);
    this.#rate.noticeChange();
    const { iterations } = this.#compiled;
    if (iterations !== this.#iterations) this.stepOffset = this.workspace.globalStep - iterations;
    this.#iterations = iterations;
  }

  /** Tells the compiled optimizer the step count, which callbacks read there. A count that they have set stays. */
  countSteps(): void {
    if (this.#compiled.iterations !== this.#iterations) return;
    this.#iterations = this.workspace.globalStep - this.stepOffset;
    setIterations(this.#compiled, this.#iterations);
  }

  /** The session has been restored, and what it holds now replaces the optimizer's own state and count. */
  acceptRestoredState(): void {
    this.#compiledState?.discardShown();
    this.#iterations = this.#compiled.iterations;
    this.countSteps();
  }

  /** The model has been compiled as it was at a checkpoint. The optimizer's state comes from there, and is not reset. */
  followRestoredCompile(): void {
    this.#followCompile({ isRestored: true });
  }

  #followCompile(options?: { readonly isRestored: true }): void {
    const { model, workspace } = this;
    const { lossFunctions } = coreOf(model);
    if (lossFunctions === this.#compilation && model.optimizer === this.#compiled) return;
    const { first, outputs } = trainingGraph(model, this.graph.firstSignature, this.#args);
    this.#step = outputs;
    this.#compilation = lossFunctions;
    if (!options) this.#rate.reconcile();
    if (model.optimizer === this.#compiled) {
      if (!options) this.#compiledState?.noticeChange(workspace);
    } else {
      this.#compiledState?.takeBack();
      this.#compiled = model.optimizer;
      this.#iterations = this.#compiled.iterations;
      this.stepOffset = workspace.globalStep - this.#iterations;
      if (!this.#ownRate && !options) resetOptimizer(workspace, this.#compiled.getClassName(), first);
    }
    if (options) TfjsState.of(this.#compiled).discardShown();
    this.#rate = this.#lendOptimizer();
  }

  #lendOptimizer(): SharedRate {
    const { model, runtime, workspace } = this;
    if (this.#ownRate) return new SharedRate(this.#ownRate, workspace);
    const weights = coreOf(model).collectedTrainableWeights;
    this.#compiledState = TfjsState.of(this.#compiled);
    this.#compiledState.lendTo({ runtime, weights, names: this.#step.weightNames }, workspace);
    return new SharedRate(tfjsRateOwner(this.#compiled), workspace);
  }
}
