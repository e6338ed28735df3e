// Distributions built from the graph's one random primitive, so that every engine draws the same numbers.
import * as tf from '@tensorflow/tfjs';
import { formatShape, type Shape } from '../runtime/value.js';
import { activeRecording } from './active.js';
import type { KernelAttrs } from './internals.js';

/** In [0, 1). Outside a trace the numbers are real, and come from `Math.random`, which an initializer has seeded. */
export function unitUniform(shape: Shape): tf.Tensor {
  return activeRecording()?.uniform(shape) ?? tf.randomUniform([...shape]);
}

/** Keeps the way in which hookstep draws the numbers out of a model's description. */
function describedAs(op: string, tensor: tf.Tensor, ...operands: tf.Tensor[]): tf.Tensor {
  return activeRecording()?.summarize(tensor, { op: `${op}${formatShape(tensor.shape)}`, operands }) ?? tensor;
}

/** The Box-Muller transform. */
export function unitNormal(shape: Shape): tf.Tensor {
  const radius = tf.sub(1, unitUniform(shape)).log().mul(-2).sqrt();
  const angle = unitUniform(shape).mul(2 * Math.PI);
  return describedAs('RandomNormal', radius.mul(angle.cos()));
}

/** erf(2 / √2): the share of a normal distribution that is within two standard deviations. */
const WITHIN_TWO = 0.9544997361;

/** The central polynomial of Giles, "Approximating the erfinv function" (2010), highest power first. */
const INVERSE_ERF = [
  2.81022636e-8, 3.43273939e-7, -3.5233877e-6, -4.39150654e-6, 0.00021858087, -0.00125372503, -0.00417768164,
  0.246640727, 1.50140941,
];

/** Within two standard deviations. It inverts the distribution function, since a step cannot draw again. */
export function unitTruncatedNormal(shape: Shape): tf.Tensor {
  const x = unitUniform(shape)
    .mul(2 * WITHIN_TWO)
    .sub(WITHIN_TWO);
  const w = tf.sub(1, x.square()).log().neg().sub(2.5);
  const polynomial = INVERSE_ERF.reduce<tf.Tensor>((sum, coefficient) => sum.mul(w).add(coefficient), tf.scalar(0));
  return describedAs('TruncatedNormal', polynomial.mul(x).mul(Math.SQRT2).clipByValue(-2, 2));
}

/** TF.js's Multinomial kernel has its seed in an attribute. This is the Gumbel-max trick instead. */
export function multinomial(scores: tf.Tensor, { numSamples, normalized }: KernelAttrs): tf.Tensor {
  const [rows, classes] = scores.shape as [number, number];
  const noise = unitUniform([rows, numSamples as number, classes]);
  const logits = normalized ? scores.log() : scores;
  return describedAs('Multinomial', logits.expandDims(1).sub(noise.log().neg().log()).argMax(2), logits);
}
