// The inputs and outputs of a TF.js model, and the losses and metrics that it was compiled with.
import * as tf from '@tensorflow/tfjs';
import type { Direction, Metric } from '../../metrics/metric.js';
import * as streaming from '../../metrics/namespace.js';
import { FailedPreconditionError, InvalidArgumentError } from '../../runtime/errors.js';
import { checkArgument, rule } from '../../runtime/options.js';
import { SECOND_COPY } from '../../trace/layers/applied-layers.js';
import { runsOwnCode } from '../../trace/layers/built-in.js';
import { coreOf, type Score } from '../../trace/tfjs/model.js';

/**
 * Creates a streaming metric from one batch: `metrics.auc`, for example, or a wrapper around a metric that needs
 * options.
 */
export type MetricFunction = (labels: tf.Tensor, predictions: tf.Tensor) => Metric;

/** One input or output of a model. */
export interface Port {
  readonly name: string;
  readonly shape: readonly (number | null)[];
}

export interface ScoredOutput extends Port {
  readonly loss: Score;
  /** Absent for a loss that was given as a function. */
  readonly lossName: string | undefined;
  /** Whether that function is the user's own, rather than one of TF.js's. */
  readonly hasOwnLoss: boolean;
}

interface CompiledMetric {
  readonly name: string;
  readonly output: number;
  readonly score: Score | MetricFunction;
  readonly direction: Direction | undefined;
}

export function checkModel(caller: string, model: tf.LayersModel): void {
  const isModel = rule('a tf.LayersModel, such as tf.sequential() gives', (value) => value instanceof tf.LayersModel);
  if (!isModel.accepts(model) && typeof model?.fitDataset === 'function') throw new InvalidArgumentError(SECOND_COPY);
  checkArgument(`${caller}: the model`, model, isModel);
  if (!model.built) model.build([]);
}

export function checkCompiled(caller: string, model: tf.LayersModel): void {
  checkModel(caller, model);
  if (coreOf(model).lossFunctions) return;
  throw new FailedPreconditionError(`${caller} needs a compiled model. Call model.compile({ optimizer, loss }) first.`);
}

export function inputsOf({ inputs, inputNames }: tf.LayersModel): Port[] {
  return inputs.map(({ shape }, index) => ({ name: inputNames[index]!, shape }));
}

export function scoredOutputsOf(model: tf.LayersModel): ScoredOutput[] {
  const { loss, lossFunctions = [] } = coreOf(model);
  const givenFor = (name: string, index: number): unknown => {
    if (typeof loss !== 'object') return loss;
    return Array.isArray(loss) ? loss[index] : loss[name];
  };
  return model.outputs.map(({ shape }, index) => {
    const name = model.outputNames[index]!;
    const given = givenFor(name, index);
    const lossName = typeof given === 'string' ? given : undefined;
    const hasOwnLoss = !(lossName ?? nameIn(tf.losses, given) ?? nameIn(tf.metrics, given));
    return { name, shape, loss: lossFunctions[index]!, lossName, hasOwnLoss };
  });
}

/** The compiled metrics and then `added`, without the outputs' losses. A name may occur twice. */
export function metricsOf(model: tf.LayersModel, added: Readonly<Record<string, MetricFunction>>): CompiledMetric[] {
  const { metricsTensors, metricsNames } = coreOf(model);
  const { outputNames } = model;
  const prefixOf = (output: number): string => (outputNames.length > 1 ? `${outputNames[output]}_` : '');
  const given = givenMetricsOf(model);
  const compiled = metricsTensors.map(([score, output], index) => {
    const name = nameIn(streaming, score) ?? metricsNames[index + 1]!.slice(prefixOf(output).length);
    // The name of a user's function does not imply a direction.
    const tfjsName = given.includes(score) ? nameIn(tf.metrics, score) : name;
    const direction = tfjsName ? directionOf(tfjsName) : undefined;
    // For this name TF.js uses an inner function, which masking would not recognise.
    return {
      name: prefixOf(output) + name,
      output,
      score: tfjsName === 'precision' ? tf.metrics.precision : score,
      direction,
    };
  });
  const further = outputNames.flatMap((_, output) =>
    Object.entries(added).map(([name, score]) => ({
      name: prefixOf(output) + name,
      output,
      score,
      direction: undefined,
    })),
  );
  const lossCount = outputNames.length > 1 ? outputNames.length : 0;
  return [...compiled.slice(lossCount), ...further];
}

/** Whether scoring the model runs a layer, loss or metric that is neither TF.js's nor hookstep's. */
export function scoresWithOwnCode(model: tf.LayersModel, added: Readonly<Record<string, MetricFunction>>): boolean {
  const given = [...givenMetricsOf(model), ...Object.values(added)];
  const isOwn = (metric: unknown) =>
    typeof metric === 'function' && ![streaming, tf.metrics, tf.losses].some((all) => nameIn(all, metric));
  return runsOwnCode(model) || scoredOutputsOf(model).some(({ hasOwnLoss }) => hasOwnLoss) || given.some(isOwn);
}

function givenMetricsOf(model: tf.LayersModel): unknown[] {
  const { metrics } = coreOf(model);
  return typeof metrics === 'object' ? Object.values(metrics ?? {}).flat() : [metrics];
}

function nameIn(namespace: object, member: unknown): string | undefined {
  return Object.entries(namespace).find(([, candidate]) => candidate === member)?.[0];
}

/**
 * The direction of one of TF.js's own metrics. Those not listed measure an error, and so does its cosine proximity,
 * which is negated.
 */
function directionOf(tfjsName: string): Direction {
  return /^(acc|.*Accuracy|precision|recall|r2Score)$/.test(tfjsName) ? 'increase' : 'decrease';
}
