// Every primitive in TF.js ops. The other engines are tested against this definition, so it favours clarity over speed.
// Where a TF.js op differs from `graph/ops.ts`, as with NaN, the primitive is built from simpler ops.
import * as tf from '@tensorflow/tfjs';
import type { NodeOf } from '../../graph/graph.js';
import type { OpName } from '../../graph/ops.js';
import { uniformAt } from '../../graph/random.js';
import { ARRAY_OF, type DType, type Feed, sizeOf, Value } from '../../runtime/value.js';
import { runHostCall } from '../../trace/host-call.js';
import { Patches } from './patches.js';
import { gatherRows, scatterRows } from './rows.js';

/** The ops whose values the engine holds already. */
type SourceOp = 'input' | 'variable';

/** Returns the node's elements in any shape. */
type Operation<Op extends OpName> = (node: NodeOf<Op>, ...operands: tf.Tensor[]) => tf.Tensor;

export function toTensor({ data, shape, dtype }: Feed): tf.Tensor {
  return tf.tensor(data, [...shape], dtype);
}

/** Copies the data, because TF.js may return its own storage, in a wider or narrower array than the dtype implies. */
export function toValue(tensor: tf.Tensor): Value {
  const dtype = tensor.dtype as DType;
  return new Value(tensor.shape, dtype, new ARRAY_OF[dtype](tensor.dataSync()));
}

const idsOf = (ids: tf.Tensor): Int32Array => toValue(ids).data as Int32Array;

const plain =
  (op: (...operands: tf.Tensor[]) => tf.Tensor) =>
  (_: unknown, ...operands: tf.Tensor[]): tf.Tensor =>
    op(...operands);

const REDUCTIONS = { sum: tf.sum, prod: tf.prod, max: tf.max, min: tf.min };

/** Ignores NaNs. */
function firstLargest(x: tf.Tensor, axis: number): tf.Tensor {
  const numbers = x.dtype === 'float32' ? tf.where(tf.isNaN(x), Number.NEGATIVE_INFINITY, x) : x;
  return tf.argMax(tf.cast(tf.equal(x, tf.max(numbers, axis, true)), 'int32'), axis);
}

/** Reshapes a tensor to a matrix that keeps its last axis. For `dy`, that is one row for each window. */
const byWindow = (dy: tf.Tensor): tf.Tensor => tf.reshape(dy, [-1, dy.shape[3]!]);

/** A depthwise convolution's tensors, each on the axes `[windows, taps, channels, multiplier]`. */
const depthwise = {
  x: (patches: Patches, x: tf.Tensor) => tf.expandDims(patches.take(x), 3),
  filter: ({ taps, channels }: Patches, filter: tf.Tensor) => tf.reshape(filter, [1, taps, channels, -1]),
  dy: ({ windows, channels }: Patches, dy: tf.Tensor) => tf.reshape(dy, [windows, 1, channels, -1]),
};

export const OPERATIONS: { readonly [Op in Exclude<OpName, SourceOp>]: Operation<Op> } = {
  constant: ({ attrs }) => toTensor(attrs),
  random: ({ attrs: { site, shape } }, key) => {
    const words = idsOf(key);
    return tf.tensor1d(Float32Array.from({ length: sizeOf(shape) }, (_, index) => uniformAt(words, site, index)));
  },

  neg: plain(tf.neg),
  // TF.js takes an integer's absolute value in float32.
  abs: (_, x) => (x.dtype === 'int32' ? tf.maximum(x, tf.neg(x)) : tf.abs(x)),
  sign: (_, x) => tf.where(tf.equal(x, x), tf.sign(x), x),
  floor: plain(tf.floor),
  ceil: plain(tf.ceil),
  round: plain(tf.round),
  sqrt: plain(tf.sqrt),
  exp: plain(tf.exp),
  expm1: plain(tf.expm1),
  log: plain(tf.log),
  log1p: plain(tf.log1p),
  tanh: plain(tf.tanh),
  sigmoid: plain(tf.sigmoid),
  erf: plain(tf.erf),
  sin: plain(tf.sin),
  cos: plain(tf.cos),

  add: plain(tf.add),
  sub: plain(tf.sub),
  mul: plain(tf.mul),
  div: plain(tf.div),
  mod: plain(tf.mod),
  pow: plain(tf.pow),
  max: plain(tf.maximum),
  min: plain(tf.minimum),
  equal: plain(tf.equal),
  less: plain(tf.less),
  lessEqual: plain(tf.lessEqual),

  // TF.js widens a dtype by relabelling it, which would leave a large integer unrounded.
  cast: ({ dtype }, x) => (dtype === 'float32' ? tf.mul(tf.cast(x, dtype), 1) : tf.cast(x, dtype)),
  not: plain(tf.logicalNot),
  and: plain(tf.logicalAnd),
  or: plain(tf.logicalOr),
  select: plain(tf.where),

  reduce: ({ attrs: { kind, axes } }, x) => (axes.length === 0 ? x : REDUCTIONS[kind](x, [...axes])),
  argMax: ({ attrs }, x) => firstLargest(x, attrs.axis),

  reshape: (_, x) => x,
  transpose: ({ attrs }, x) => tf.transpose(x, [...attrs.permutation]),
  broadcast: ({ shape }, x) => tf.broadcastTo(x, [...shape]),
  slice: ({ attrs: { begin, strides, shape } }, x) => {
    if (x.rank === 0) return x;
    if (strides.every((stride) => stride === 1)) return tf.slice(x, [...begin], [...shape]);
    return shape.reduce((soFar, length, axis) => {
      const indices = Int32Array.from({ length }, (_, index) => begin[axis]! + index * strides[axis]!);
      return tf.gather(soFar, tf.tensor1d(indices, 'int32'), axis);
    }, x);
  },
  pad: ({ attrs }, x) => (x.rank === 0 ? x : tf.pad(x, attrs.padding as [number, number][])),
  concat: ({ attrs }, ...parts) => tf.concat(parts, attrs.axis),

  gather: (_, table, ids) => gatherRows(table, idsOf(ids)),
  scatterAdd: ({ attrs }, ids, rows) => scatterRows(idsOf(ids), rows, attrs.rowCount),
  sumDuplicates: (_, given, rows) => {
    const ids = idsOf(given);
    const lastIndices = new Map(Array.from(ids, (id, index) => [id, index]));
    const groups = ids.map((id) => lastIndices.get(id)!);
    return gatherRows(scatterRows(groups, rows, ids.length), groups);
  },

  matMul: ({ attrs }, a, b) => tf.matMul(a, b, attrs.transposeA, attrs.transposeB),
  conv: ({ attrs }, x, filter) => {
    const patches = new Patches(x.shape, filter.shape, attrs);
    return tf.matMul(tf.reshape(patches.take(x), [patches.windows, -1]), byWindow(filter));
  },
  convInputGrad: ({ attrs }, dy, filter) =>
    new Patches(attrs.shape, filter.shape, attrs).putBack(tf.matMul(byWindow(dy), byWindow(filter), false, true)),
  convFilterGrad: ({ attrs }, x, dy) => {
    const patches = new Patches(x.shape, attrs.shape, attrs);
    return tf.matMul(tf.reshape(patches.take(x), [patches.windows, -1]), byWindow(dy), true, false);
  },
  depthwiseConv: ({ attrs }, x, filter) => {
    const patches = new Patches(x.shape, filter.shape, attrs);
    return tf.sum(tf.mul(depthwise.x(patches, x), depthwise.filter(patches, filter)), 1);
  },
  depthwiseConvInputGrad: ({ attrs }, dy, filter) => {
    const patches = new Patches(attrs.shape, filter.shape, attrs);
    return patches.putBack(tf.sum(tf.mul(depthwise.dy(patches, dy), depthwise.filter(patches, filter)), 3));
  },
  depthwiseConvFilterGrad: ({ attrs }, x, dy) => {
    const patches = new Patches(x.shape, attrs.shape, attrs);
    return tf.sum(tf.mul(depthwise.x(patches, x), depthwise.dy(patches, dy)), 0);
  },
  maxPool: ({ attrs }, x) => tf.max(new Patches(x.shape, attrs.size, attrs).take(x, Number.NEGATIVE_INFINITY), 1),
  maxPoolGrad: ({ attrs }, x, dy) => {
    const patches = new Patches(x.shape, attrs.size, attrs);
    const chosen = tf.expandDims(firstLargest(patches.take(x, Number.NaN), 1), 1);
    const isChosen = tf.equal(chosen, tf.reshape(tf.range(0, patches.taps, 1, 'int32'), [-1, 1]));
    return patches.putBack(tf.where(isChosen, tf.expandDims(byWindow(dy), 1), 0));
  },
  avgPool: ({ attrs }, x) => {
    const patches = new Patches(x.shape, attrs.size, attrs);
    return tf.div(tf.sum(patches.take(x), 1, true), toTensor(patches.counts()));
  },
  avgPoolGrad: ({ attrs }, dy) => {
    const patches = new Patches(attrs.shape, attrs.size, attrs);
    return patches.putBack(
      tf.tile(tf.div(tf.expandDims(byWindow(dy), 1), toTensor(patches.counts())), [1, patches.taps, 1]),
    );
  },

  // The engine makes the assignments, once the whole run has succeeded.
  assign: (_, value) => value,
  assignRows: (_, _ids, rows) => rows,
  after: (_, value) => value,
  allReduce: (_, x) => x,
  hostCall: ({ attrs }, ...operands) => toTensor({ ...attrs, data: runHostCall(attrs, operands.map(toValue)) }),
};
