// The area under the ROC or precision-recall curve, from counts at evenly spaced thresholds, as in TensorFlow 1.

import * as tf from '@tensorflow/tfjs';
import { InvalidArgumentError } from '../runtime/errors.js';
import { checkOptions, is, rule } from '../runtime/options.js';
import { isTensor } from '../trace/handles.js';
import { asFloat, type MetricOptions, pairUp, weightedSum, weightsFor } from './examples.js';
import type { Metric } from './metric.js';

/** The options of {@link auc}. */
export interface AucOptions extends MetricOptions {
  /** The default is 200. */
  readonly numThresholds?: number;
  /** The default is `'ROC'`. */
  readonly curve?: 'ROC' | 'PR';
  /** The default is `'trapezoidal'`, which flatters a precision-recall curve. */
  readonly summationMethod?: 'trapezoidal' | 'careful_interpolation' | 'minoring' | 'majoring';
}

/** The weight of the positives and of the negatives that score above one threshold. */
interface Point {
  readonly truePositives: number;
  readonly falsePositives: number;
}

// TensorFlow's: the first puts the end thresholds outside [0, 1], and the second keeps a rate from being 0 / 0.
const THRESHOLD_MARGIN = 1e-7;
const EPSILON = 1e-6;

const midpoint = (a: number, b: number): number => (a + b) / 2;
const HEIGHT_BETWEEN = {
  trapezoidal: midpoint,
  careful_interpolation: midpoint,
  minoring: Math.min,
  majoring: Math.max,
};

/** The area under the curve, for labels of 0 and 1 and predictions that are probabilities. */
export function auc(labels: tf.Tensor, predictions: tf.Tensor, options: AucOptions = {}): Metric {
  checkOptions('metrics.auc', options, {
    weights: isTensor,
    numThresholds: rule('a whole number, 2 or more', (value) => is.positiveInteger.accepts(value) && value !== 1),
    curve: is.oneOf('ROC', 'PR'),
    summationMethod: is.oneOf(...Object.keys(HEIGHT_BETWEEN)),
  });
  const { numThresholds = 200 } = options;
  const asColumn = (tensor: tf.Tensor): tf.Tensor => tf.reshape(asFloat(tensor), [-1, 1]);
  const [alignedLabels] = pairUp('metrics.auc', labels, predictions);
  const [label, score] = [asColumn(alignedLabels), asColumn(predictions)];
  const weights = asColumn(weightsFor('metrics.auc', predictions.shape, options.weights));

  const thresholds = Array.from({ length: numThresholds }, (_, place) => place / (numThresholds - 1))
    .with(0, -THRESHOLD_MARGIN)
    .with(-1, 1 + THRESHOLD_MARGIN);
  const isAbove = asFloat(tf.greater(score, thresholds));
  const weightAbove = (among: tf.Tensor): tf.Tensor => tf.matMul(tf.mul(weights, asFloat(among)), isAbove, true);
  const metric: Metric<'truePositives' | 'falsePositives' | 'excess'> = {
    sums: {
      truePositives: weightAbove(tf.notEqual(label, 0)),
      falsePositives: weightAbove(tf.equal(label, 0)),
      // How far the scores stray outside [0, 1], since a step cannot throw.
      excess: weightedSum(tf.abs(tf.sub(score, tf.clipByValue(score, 0, 1))), tf.abs(weights)),
    },
    direction: 'increase',
    result({ truePositives, falsePositives, excess }) {
      if (Number.isNaN(excess[0])) return Number.NaN;
      if (excess[0] !== 0) {
        throw new InvalidArgumentError(
          'metrics.auc got predictions outside 0 to 1. For logits, pass tf.sigmoid(logits).',
        );
      }
      const points = Array.from(truePositives, (count, at) => ({
        truePositives: count,
        falsePositives: falsePositives[at]!,
      }));
      return areaUnder(points, options);
    },
  };
  return metric;
}

/** `points` go by rising threshold, so the first counts every example. */
function areaUnder(points: readonly Point[], { curve = 'ROC', summationMethod = 'trapezoidal' }: AucOptions): number {
  const { truePositives: positives, falsePositives: negatives } = points[0]!;
  const recall = ({ truePositives }: Point): number => (truePositives + EPSILON) / (positives + EPSILON);
  const fallOut = ({ falsePositives }: Point): number => falsePositives / (negatives + EPSILON);
  const precision = (point: Point): number => (point.truePositives + EPSILON) / (predicted(point) + EPSILON);
  const [x, y] = curve === 'ROC' ? [fallOut, recall] : [recall, precision];

  const areaBetween =
    curve === 'PR' && summationMethod === 'careful_interpolation'
      ? (from: Point, to: Point) => (positives === 0 ? 0 : precisionIntegral(from, to) / positives)
      : (from: Point, to: Point) => (x(from) - x(to)) * HEIGHT_BETWEEN[summationMethod](y(from), y(to));
  return points.slice(1).reduce((area, point, before) => area + areaBetween(points[before]!, point), 0);
}

const predicted = ({ truePositives, falsePositives }: Point): number => truePositives + falsePositives;

/** Precision is not linear between thresholds, but the counts are (Davis and Goadrich 2006). */
function precisionIntegral(from: Point, to: Point): number {
  const [many, few] = [predicted(from), predicted(to)];
  if (many <= few) return 0;
  const gained = from.truePositives - to.truePositives;
  const slope = gained / (many - few);
  const intercept = to.truePositives - slope * few;
  return slope * (gained + (few > 0 ? intercept * Math.log(many / few) : 0));
}
