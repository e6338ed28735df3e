// Matrix products, alone or in stacks.
import * as tf from '@tensorflow/tfjs';
import type { Node } from '../../graph/graph.js';
import type { OpAttrs } from '../../graph/ops.js';
import { sizeOf } from '../../runtime/value.js';
import { biasAndActivate, type FusedAttrs } from './activations.js';
import { range } from './axes.js';
import type { Emitter } from './emitter.js';
import { type Lowerings, promoted } from './lowering.js';

/** The product, in as few matrices as will do, and the shape that TF.js gives it. */
function multiply(emit: Emitter, a: Node, b: Node, { transposeA = false, transposeB = false }: OpAttrs['matMul']) {
  const stack = tf.backend_util.assertAndGetBroadcastShape(a.shape.slice(0, -2), b.shape.slice(0, -2));
  const shape = [...stack, a.shape.at(transposeA ? -1 : -2)!, b.shape.at(transposeB ? -2 : -1)!];
  // A stack times one matrix is one tall matrix times it, which spares copies of the one.
  const isOneProduct = sizeOf(stack) === 1 || (sizeOf(b.shape.slice(0, -2)) === 1 && !transposeA);
  const matrices = [a, b].map((operand) => {
    const x = emit.cast(operand, 'float32');
    if (isOneProduct) return emit.reshape(x, [sizeOf(x.shape.slice(0, -1)), x.shape.at(-1)!]);
    const matrix = x.shape.slice(-2);
    return emit.reshape(emit.broadcast(x, [...stack, ...matrix]), [sizeOf(stack), ...matrix]);
  });
  return { product: emit.cast(emit.graph.add('matMul', matrices, { transposeA, transposeB }), a.dtype), shape };
}

/** An operand of `einsum`, with a number for the letter of each of its axes. */
interface Term {
  readonly node: Node;
  readonly labels: readonly number[];
}

function keepOnly(emit: Emitter, { node, labels }: Term, wanted: readonly number[]): Term {
  const axes = range(labels.length).filter((axis) => !wanted.includes(labels[axis]!));
  return { node: emit.reduce('sum', node, axes), labels: labels.filter((label) => wanted.includes(label)) };
}

/** Orders the term's axes as the groups are, and merges each group into one axis. */
function arrange(emit: Emitter, { node, labels }: Term, groups: readonly (readonly number[])[]): Node {
  const axisGroups = groups.map((group) => group.map((label) => labels.indexOf(label)));
  const shape = axisGroups.map((axes) => sizeOf(axes.map((axis) => node.shape[axis]!)));
  return emit.reshape(emit.transpose(node, axisGroups.flat()), shape);
}

/** Two terms as one stacked matrix product. */
function contract(emit: Emitter, first: Term, second: Term, wanted: readonly number[]): Term {
  const a = keepOnly(emit, first, [...wanted, ...second.labels]);
  const b = keepOnly(emit, second, [...wanted, ...first.labels]);
  const shared = a.labels.filter((label) => b.labels.includes(label));
  const stack = shared.filter((label) => wanted.includes(label));
  const summed = shared.filter((label) => !wanted.includes(label));
  const [rows, columns] = [a, b].map(({ labels }) => labels.filter((label) => !shared.includes(label)));
  const [left, right] = [arrange(emit, a, [stack, rows!, summed]), arrange(emit, b, [stack, summed, columns!])];
  const { product } = multiply(emit, left, right, { transposeA: false, transposeB: false });
  const labels = [...stack, ...rows!, ...columns!];
  const shape = labels.map((label) => a.node.shape[a.labels.indexOf(label)] ?? b.node.shape[b.labels.indexOf(label)]!);
  return { node: emit.reshape(product, shape), labels };
}

export const PRODUCTS: Lowerings = {
  BatchMatMul: (emit, { a, b }, attrs: tf.BatchMatMulAttrs) => {
    const { product, shape } = multiply(emit, a, b, attrs);
    return emit.reshape(product, shape);
  },
  _FusedMatMul: (emit, operands, attrs: tf.BatchMatMulAttrs & FusedAttrs) => {
    const { product, shape } = multiply(emit, operands.a, operands.b, attrs);
    // TF.js stacks even a lone matrix for this kernel. Unstacked, it gives the nodes that the unfused form does.
    const result = emit.reshape(product, shape[0] === 1 ? shape.slice(1) : shape);
    return emit.reshape(biasAndActivate(emit, result, operands, attrs), shape);
  },
  Einsum: (emit, operands, { equation }: tf.EinsumAttrs) => {
    const nodes = promoted(emit, ...Object.values(operands));
    // Letters are numbered in the order of the result, and those that are summed come last.
    const { allDims, summedDims, idDims } = tf.backend_util.decodeEinsumEquation(equation, nodes.length);
    tf.backend_util.checkEinsumDimSizes(allDims.length, idDims, nodes as unknown as tf.Tensor[]);
    const wanted = range(allDims.length - summedDims.length);
    const [first, second] = nodes.map((node, index) => ({ node, labels: idDims[index]! }));
    const result = second ? contract(emit, first!, second, wanted) : keepOnly(emit, first!, wanted);
    const ownAxes = wanted.map((label) => [label]);
    return arrange(emit, result, ownAxes);
  },
};
