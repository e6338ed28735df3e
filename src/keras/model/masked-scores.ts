// Leaves the padded time steps of a masked output out of its loss and metrics, as Keras does.
import * as tf from '@tensorflow/tfjs';
import { withDefaultWeights } from '../../metrics/examples.js';
import type { Metric } from '../../metrics/metric.js';
import { sameShape } from '../../runtime/value.js';
import { averagedIn } from '../../trace/averages.js';
import { currentTrace } from '../../trace/current-trace.js';
import type { Score } from '../../trace/tfjs/model.js';
import type { MetricFunction } from './compiled-model.js';

export interface Scores {
  readonly values: tf.Tensor | Metric;
  /** Present if there is a value for each time step: 1 for the steps that count and 0 for padding, in the same shape. */
  readonly counted?: tf.Tensor;
}

/** Adds axes of length 1 at the end. */
const toRank = (mask: tf.Tensor, rank: number): tf.Tensor =>
  mask.reshape(Array.from({ length: rank }, (_, axis) => mask.shape[axis] ?? 1));

const takesWeights = (score: unknown): boolean => Object.values(tf.losses).includes(score as never);
const countsPositives = (score: unknown): boolean => score === tf.metrics.precision || score === tf.metrics.recall;

/** Calls a loss or a metric. Those that reduce a batch by themselves get the mask in the way that they take weights. */
function call(score: Score | MetricFunction, labels: tf.Tensor, predictions: tf.Tensor, mask: tf.Tensor) {
  const weights = toRank(mask, score === tf.losses.softmaxCrossEntropy ? mask.rank : predictions.rank);
  if (takesWeights(score)) {
    return (score as typeof tf.losses.meanSquaredError)(labels, predictions, weights);
  }
  // Masked elements become 0, so they count as neither true nor predicted positives.
  if (countsPositives(score)) return score(labels.mul(weights), predictions.mul(weights));
  return withDefaultWeights(mask, () => score(labels, predictions));
}

/** The result of `score` for one output, with the output's padding marked. `name` names it in a warning. */
export function scoreOutput(
  name: string,
  score: Score | MetricFunction,
  labels: tf.Tensor,
  predictions: tf.Tensor,
): Scores {
  const trace = currentTrace('fit');
  const isValid = trace.maskOf(predictions);
  if (!isValid) return { values: score(labels, predictions) };
  const mask = isValid.cast('float32');
  const values = call(score, labels, predictions, mask);
  const hasTimeAxis = ({ shape }: tf.Tensor): boolean => sameShape(shape.slice(0, mask.rank), mask.shape);
  if (!(values instanceof tf.Tensor)) return { values };
  // A function that ends by averaging over the time steps has its average taken again, without the padding.
  const perStep = [values, ...averagedIn(values)].find(hasTimeAxis);
  if (perStep) return { values: perStep, counted: toRank(mask, perStep.rank).broadcastTo(perStep.shape) };
  if (!takesWeights(score) && !countsPositives(score)) {
    trace.warnOnce(
      `${name} gives no value for each time step, so the masked steps cannot be left out of it. Return one value for ` +
        'each step or the plain mean of those, or leave the padding out in the function itself.',
    );
  }
  return { values };
}

/** The mean of the values that count. It is 0 for a batch of nothing but padding. */
export function meanOf(values: tf.Tensor, counted: tf.Tensor | undefined): tf.Tensor {
  if (!counted) return tf.mean(values);
  return tf.where(counted.greater(0), values.cast('float32'), 0).sum().div(counted.sum().maximum(1));
}
