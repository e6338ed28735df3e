// Gradients of matrix products.
import * as tf from '@tensorflow/tfjs';
import { sizeOf } from '../../runtime/value.js';
import { type Backward, type GradientRules, type InputGradients, sumTo } from './rule.js';

/** Serves the fused kernel too, which TF.js gives no activation while there is a tape. */
function matMul({ dy, inputs: { a, b, bias }, attrs }: Backward<tf.BatchMatMulAttrs>): InputGradients {
  const { transposeA, transposeB } = attrs;
  // A stack times one matrix is one tall product. Its gradient then needs no sum over the stack.
  const stacked = (x: tf.Tensor): number => sizeOf(x.shape.slice(0, -2));
  const isOneProduct = stacked(b) === 1 && (!transposeA || stacked(a) === 1);
  const matrix = (x: tf.Tensor): tf.Tensor =>
    isOneProduct ? tf.reshape(x, [sizeOf(x.shape.slice(0, -1)), x.shape.at(-1)!]) : x;
  const [left, right, upstream] = [matrix(a), matrix(b), matrix(dy)];
  const ofLeft = (): tf.Tensor =>
    transposeA ? tf.matMul(right, upstream, transposeB, true) : tf.matMul(upstream, right, false, !transposeB);
  const ofRight = (): tf.Tensor =>
    transposeB ? tf.matMul(upstream, left, true, transposeA) : tf.matMul(left, upstream, !transposeA, false);
  const toShape = isOneProduct ? tf.reshape : sumTo;
  return {
    a: () => toShape(ofLeft(), a.shape),
    b: () => toShape(ofRight(), b.shape),
    bias: () => sumTo(bias!.rank === 1 ? upstream : dy, bias!.shape),
  };
}

/** An operand's gradient is another `einsum`, with that operand and the result changing places. */
function einsum({ dy, inputs, attrs }: Backward<tf.EinsumAttrs>): InputGradients {
  const [sources = '', result = ''] = attrs.equation.replace(/\s/g, '').split('->');
  const terms = sources.split(',');
  const operands = Object.values(inputs);
  const gradientOf = (index: number): tf.Tensor => {
    const [letters, { shape }] = [[...terms[index]!], operands[index]!];
    const others = [result, ...terms.toSpliced(index, 1)].join(',');
    // Along an axis that only this operand has, the gradient is the same everywhere.
    const shared = letters.filter((letter) => others.includes(letter));
    const gradient = tf.einsum(`${others}->${shared.join('')}`, dy, ...operands.toSpliced(index, 1));
    const thin = shape.map((length, axis) => (shared.includes(letters[axis]!) ? length : 1));
    return tf.broadcastTo(tf.reshape(gradient, thin), shape);
  };
  return Object.fromEntries(operands.map((_, index) => [index, () => gradientOf(index)]));
}

export const PRODUCTS: GradientRules = { BatchMatMul: matMul, _FusedMatMul: matMul, Einsum: einsum };
