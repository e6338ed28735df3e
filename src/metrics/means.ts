// The metrics that are a weighted mean of something.

import * as tf from '@tensorflow/tfjs';
import { checkArgument, checkOptions, is } from '../runtime/options.js';
import { isTensor } from '../trace/handles.js';
import { asFloat, type MetricOptions, pairUp, weightedSum, weightsFor } from './examples.js';
import type { Direction, Metric } from './metric.js';

type Mean = Metric<'total' | 'weight'>;

/** As in TensorFlow, the mean of no values is 0. */
function weightedMean(values: tf.Tensor, weights: tf.Tensor, direction: Direction | undefined): Mean {
  return {
    sums: { total: weightedSum(values, weights), weight: tf.sum(weights) },
    direction,
    result: ({ total, weight }) => (weight[0] === 0 ? 0 : total[0]! / weight[0]!),
  };
}

/** The mean of `values` over a whole evaluation. Give `direction` so that hooks and exporters can watch it. */
export function mean(values: tf.Tensor, options: MetricOptions & { readonly direction?: Direction } = {}): Metric {
  checkArgument('metrics.mean: the values', values, isTensor);
  checkOptions('metrics.mean', options, { weights: isTensor, direction: is.oneOf('increase', 'decrease') });
  return weightedMean(values, weightsFor('metrics.mean', values.shape, options.weights), options.direction);
}

function meanOver(name: string, direction: Direction, score: (label: tf.Tensor, prediction: tf.Tensor) => tf.Tensor) {
  return (labels: tf.Tensor, predictions: tf.Tensor, options: MetricOptions = {}): Metric => {
    const caller = `metrics.${name}`;
    checkOptions(caller, options, { weights: isTensor });
    const scores = score(...pairUp(caller, labels, predictions));
    return weightedMean(scores, weightsFor(caller, scores.shape, options.weights), direction);
  };
}

const errorOf = (label: tf.Tensor, prediction: tf.Tensor): tf.Tensor => tf.sub(asFloat(prediction), asFloat(label));
const squaredErrorOf = (label: tf.Tensor, prediction: tf.Tensor): tf.Tensor => tf.square(errorOf(label, prediction));

/** The share of predictions that equal their label. Both are classes, not scores. */
export const accuracy = meanOver('accuracy', 'increase', (label, prediction) => tf.equal(label, prediction));

/** The mean of |prediction − label|. */
export const meanAbsoluteError = meanOver('meanAbsoluteError', 'decrease', (...pair) => tf.abs(errorOf(...pair)));

/** The mean of (prediction − label)². */
export const meanSquaredError = meanOver('meanSquaredError', 'decrease', squaredErrorOf);

/** The root of the mean squared error of the whole evaluation, not a mean of each batch's. */
export function rootMeanSquaredError(labels: tf.Tensor, predictions: tf.Tensor, options?: MetricOptions): Metric {
  const squared = meanOver('rootMeanSquaredError', 'decrease', squaredErrorOf)(labels, predictions, options);
  return { ...squared, result: (totals) => Math.sqrt(squared.result(totals)) };
}

/** Precision and recall are the same rate, with the roles of label and prediction swapped. */
function conditionalRate(name: 'precision' | 'recall') {
  return (labels: tf.Tensor, predictions: tf.Tensor, options: MetricOptions & { threshold?: number } = {}): Metric => {
    const caller = `metrics.${name}`;
    checkOptions(caller, options, { weights: isTensor, threshold: is.number });
    const [label, score] = pairUp(caller, labels, predictions);
    const { threshold } = options;
    const isPositive = tf.notEqual(asFloat(label), 0);
    const isPredicted =
      threshold === undefined ? tf.notEqual(asFloat(score), 0) : tf.greater(asFloat(score), threshold);
    const [among, also] = name === 'precision' ? [isPredicted, isPositive] : [isPositive, isPredicted];
    return weightedMean(also, tf.mul(weightsFor(caller, score.shape, options.weights), asFloat(among)), 'increase');
  };
}

/**
 * The share of predicted positives that are correct. Any non-zero prediction is positive, unless `threshold` is given.
 */
export const precision = conditionalRate('precision');

/**
 * The share of actual positives that are predicted. Any non-zero prediction is positive, unless `threshold` is given.
 */
export const recall = conditionalRate('recall');
