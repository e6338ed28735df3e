// How a gradient is written here. Rules use only TF.js's own kernels, so they hold on a real backend as well as in a trace.
import * as tf from '@tensorflow/tfjs';
import type { Shape } from '../../runtime/value.js';

type InputName =
  'x' | 'a' | 'b' | 'dy' | 'filter' | 'value' | 'mean' | 'variance' | 'indices' | 'params' | 'updates' | 'images';

/** A kernel's inputs by TF.js's names. Each kernel has only its own. */
export type Inputs = Readonly<Record<InputName, tf.Tensor>> &
  Readonly<Partial<Record<'bias' | 'scale' | 'offset', tf.Tensor>>>;

/** One run of a kernel, seen from the backward pass. */
export interface Backward<Attrs> {
  /** The gradient of the first result, and of them all. */
  readonly dy: tf.Tensor;
  readonly dys: tf.Tensor[];
  readonly inputs: Inputs;
  readonly outputs: tf.Tensor[];
  readonly attrs: Attrs;
  /** The TF.js ops that the kernel ran inside, outermost first, such as `norm__op`. */
  readonly scopes: readonly string[];
}

/** The gradient of each input, on demand. */
export type InputGradients = Record<string, () => tf.Tensor>;

export type GradientRules = Readonly<Record<string, (backward: Backward<never>) => InputGradients>>;

/** Sums over the axes along which an operand of this shape was broadcast. */
export function sumTo(gradient: tf.Tensor, shape: Shape): tf.Tensor {
  const axes = tf.backend_util.getReductionAxes([...shape], gradient.shape);
  return tf.reshape(axes.length > 0 ? tf.sum(gradient, axes) : gradient, [...shape]);
}

/** For a kernel that has no public op. */
export function runKernel(kernel: string, inputs: tf.NamedTensorMap, attrs: object): tf.Tensor {
  return tf.engine().runKernel(kernel, inputs, attrs as tf.NamedAttrMap) as tf.Tensor;
}
