// Lines up labels, predictions and weights, so that no metric silently broadcasts [n] against [n, 1].

import * as tf from '@tensorflow/tfjs';
import { InvalidArgumentError } from '../runtime/errors.js';
import { checkArgument, is, type Rule, rule } from '../runtime/options.js';
import { formatShape, sameShape } from '../runtime/value.js';
import { isTensor } from '../trace/handles.js';

/** The options that all metrics share. */
export interface MetricOptions {
  /** One weight for each example, or for each element. A weight of 0 excludes it. */
  readonly weights?: tf.Tensor | undefined;
}

export const isTwoOrMore: Rule = rule(
  'a whole number, 2 or more',
  (value) => is.positiveInteger.accepts(value) && value !== 1,
);

/** Reshapes labels and predictions to the same shape. They may differ only by axes of length 1. */
export function pairUp(caller: string, labels: tf.Tensor, predictions: tf.Tensor): [tf.Tensor, tf.Tensor] {
  checkArgument(`${caller}: the labels`, labels, isTensor);
  checkArgument(`${caller}: the predictions`, predictions, isTensor);
  const squeezed = ({ shape }: tf.Tensor): number[] => shape.filter((length) => length !== 1);
  if (!sameShape(squeezed(labels), squeezed(predictions))) {
    throw new InvalidArgumentError(
      `${caller} needs one prediction for each label, but the labels are ${formatShape(labels.shape)} and the ` +
        `predictions ${formatShape(predictions.shape)}. For scores by class, pass predictions.argMax(-1).`,
    );
  }
  return [tf.reshape(labels, predictions.shape), predictions];
}

let defaultWeights: tf.Tensor | undefined;

/** Multiplies the weights of each metric that `make` creates by `weights`. This is how `fit` applies a mask. */
export function withDefaultWeights<Result>(weights: tf.Tensor, make: () => Result): Result {
  defaultWeights = weights;
  try {
    return make();
  } finally {
    defaultWeights = undefined;
  }
}

/** A weight for each element of a tensor of `shape`. Fewer axes are taken as the leading ones. */
export function weightsFor(caller: string, shape: number[], weights: tf.Tensor | undefined): tf.Tensor {
  const own = weights ? alignWeights(caller, shape, weights) : tf.ones(shape);
  const isMasked = defaultWeights && sameShape(shape.slice(0, defaultWeights.rank), defaultWeights.shape);
  return isMasked ? tf.mul(own, alignWeights(caller, shape, defaultWeights!)) : own;
}

function alignWeights(caller: string, shape: number[], weights: tf.Tensor): tf.Tensor {
  const aligned = shape.map((_, axis) => weights.shape[axis] ?? 1);
  const fits = aligned.every((length, axis) => length === 1 || length === shape[axis]);
  if (!fits || weights.shape.slice(shape.length).some((length) => length !== 1)) {
    throw new InvalidArgumentError(
      `${caller}: weights of shape ${formatShape(weights.shape)} do not fit values of shape ${formatShape(shape)}.`,
    );
  }
  return tf.broadcastTo(tf.reshape(asFloat(weights), aligned), shape);
}

/** The weighted sum. A value whose weight is 0 is left out, even if it is NaN. */
export function weightedSum(values: tf.Tensor, weights: tf.Tensor): tf.Tensor {
  return tf.sum(tf.where(tf.equal(weights, 0), weights, tf.mul(asFloat(values), weights)));
}

export const asFloat = (tensor: tf.Tensor): tf.Tensor => tf.cast(tensor, 'float32');
