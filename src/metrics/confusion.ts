// The metrics that come from counting each pair of a true class and a predicted class.

import * as tf from '@tensorflow/tfjs';
import { InvalidArgumentError } from '../runtime/errors.js';
import { sumOf } from '../runtime/numbers.js';
import { checkAtMostOne, checkOptions, is } from '../runtime/options.js';
import { nest } from '../runtime/value.js';
import { isTensor } from '../trace/handles.js';
import { asFloat, isTwoOrMore, type MetricOptions, pairUp, weightsFor } from './examples.js';
import type { MatrixMetric, Metric } from './metric.js';

/** The options of {@link confusionMatrix}. */
export interface ConfusionOptions extends MetricOptions {
  /** With this option, labels and predictions are both class numbers from 0. Without it, labels are 0 or 1. */
  readonly numClasses?: number;
  /** Without `numClasses`, a prediction above this is positive. The default is 0.5. */
  readonly threshold?: number;
}

/** The options of {@link f1}. */
export interface F1Options extends ConfusionOptions {
  /** With `numClasses`: `'macro'`, the default, counts each class equally, and `'weighted'` by its examples. */
  readonly average?: 'macro' | 'weighted';
}

const RULES = { weights: isTensor, numClasses: isTwoOrMore, threshold: is.number };

function countPairs(
  caller: string,
  labels: tf.Tensor,
  predictions: tf.Tensor,
  options: ConfusionOptions,
): Metric<'counts', number[][]> {
  checkAtMostOne(caller, options, ['numClasses', 'threshold']);
  const { numClasses, threshold = 0.5 } = options;
  const size = numClasses ?? 2;
  const [actual, given] = pairUp(caller, labels, predictions).map(asFloat) as [tf.Tensor, tf.Tensor];
  const predicted = numClasses === undefined ? asFloat(tf.greater(given, threshold)) : given;
  const isClass = (x: tf.Tensor) => tf.equal(x, tf.floor(tf.clipByValue(x, 0, size - 1)));
  // A step cannot throw, so a pair that is out of range is counted in one extra cell, and `result` throws.
  const isValid = tf.logicalAnd(isClass(actual), isClass(predicted));
  const cells = tf.cast(tf.where(isValid, tf.add(tf.mul(actual, size), predicted), size ** 2), 'int32');
  const weights = weightsFor(caller, cells.shape, options.weights);
  return {
    sums: { counts: tf.scatterND(tf.reshape(cells, [-1, 1]), tf.reshape(weights, [-1]), [size ** 2 + 1]) },
    direction: undefined,
    result({ counts }) {
      if (counts.at(-1) === 0) return nest(counts, [size, size]) as number[][];
      throw new InvalidArgumentError(
        numClasses === undefined
          ? `${caller} got a label other than 0 and 1. For more than two classes, give "numClasses".`
          : `${caller} got a label or a prediction that is not a class number from 0 to ${size - 1}. ` +
              'For scores by class, pass predictions.argMax(-1).',
      );
    },
  };
}

/**
 * How often each class was predicted for each true class: `matrix[label][prediction]`.
 *
 * @example
 * const evalMetrics = { confusion: metrics.confusionMatrix(labels, logits.argMax(-1), { numClasses: 10 }) };
 */
export function confusionMatrix(
  labels: tf.Tensor,
  predictions: tf.Tensor,
  options: ConfusionOptions = {},
): MatrixMetric {
  checkOptions('metrics.confusionMatrix', options, RULES);
  return { ...countPairs('metrics.confusionMatrix', labels, predictions, options), isMatrix: true };
}

/**
 * The harmonic mean of precision and recall: that of class 1, or with `numClasses` the average over the classes that
 * occur as a label or a prediction. It is 0 when nothing is positive.
 *
 * @example
 * const evalMetrics = { f1: metrics.f1(labels, tf.sigmoid(logits)) };
 */
export function f1(labels: tf.Tensor, predictions: tf.Tensor, options: F1Options = {}): Metric {
  checkOptions('metrics.f1', options, { ...RULES, average: is.oneOf('macro', 'weighted') });
  const { numClasses, average } = options;
  if (average && !numClasses) throw new InvalidArgumentError('metrics.f1: "average" needs "numClasses".');
  const pairs = countPairs('metrics.f1', labels, predictions, options);
  return {
    sums: pairs.sums,
    direction: 'increase',
    result(totals) {
      const matrix = pairs.result(totals);
      let [sum, weight] = [0, 0];
      for (const id of numClasses ? matrix.keys() : [1]) {
        const [actual, predicted] = [sumOf(matrix[id]!), sumOf(matrix.map((row) => row[id]!))];
        if (actual + predicted === 0) continue;
        const share = average === 'weighted' ? actual : 1;
        sum += (share * 2 * matrix[id]![id]!) / (actual + predicted);
        weight += share;
      }
      return weight === 0 ? 0 : sum / weight;
    },
  };
}
