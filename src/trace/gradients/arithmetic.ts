// Gradients of elementwise kernels and reductions.
import * as tf from '@tensorflow/tfjs';
import { sizeOf } from '../../runtime/value.js';
import { collapsed, parseAxes, parseAxis } from '../lowerings/axes.js';
import { type Backward, type GradientRules, type InputGradients, sumTo } from './rule.js';

/** Restores, with length 1, the axes that a reduction removed from `x`. */
function unreduced(reduced: tf.Tensor, x: tf.Tensor, axes: number[]): tf.Tensor {
  return tf.reshape(reduced, collapsed(x.shape, axes));
}

/** A tie goes to the first operand, as in TF.js. */
const choice =
  (prefersFirst: typeof tf.less, prefersSecond: typeof tf.less) =>
  ({ dy, inputs: { a, b } }: Backward<unknown>): InputGradients => ({
    a: () => sumTo(tf.mul(dy, tf.cast(prefersFirst(a, b), 'float32')), a.shape),
    b: () => sumTo(tf.mul(dy, tf.cast(prefersSecond(a, b), 'float32')), b.shape),
  });

/** Elements that tie for a maximum or a minimum share its gradient. */
function extremum({ dy, inputs: { x }, outputs: [y] }: Backward<unknown>, axis: number | number[]): InputGradients {
  return {
    x: () => {
      const axes = parseAxes(axis, x.shape);
      const isChosen = tf.cast(tf.equal(x, unreduced(y!, x, axes)), 'float32');
      // Nothing equals a NaN, so the count may be 0.
      return tf.mul(isChosen, tf.div(unreduced(dy, x, axes), tf.maximum(tf.sum(isChosen, axes, true), 1)));
    },
  };
}

/** Never divides by `x`, so zeros are safe. */
function cumulativeProduct({ dy, inputs: { x }, attrs }: Backward<tf.CumprodAttrs>): tf.Tensor {
  const axis = parseAxis(attrs.axis, x.shape);
  const length = x.shape[axis]!;
  const along = (onAxis: number, elsewhere: number): number[] =>
    x.shape.map((_, each) => (each === axis ? onAxis : elsewhere));
  /** At each position, the value that is `by` positions further on in the order of the product, or 0 past the end. */
  const ahead = (values: tf.Tensor, by: number): tf.Tensor => {
    const kept = tf.slice(values, along(attrs.reverse ? 0 : by, 0), along(length - by, -1));
    const padding = along(by, 0).map((count): [number, number] => (attrs.reverse ? [count, 0] : [0, count]));
    return tf.pad(kept, padding);
  };
  // Solves later[i] = dy[i] + x[i + 1] * later[i + 1], doubling its reach on each pass.
  let later = attrs.exclusive ? ahead(dy, 1) : dy;
  let factors = ahead(x, 1);
  for (let reach = 1; reach < length; reach *= 2) {
    later = tf.add(later, tf.mul(factors, ahead(later, reach)));
    factors = tf.mul(factors, ahead(factors, reach));
  }
  return tf.mul(tf.cumprod(x, axis, true, attrs.reverse), later);
}

export const ARITHMETIC: GradientRules = {
  Maximum: choice(tf.greaterEqual, tf.less),
  Minimum: choice(tf.lessEqual, tf.greater),
  SquaredDifference: ({ dy, inputs: { a, b } }) => ({
    a: () => sumTo(tf.mul(dy, tf.mul(2, tf.sub(a, b))), a.shape),
    b: () => sumTo(tf.mul(dy, tf.mul(2, tf.sub(b, a))), b.shape),
  }),
  Atan2: ({ dy, inputs: { a, b } }) => {
    // At the origin the gradient is 0, as in PyTorch. TF.js gives NaN there.
    const squaredRadius = tf.add(tf.square(a), tf.square(b));
    const factor = tf.where(tf.equal(squaredRadius, 0), 0, tf.div(dy, squaredRadius));
    return { a: () => sumTo(tf.mul(factor, b), a.shape), b: () => sumTo(tf.neg(tf.mul(factor, a)), b.shape) };
  },
  // Computed from the result, so that a step need not keep the input.
  Relu: ({ dy, outputs: [y] }) => ({ x: () => tf.mul(dy, tf.step(y!)) }),
  Rsqrt: ({ dy, outputs: [y] }) => ({ x: () => tf.mul(tf.mul(dy, -0.5), tf.mul(tf.square(y!), y!)) }),
  Sqrt: ({ dy, outputs: [y], scopes }) => ({
    x: () => {
      // A norm of 0 has the gradient 0, where the chain rule would multiply 0 by infinity.
      const root = scopes.includes('norm__op') ? tf.where(tf.equal(y!, 0), 1, y!) : y!;
      return tf.div(dy, tf.mul(root, 2));
    },
  }),
  FusedBatchNorm: ({ dy, inputs: { x, mean, variance, scale, offset }, attrs }: Backward<tf.FusedBatchNormAttrs>) => {
    const inverseDeviation = tf.rsqrt(tf.add(variance, attrs.varianceEpsilon));
    const gain = scale ? tf.mul(inverseDeviation, scale) : inverseDeviation;
    // Every parameter's gradient comes from two sums over the batch.
    const parameters = tf.backend_util.assertAndGetBroadcastShape(gain.shape, mean.shape);
    const total = sumTo(dy, parameters);
    const moment = sumTo(tf.mul(dy, tf.sub(x, mean)), parameters);
    return {
      x: () => tf.mul(dy, gain),
      mean: () => sumTo(tf.neg(tf.mul(total, gain)), mean.shape),
      variance: () => sumTo(tf.mul(tf.mul(moment, gain), tf.mul(tf.square(inverseDeviation), -0.5)), variance.shape),
      scale: () => sumTo(tf.mul(moment, inverseDeviation), scale!.shape),
      offset: () => sumTo(dy, offset!.shape),
    };
  },

  Sum: ({ dy, inputs: { x }, attrs }: Backward<tf.SumAttrs>) => ({
    x: () => tf.broadcastTo(unreduced(dy, x, parseAxes(attrs.axis, x.shape)), x.shape),
  }),
  Mean: ({ dy, inputs: { x }, attrs }: Backward<tf.MeanAttrs>) => ({
    x: () => {
      const axes = parseAxes(attrs.axis, x.shape);
      return tf.broadcastTo(tf.div(unreduced(dy, x, axes), sizeOf(axes.map((axis) => x.shape[axis]!))), x.shape);
    },
  }),
  Max: (backward: Backward<tf.MaxAttrs>) => extremum(backward, backward.attrs.reductionIndices),
  Min: (backward: Backward<tf.MinAttrs>) => extremum(backward, backward.attrs.axis),
  Prod: ({ dy, inputs: { x }, attrs }: Backward<tf.ProdAttrs>) =>
    tf.getGradient('Prod').gradFunc(dy, [x], { axis: parseAxes(attrs.axis, x.shape) }),
  Cumsum: ({ dy, attrs }: Backward<tf.CumsumAttrs>) => ({
    x: () => tf.cumsum(dy, parseAxis(attrs.axis, dy.shape), attrs.exclusive, !attrs.reverse),
  }),
  Cumprod: (backward: Backward<tf.CumprodAttrs>) => ({ x: () => cumulativeProduct(backward) }),
};

/** The gradient of `tf.losses.softmaxCrossEntropy`, from what that op saves. Labels need not sum to 1. */
export function softmaxCrossEntropy(dy: tf.Tensor, [labels, logProbabilities]: tf.Tensor[]): InputGradients {
  const weight = tf.expandDims(dy, -1);
  return {
    0: () => tf.neg(tf.mul(weight, logProbabilities!)),
    1: () => tf.mul(weight, tf.sub(tf.mul(tf.exp(logProbabilities!), tf.sum(labels!, -1, true)), labels!)),
  };
}
