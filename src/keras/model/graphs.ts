// A model's three graphs. Their traces are kept between calls, and each is told what can make it stale.
import type * as tf from '@tensorflow/tfjs';
import type { Signature } from '../../data/batch.js';
import type { Optimizer } from '../../optimizers/optimizer.js';
import { StepGraph } from '../../session/step-graph.js';
import { runsOwnCode } from '../../trace/layers/built-in.js';
import { compilationFieldsOf } from '../../trace/tfjs/model.js';
import { learningRateOf, settingFieldsOf } from '../../trace/tfjs/optimizer.js';
import type { StepDescription, Trace } from '../../trace/trace.js';
import { TracedFunction, type TracedFunctionOptions } from '../../trace/traced-function.js';
import { toOptimizer } from '../optimizers/tfjs-rules.js';
import { scoresWithOwnCode } from './compiled-model.js';
import { ModelRuntime } from './model-runtime.js';
import {
  type AddedMetrics,
  type Columns,
  type PredictStep,
  predictStep,
  type TestStep,
  type TrainStep,
  testStep,
  trainStep,
} from './steps.js';

/** The arguments of a call that are part of its training step. */
export interface StepArgs {
  /** One of hookstep's optimizers, in place of the compiled one. */
  readonly optimizer?: Optimizer | undefined;
  /** Streaming metrics by name, in addition to the compiled ones: `{ auc: metrics.auc }`. */
  readonly metrics?: AddedMetrics | undefined;
}

/** `args` are the call's arguments that `step` closes over. */
function graphOf<Outputs>(
  model: tf.LayersModel,
  mode: 'train' | 'test' | 'predict',
  { args, ...options }: { readonly args: readonly unknown[] } & TracedFunctionOptions,
  step: (columns: Columns) => Outputs,
  sample: Signature,
): StepGraph<Outputs> {
  const runtime = ModelRuntime.of(model);
  const traced = runtime.keep<TracedFunction<Outputs>>(mode, args, (old) => {
    old?.invalidate();
    const all = { variables: runtime.variables, training: mode === 'train', ...options };
    return new TracedFunction((inputs) => step(inputs as Columns), all);
  });
  return StepGraph.fromSample(traced, sample);
}

/** The model's training step for batches like `sample`. It needs no engine, and changes no weight. */
export function trainingGraph(
  model: tf.LayersModel,
  sample: Signature,
  { optimizer, metrics = {} }: StepArgs,
): StepGraph<TrainStep> {
  const options = {
    args: [optimizer, ...Object.entries(metrics).flat()],
    runsOwnCode: () => (optimizer?.hasCustomRate ?? false) || scoresWithOwnCode(model, metrics),
    // A compiled optimizer's rate is a variable, and its other settings are constants.
    dependsOn: () => [...compilationFieldsOf(model), ...(optimizer ? [] : settingFieldsOf(model.optimizer))],
  };
  const step = (columns: Columns) => trainStep(model, columns, optimizer ?? toOptimizer(model.optimizer), metrics);
  return graphOf(model, 'train', options, step, sample);
}

export function testGraph(model: tf.LayersModel, sample: Signature, metrics: AddedMetrics): StepGraph<TestStep> {
  const options = {
    args: Object.entries(metrics).flat(),
    runsOwnCode: () => scoresWithOwnCode(model, metrics),
    dependsOn: () => compilationFieldsOf(model),
  };
  return graphOf(model, 'test', options, (columns) => testStep(model, columns, metrics), sample);
}

export function predictGraph(model: tf.LayersModel, sample: Signature): StepGraph<PredictStep> {
  // A sequential model may gain or lose a layer that has no weights.
  const options = { args: [...model.outputs], runsOwnCode: () => runsOwnCode(model) };
  return graphOf(model, 'predict', options, (columns) => predictStep(model, columns), sample);
}

/**
 * Describes a trace of {@link trainingGraph}. A compiled optimizer's rate is not part of a trace, so it is added here.
 */
export function describeTraining(model: tf.LayersModel, trace: Trace, { optimizer }: StepArgs): StepDescription {
  const { settings, ...rest } = trace.describe();
  return { ...rest, settings: optimizer ? settings : { ...settings, learningRate: learningRateOf(model.optimizer) } };
}
