// The metrics of a ranking: how high each row's target items come among that row's scores.

import * as tf from '@tensorflow/tfjs';
import { InvalidArgumentError } from '../runtime/errors.js';
import { checkArgument, checkOptions, is } from '../runtime/options.js';
import { formatShape } from '../runtime/value.js';
import { isTensor } from '../trace/handles.js';
import { asFloat, type MetricOptions, weightedSum, weightsFor } from './examples.js';
import type { Metric } from './metric.js';

/** The options of {@link recallAtK}. */
export interface RankingOptions extends MetricOptions {
  /** How many of the highest scores count. */
  readonly k: number;
}

/** The options of {@link ndcgAtK}. */
export interface NdcgOptions extends RankingOptions {
  /** What each target is worth, in the shape of the labels. The default is 1 for all. */
  readonly gains?: tf.Tensor | undefined;
}

/** Each tensor is `[rows, targets]`. */
interface Targets {
  /** False for padding, and for an item that the row has listed already. */
  readonly isTarget: tf.Tensor;
  /** From 0 for the highest score. It is infinite for padding, an unknown item, and a score that is NaN. */
  readonly ranks: tf.Tensor;
  /** Counts the entries that show the labels to be multi-hot rows, not lists of items. */
  readonly multiHot: tf.Tensor;
}

const RULES = { weights: isTensor, k: is.required(is.positiveInteger) };

/** The rank of one item in each row. Among equal scores the lower index comes first, as in `tf.topk`. */
function rankOf(items: tf.Tensor, scores: tf.Tensor): tf.Tensor {
  const indices = tf.range(0, scores.shape[1]!);
  const isItem = tf.equal(indices, items);
  const own = tf.sum(tf.where(isItem, scores, 0), 1, true);
  const isTied = tf.equal(scores, own);
  const isAhead = tf.logicalOr(tf.greater(scores, own), tf.logicalAnd(isTied, tf.less(indices, items)));
  const isScored = tf.any(tf.logicalAnd(isItem, isTied), 1, true);
  return tf.where(isScored, tf.sum(asFloat(isAhead), 1, true), Number.POSITIVE_INFINITY);
}

/** Ranks several items in each row, one at a time, so that no tensor is larger than the scores. */
function ranksOf(items: tf.Tensor, scores: tf.Tensor): tf.Tensor {
  const ranks = tf.split(items, items.shape[1]!, 1).map((column) => rankOf(column, scores));
  return tf.concat(ranks, 1);
}

function findTargets(caller: string, labels: tf.Tensor, scores: tf.Tensor): Targets {
  checkArgument(`${caller}: the labels`, labels, isTensor);
  checkArgument(`${caller}: the scores`, scores, isTensor);
  const [rows, itemCount] = scores.shape;
  if (scores.rank !== 2 || labels.size === 0 || (labels.shape[0] ?? 1) !== rows) {
    throw new InvalidArgumentError(
      `${caller} needs scores of shape [rows, items] and labels of shape [rows] or [rows, targets], ` +
        `but got the scores ${formatShape(scores.shape)} and the labels ${formatShape(labels.shape)}.`,
    );
  }
  const items = tf.reshape(asFloat(labels), [rows!, -1]);
  const columns = tf.range(0, items.shape[1]!);
  const isSame = tf.equal(tf.expandDims(items, 2), tf.expandDims(items, 1));
  const isListed = tf.greaterEqual(items, 0);
  const isEarlier = tf.less(columns, tf.expandDims(columns, 1));
  const isRepeat = tf.logicalAnd(isListed, tf.any(tf.logicalAnd(isSame, isEarlier), 2));
  const isTarget = tf.logicalAnd(isListed, tf.logicalNot(isRepeat));
  return {
    isTarget,
    ranks: tf.where(isTarget, ranksOf(items, asFloat(scores)), Number.POSITIVE_INFINITY),
    multiHot: items.shape[1] === itemCount ? tf.sum(asFloat(isRepeat)) : tf.scalar(0),
  };
}

/** A weighted mean that is NaN when there are no targets, as TensorFlow's `recall_at_k` is. */
function rankingMean(
  caller: string,
  { multiHot }: Targets,
  values: tf.Tensor,
  weights: tf.Tensor,
): Metric<'total' | 'weight' | 'multiHot'> {
  return {
    sums: { total: weightedSum(values, weights), weight: tf.sum(weights), multiHot },
    direction: 'increase',
    result(totals) {
      if (totals.multiHot[0] === 0) return totals.total[0]! / totals.weight[0]!;
      throw new InvalidArgumentError(
        `${caller} got labels that look like one-hot or multi-hot rows. Give the indices of each row's targets ` +
          'instead, padded with -1. For one-hot rows, pass labels.argMax(-1).',
      );
    },
  };
}

/**
 * The share of all targets that are among the `k` highest scores of their row. `scores` is `[rows, items]`. `labels`
 * holds the index of each row's target, or is `[rows, targets]` and padded with -1.
 *
 * @example
 * const evalMetrics = { recall: metrics.recallAtK(heldOutItems, scores, { k: 10 }) };
 */
export function recallAtK(labels: tf.Tensor, scores: tf.Tensor, options: RankingOptions): Metric {
  const caller = 'metrics.recallAtK';
  checkOptions(caller, options, RULES);
  const targets = findTargets(caller, labels, scores);
  const weights = tf.mul(weightsFor(caller, targets.ranks.shape, options.weights), asFloat(targets.isTarget));
  return rankingMean(caller, targets, tf.less(targets.ranks, options.k), weights);
}

/**
 * Normalized discounted cumulative gain over the `k` highest scores (Järvelin and Kekäläinen, 2002), averaged over the
 * rows that have a target. It takes labels and scores as {@link recallAtK} does.
 *
 * @example
 * const evalMetrics = { ndcg: metrics.ndcgAtK(heldOutItems, scores, { k: 10 }) };
 */
export function ndcgAtK(labels: tf.Tensor, scores: tf.Tensor, options: NdcgOptions): Metric {
  const caller = 'metrics.ndcgAtK';
  checkOptions(caller, options, { ...RULES, gains: isTensor });
  const targets = findTargets(caller, labels, scores);
  const { shape } = targets.ranks;
  const gains = tf.where(targets.isTarget, weightsFor(caller, shape, options.gains), 0);
  const gainAt = (ranks: tf.Tensor): tf.Tensor =>
    tf.sum(tf.where(tf.less(ranks, options.k), tf.div(gains, tf.log(tf.add(ranks, 2))), 0), 1);
  const ideal = gainAt(ranksOf(tf.broadcastTo(tf.range(0, shape[1]!), shape), gains));
  const weights = tf.mul(weightsFor(caller, ideal.shape, options.weights), asFloat(tf.greater(ideal, 0)));
  return rankingMean(caller, targets, tf.div(gainAt(targets.ranks), ideal), weights);
}
