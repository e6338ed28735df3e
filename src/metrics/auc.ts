// The area under the ROC or precision-recall curve: exact, or from evenly spaced thresholds as in TensorFlow.

import * as tf from '@tensorflow/tfjs';
import { InvalidArgumentError } from '../runtime/errors.js';
import { checkOptions, is } from '../runtime/options.js';
import { isTensor } from '../trace/handles.js';
import { asFloat, isTwoOrMore, type MetricOptions, pairUp, weightedSum, weightsFor } from './examples.js';
import type { Metric } from './metric.js';
import { type LevelList, mergeLevels } from './score-levels.js';

/** The options of {@link auc}. */
export interface AucOptions extends MetricOptions {
  /**
   * Approximates the curve at this many evenly spaced thresholds, as TensorFlow does. By default the curve is exact.
   */
  readonly numThresholds?: number;
  /** The ROC or the precision-recall curve. The default is `'ROC'`. */
  readonly curve?: 'ROC' | 'PR';
  /**
   * How the points of the curve are joined. The default is `'careful_interpolation'`, or TensorFlow's `'trapezoidal'`
   * with `numThresholds`. The two differ only on a precision-recall curve, which trapezoids overestimate.
   */
  readonly summationMethod?: keyof typeof HEIGHT_BETWEEN;
}

/** Vectors with one entry for each example. An example's weight is in `positives` or in `negatives`. */
type Examples = Readonly<Record<'scores' | 'positives' | 'negatives', tf.Tensor>>;

/** The weight of the positives and of the negatives that score above one threshold. */
interface Point {
  readonly truePositives: number;
  readonly falsePositives: number;
}

// Both constants are TensorFlow's. The first puts the end thresholds outside [0, 1], and the second keeps a rate from
// being 0 / 0.
const THRESHOLD_MARGIN = 1e-7;
const EPSILON = 1e-6;

const midpoint = (a: number, b: number): number => (a + b) / 2;
const HEIGHT_BETWEEN = {
  trapezoidal: midpoint,
  careful_interpolation: midpoint,
  minoring: Math.min,
  majoring: Math.max,
};

/**
 * The area under the curve, for labels of 0 and 1 and predictions that are probabilities. It is exact by default, and
 * NaN when the examples lack a class that the curve needs.
 *
 * @example
 * const evalMetrics = { auc: metrics.auc(labels, tf.sigmoid(logits)) };
 */
export function auc(labels: tf.Tensor, predictions: tf.Tensor, options: AucOptions = {}): Metric {
  checkOptions('metrics.auc', options, {
    weights: isTensor,
    numThresholds: isTwoOrMore,
    curve: is.oneOf('ROC', 'PR'),
    summationMethod: is.oneOf(...Object.keys(HEIGHT_BETWEEN)),
  });
  const flatten = (tensor: tf.Tensor): tf.Tensor => tf.reshape(asFloat(tensor), [-1]);
  const isNegative = tf.equal(flatten(pairUp('metrics.auc', labels, predictions)[0]), 0);
  const weights = flatten(weightsFor('metrics.auc', predictions.shape, options.weights));
  const examples = {
    scores: flatten(predictions),
    positives: tf.where(isNegative, 0, weights),
    negatives: tf.where(isNegative, weights, 0),
  };
  const { numThresholds } = options;
  return numThresholds === undefined ? exactAuc(examples, options) : thresholdedAuc(examples, numThresholds, options);
}

function exactAuc(examples: Examples, options: AucOptions): Metric<LevelList> {
  const { curve = 'ROC', summationMethod = 'careful_interpolation' } = options;
  return {
    sums: { ...examples, droppedBits: tf.scalar(0) },
    direction: 'increase',
    compact: mergeLevels,
    result({ scores, positives, negatives }) {
      if (scores.some(Number.isNaN)) return Number.NaN;
      if (scores.some((score) => score < 0 || score > 1)) refuseLogits();
      let above: Point = { truePositives: 0, falsePositives: 0 };
      const points = [above];
      for (let level = scores.length - 1; level >= 0; level--) {
        above = {
          truePositives: above.truePositives + positives[level]!,
          falsePositives: above.falsePositives + negatives[level]!,
        };
        points.push(above);
      }
      if (above.truePositives === 0 || (curve === 'ROC' && above.falsePositives === 0)) return Number.NaN;
      return areaUnder(points.reverse(), { curve, summationMethod }, Number.MIN_VALUE);
    },
  };
}

function thresholdedAuc(
  { scores, positives, negatives }: Examples,
  numThresholds: number,
  options: AucOptions,
): Metric<keyof Point | 'excess'> {
  const thresholds = Array.from({ length: numThresholds }, (_, index) => index / (numThresholds - 1))
    .with(0, -THRESHOLD_MARGIN)
    .with(-1, 1 + THRESHOLD_MARGIN);
  const isAbove = asFloat(tf.greater(tf.expandDims(scores, 1), thresholds));
  const weightAbove = (weights: tf.Tensor): tf.Tensor => tf.matMul(tf.expandDims(weights, 0), isAbove);
  return {
    sums: {
      truePositives: weightAbove(positives),
      falsePositives: weightAbove(negatives),
      // How far the scores lie outside [0, 1]. A step cannot throw, so `result` does.
      excess: weightedSum(tf.abs(tf.sub(scores, tf.clipByValue(scores, 0, 1))), tf.abs(tf.add(positives, negatives))),
    },
    direction: 'increase',
    result({ truePositives, falsePositives, excess }) {
      if (Number.isNaN(excess[0])) return Number.NaN;
      if (excess[0] !== 0) refuseLogits();
      const points = Array.from(truePositives, (weight, index) => ({
        truePositives: weight,
        falsePositives: falsePositives[index]!,
      }));
      return areaUnder(points, options, EPSILON);
    },
  };
}

function refuseLogits(): never {
  throw new InvalidArgumentError('metrics.auc got predictions outside 0 to 1. For logits, pass tf.sigmoid(logits).');
}

/** `points` are in order of rising threshold, so the first counts every example. `epsilon` guards against 0 / 0. */
function areaUnder(points: readonly Point[], options: AucOptions, epsilon: number): number {
  const { curve = 'ROC', summationMethod = 'trapezoidal' } = options;
  const { truePositives: positives, falsePositives: negatives } = points[0]!;
  const recall = ({ truePositives }: Point): number => (truePositives + epsilon) / (positives + epsilon);
  const fallOut = ({ falsePositives }: Point): number => falsePositives / (negatives + epsilon);
  const precision = (point: Point): number => (point.truePositives + epsilon) / (predicted(point) + epsilon);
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
