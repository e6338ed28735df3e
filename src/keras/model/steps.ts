// The three functions of a model that are traced: a training step, a test step and a prediction.
import * as tf from '@tensorflow/tfjs';
import { mean } from '../../metrics/means.js';
import type { Direction, Metric } from '../../metrics/metric.js';
import type { Optimizer, TrainOp } from '../../optimizers/optimizer.js';
import { DataError } from '../../runtime/errors.js';
import { formatShape, sameShape } from '../../runtime/value.js';
import { currentTrace } from '../../trace/current-trace.js';
import { forwardUpdates, named, regularizationLoss } from '../../trace/in-function.js';
import { variableOf } from '../../trace/internals.js';
import { coreOf } from '../../trace/tfjs/model.js';
import type { UpdateOp } from '../../trace/trace.js';
import { columnName, hasSparseLabels } from '../data/columns.js';
import { type MetricFunction, metricsOf, type ScoredOutput, scoredOutputsOf } from './compiled-model.js';
import { meanOf, scoreOutput } from './masked-scores.js';

export type Columns = Readonly<Record<string, tf.Tensor | undefined>>;
export type AddedMetrics = Readonly<Record<string, MetricFunction>>;

/** One entry of the logs: a batch's mean, or a streaming metric. */
interface Report {
  readonly name: string;
  readonly value: tf.Tensor | Metric;
  readonly direction: Direction | undefined;
  /** For a batch's mean that is added up as a streaming metric. */
  readonly batchMean?: tf.Tensor;
}

export interface TestStep {
  /** The loss first. */
  readonly reports: readonly Report[];
  readonly update: UpdateOp;
}

export interface TrainStep extends TestStep {
  readonly update: TrainOp;
  /** The variables' names for the weights that were trainable at `compile`, in that order. */
  readonly weightNames: readonly string[];
}

export interface PredictStep {
  readonly predictions: readonly tf.Tensor[];
  readonly update: UpdateOp;
}

export function trainStep(
  model: tf.LayersModel,
  columns: Columns,
  optimizer: Optimizer,
  metrics: AddedMetrics,
): TrainStep {
  const { loss: fitLoss, unweighted, reports } = score(model, columns, forward(model, columns, true), metrics);
  const penalty = regularizationLoss(model);
  const trace = currentTrace('fit');
  const penalties = trace.nodeOf(penalty).op === 'constant' ? [] : [penalty];
  const loss = penalties.reduce((sum, each) => sum.add(each), fitLoss);
  // Class and sample weights are settings of a run, and how the losses are added up is hookstep's own code.
  trace.summarize(loss, { op: 'the total loss', operands: [...unweighted, ...penalties] });
  const weights = coreOf(model).collectedTrainableWeights;
  return {
    reports: withLoss(loss, reports),
    update: optimizer.minimize(loss, { variables: weightsToTrain(model) }),
    weightNames: weights.map((weight) => trace.nameOf(weight)),
  };
}

/** As in TF.js and Keras, a weight that was frozen when the model was compiled stays so until it is compiled again. */
function weightsToTrain(model: tf.LayersModel): tf.LayerVariable[] {
  const trace = currentTrace('fit');
  const frozen = trace.frozenVariables();
  const isTrainable = (weight: tf.LayerVariable): boolean => weight.trainable && !frozen.has(variableOf(weight));
  const compiled = new Set(coreOf(model).collectedTrainableWeights);
  const thawed = model.trainableWeights.find((weight) => isTrainable(weight) && !compiled.has(weight));
  if (thawed) {
    trace.warnOnce(
      `"${trace.nameOf(thawed)}" was frozen when the model was compiled, so as in TF.js it does not train. ` +
        'Call model.compile() after thawing a layer.',
    );
  }
  return [...compiled].filter(isTrainable);
}

/** As in TF.js, the loss of a test leaves the regularizers out. */
export function testStep(model: tf.LayersModel, columns: Columns, metrics: AddedMetrics): TestStep {
  const { loss, reports } = score(model, columns, forward(model, columns, false), metrics);
  return { reports: withLoss(loss, reports), update: forwardUpdates() };
}

export function predictStep(model: tf.LayersModel, columns: Columns): PredictStep {
  return { predictions: forward(model, columns, false), update: forwardUpdates() };
}

function forward(model: tf.LayersModel, columns: Columns, training: boolean): tf.Tensor[] {
  currentTrace('fit').fitModel(model);
  const inputs = model.inputs.map((_, index, all) => columns[columnName('features', index, all.length)]!);
  const outputs = [model.apply(inputs.length > 1 ? inputs : inputs[0]!, { training })].flat() as tf.Tensor[];
  return outputs.map((output, index) => named(columnName('predictions', index, outputs.length), output));
}

function score(model: tf.LayersModel, columns: Columns, predictions: readonly tf.Tensor[], added: AddedMetrics) {
  const outputs = scoredOutputsOf(model);
  const labels = outputs.map((output, index) =>
    labelsFor(output, columns[columnName('labels', index, outputs.length)]!, predictions[index]!),
  );
  const scores = outputs.map(({ name, loss }, index) =>
    scoreOutput(`The loss of "${name}"`, loss, labels[index]!, predictions[index]!),
  );
  const unweighted = scores.map(({ values }) => values as tf.Tensor);
  const losses = unweighted.map((each, index) => {
    const weights = columns[columnName('sampleWeight', index, outputs.length)];
    return meanOf(weights ? weighted(outputs[index]!, each, weights) : each, scores[index]!.counted);
  });
  const outputLosses = losses.map(
    (value, index): Report => ({ name: `${outputs[index]!.name}_loss`, value, direction: 'decrease' }),
  );
  const metrics = metricsOf(model, added).map(({ name, output, score: measure, direction }): Report => {
    const { values, counted } = scoreOutput(`The metric "${name}"`, measure, labels[output]!, predictions[output]!);
    if (!(values instanceof tf.Tensor)) return { name, value: values, direction: values.direction };
    const batchMean = meanOf(values, counted);
    // Batches differ in how many of their steps count, so their means cannot be weighted by rows.
    return counted
      ? { name, value: mean(values, { weights: counted }), direction, batchMean }
      : { name, value: batchMean, direction };
  });
  return {
    loss: losses.reduce((sum, each) => sum.add(each)),
    unweighted,
    reports: outputs.length > 1 ? [...outputLosses, ...metrics] : metrics,
  };
}

/**
 * The lengths that the model leaves open are known only now, and TF.js's own losses would silently broadcast a
 * mismatch.
 */
function labelsFor(output: ScoredOutput, labels: tf.Tensor, predictions: tf.Tensor): tf.Tensor {
  if (output.lossName === undefined) return labels;
  const expected = hasSparseLabels(output) ? predictions.shape.with(-1, 1) : predictions.shape;
  if (sameShape(labels.shape, expected)) return labels.dtype === 'float32' ? labels : labels.cast('float32');
  throw new DataError(
    `The labels of "${output.name}" must have shape ${formatShape(expected)} for this batch, ` +
      `but have ${formatShape(labels.shape)}.`,
  );
}

function weighted({ name }: ScoredOutput, losses: tf.Tensor, weights: tf.Tensor): tf.Tensor {
  if (losses.rank === 0) {
    currentTrace('fit').warnOnce(
      `The loss of "${name}" is one number for a whole batch, so weights can only scale it by their mean.`,
    );
    return losses.mul(weights);
  }
  if (!sameShape(weights.shape, losses.shape.slice(0, weights.rank))) {
    throw new DataError(
      `The sample weights of "${name}" have shape ${formatShape(weights.shape)}, ` +
        `which does not fit its losses of shape ${formatShape(losses.shape)}.`,
    );
  }
  return losses.mul(weights.reshape(losses.shape.map((_, axis) => weights.shape[axis] ?? 1)));
}

/** Numbers repeated names as TF.js does, and lets hooks fetch each batch mean by its name. */
function withLoss(loss: tf.Tensor, others: readonly Report[]): Report[] {
  const namesakes = (name: string) => others.filter((other) => other.name === name);
  const numbered = others.map((report) => {
    const isTaken = report.name === 'loss' || namesakes(report.name).length > 1;
    return isTaken ? { ...report, name: `${report.name}_${namesakes(report.name).indexOf(report)}` } : report;
  });
  const reports: Report[] = [{ name: 'loss', value: loss, direction: 'decrease' }, ...numbered];
  for (const { name, value, batchMean = value } of reports)
    if (name && batchMean instanceof tf.Tensor) named(name, batchMean);
  return reports;
}
