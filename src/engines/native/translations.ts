// Translates the pure primitives into TensorFlow ops. translate.ts handles those that touch state or other processes.
import { MIX_MULTIPLIERS, siteSalts } from '../../graph/random.js';
import { EngineError } from '../../runtime/errors.js';
import { sizeOf } from '../../runtime/value.js';
import { attr, type Output } from './graph-def.js';
import type { TensorFlowOps, Translation, Translations } from './tensorflow-ops.js';
import { WINDOWS } from './windows.js';

/** One op that has the attribute `T`. */
const same =
  (type: string) =>
  (ops: TensorFlowOps, _: unknown, ...operands: Output[]): Output =>
    ops.op(type, operands);

/** One op that has no attributes. */
const untyped =
  (type: string) =>
  (ops: TensorFlowOps, _: unknown, ...operands: Output[]): Output =>
    ops.add(type, operands);

/** TensorFlow fails on an integer divisor of 0, where the IR gives 0. */
const dividing =
  (forFloats: string, forIntegers: string): Translation<'div' | 'mod'> =>
  (ops, { dtype }, a, b) => {
    if (dtype === 'float32') return ops.op(forFloats, [a, b]);
    const isZero = ops.compare('Equal', b, ops.scalar(0));
    return ops.select(isZero, ops.scalar(0), ops.op(forIntegers, [a, ops.select(isZero, ops.scalar(1), b)]));
  };

/** `uniformAt` of graph/random.ts, for every index at once. */
const random: Translation<'random'> = (ops, { attrs: { site, shape } }, key) => {
  const xor = (a: Output, b: Output): Output => ops.op('BitwiseXor', [a, b]);
  // TensorFlow's shift of an int32 extends the sign, so the extended bits are masked off.
  const shifted = (bits: Output, by: number): Output =>
    ops.op('BitwiseAnd', [ops.op('RightShift', [bits, ops.scalar(by)]), ops.scalar(-1 >>> by)]);
  const mix = (bits: Output): Output => {
    const once = ops.op('Mul', [xor(bits, shifted(bits, 16)), ops.scalar(MIX_MULTIPLIERS[0])]);
    const twice = ops.op('Mul', [xor(once, shifted(once, 15)), ops.scalar(MIX_MULTIPLIERS[1])]);
    return xor(twice, shifted(twice, 16));
  };
  const salted = xor(key, ops.integers(siteSalts(site)));
  const bits = [0, 1].reduce(
    (soFar, word) => mix(xor(soFar, ops.slice(salted, [word], [1]))),
    ops.range(sizeOf(shape)),
  );
  return ops.reshape(ops.op('Mul', [ops.cast(shifted(bits, 8), 'float32'), ops.scalar(2 ** -24, 'float32')]), shape);
};

const slice: Translation<'slice'> = (ops, { attrs: { begin, strides, shape } }, x) => {
  if (strides.every((stride) => stride === 1)) return ops.slice(x, begin, shape);
  const end = begin.map((start, axis) => start + (shape[axis]! - 1) * strides[axis]! + Math.sign(strides[axis]!));
  // An end of -1 would count from the end of the axis, so `end_mask` asks for the rest of the axis instead.
  const mask = end.reduce((bits, index, axis) => (index < 0 ? bits | (1 << axis) : bits), 0);
  const bounds = [begin, end, strides].map((each) => ops.integers(each));
  return ops.op('StridedSlice', [x, ...bounds], { Index: attr.type('int32'), end_mask: mask });
};

// TensorFlow has no BroadcastTo kernel for more axes than this.
const MOST_BROADCAST_AXES = 5;

const broadcast: Translation<'broadcast'> = (ops, { shape, inputs }, x) => {
  if (shape.length <= MOST_BROADCAST_AXES) return ops.op('BroadcastTo', [x, ops.integers(shape)]);
  const thin = shape.map((_, axis) => inputs[0]!.shape.at(axis - shape.length) ?? 1);
  return ops.op('Tile', [ops.reshape(x, thin), ops.integers(shape.map((length, axis) => length / thin[axis]!))]);
};

export const TRANSLATIONS: Translations = {
  constant: (ops, { attrs }) => ops.constant(attrs),
  random,

  neg: same('Neg'),
  abs: same('Abs'),
  sign: same('Sign'),
  floor: same('Floor'),
  ceil: same('Ceil'),
  round: same('Round'),
  sqrt: same('Sqrt'),
  exp: same('Exp'),
  expm1: same('Expm1'),
  log: same('Log'),
  log1p: same('Log1p'),
  tanh: same('Tanh'),
  sigmoid: same('Sigmoid'),
  erf: same('Erf'),
  sin: same('Sin'),
  cos: same('Cos'),

  add: same('AddV2'),
  sub: same('Sub'),
  mul: same('Mul'),
  div: dividing('RealDiv', 'FloorDiv'),
  mod: dividing('FloorMod', 'FloorMod'),
  pow: same('Pow'),
  max: same('Maximum'),
  min: same('Minimum'),
  equal: (ops, _, a, b) => ops.compare('Equal', a, b),
  less: (ops, _, a, b) => ops.compare('Less', a, b),
  lessEqual: (ops, _, a, b) => ops.compare('LessEqual', a, b),

  cast: (ops, { dtype }, x) => ops.cast(x, dtype),
  not: untyped('LogicalNot'),
  and: untyped('LogicalAnd'),
  or: untyped('LogicalOr'),
  select: (ops, _, condition, ifTrue, ifFalse) => ops.select(condition, ifTrue, ifFalse),

  reduce: (ops, { attrs }, x) => ops.reduce(attrs.kind, x, attrs.axes),
  argMax: (ops, { attrs }, x) => ops.argMax(x, attrs.axis),

  reshape: (ops, { shape }, x) => ops.reshape(x, shape),
  transpose: (ops, { attrs }, x) => ops.op('Transpose', [x, ops.integers(attrs.permutation)]),
  broadcast,
  slice,
  pad: (ops, { attrs: { padding } }, x) => ops.op('Pad', [x, ops.integers(padding.flat(), [padding.length, 2])]),
  concat: (ops, { attrs }, ...parts) => ops.concat(parts, attrs.axis),

  gather: (ops, _, table, ids) => ops.gather(table, ids),
  scatterAdd: (ops, { shape }, ids, rows) => ops.scatterAdd(ids, rows, shape),
  sumDuplicates: (ops, { shape }, ids, rows) => ops.sumDuplicates(ids, rows, shape[0]!),

  matMul: (ops, { shape, attrs: { transposeA, transposeB } }, a, b) =>
    shape.length === 2
      ? ops.matMul(a, b, transposeA, transposeB)
      : ops.op('BatchMatMulV2', [a, b], { adj_x: transposeA, adj_y: transposeB }),
  ...WINDOWS,

  // The other operands run anyway, because a run makes every assignment that its outputs depend on.
  after: (_ops, _node, value) => value,
  hostCall: (_, { attrs }) => {
    throw new EngineError(
      `The native engine cannot run ${attrs.kernel}, which is a host call into TF.js. ` +
        'Use the engine "cpu", or build the op from those that docs/operations.md lists as compiled.',
    );
  },
};
