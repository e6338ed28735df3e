// Arithmetic, comparisons and logic. As in TF.js, a result has its operands' dtype unless the kernel says otherwise.
import type * as tf from '@tensorflow/tfjs';
import type { Node } from '../../graph/graph.js';
import type { BinaryOp, ComparisonOp, UnaryOp } from '../../graph/ops.js';
import { broadcastShapes } from '../../graph/shapes.js';
import { checkDType } from '../tensors.js';
import { type Emitter, literalOf } from './emitter.js';
import { type Lowering, type Lowerings, numeric, promoted } from './lowering.js';
import { asIntegerDivision, asIntegers, exactMod, exactSum } from './whole-numbers.js';

/** A function of real numbers. An integer operand gives a result that is truncated to an integer. */
export const real =
  (formula: (emit: Emitter, x: Node) => Node): Lowering =>
  (emit, { x }) =>
    emit.cast(formula(emit, emit.cast(x, 'float32')), x.dtype);

const realOp = (op: UnaryOp): Lowering => real((emit, x) => emit.unary(op, x));

const signOp =
  (op: 'neg' | 'abs' | 'sign'): Lowering =>
  (emit, { x }) =>
    emit.cast(emit.unary(op, numeric(emit, x)), x.dtype);

const rounding =
  (op: 'floor' | 'ceil' | 'round'): Lowering =>
  (emit, { x }) =>
    x.dtype === 'float32' ? emit.unary(op, x) : x;

const arithmetic =
  (formula: (emit: Emitter, a: Node, b: Node) => Node): Lowering =>
  (emit, operands) => {
    const [a, b] = promoted(emit, operands.a, operands.b);
    return emit.cast(formula(emit, numeric(emit, a), numeric(emit, b)), a.dtype);
  };

const arithmeticOp = (op: BinaryOp): Lowering => arithmetic((emit, a, b) => emit.binary(op, a, b));

const compare = (emit: Emitter, op: ComparisonOp, a: Node, b: Node): Node =>
  emit.binary(op, ...(asIntegers(emit, a, b) ?? promoted(emit, a, b)));

const square = (emit: Emitter, x: Node): Node => emit.mul(x, x);

// Squares and cubes are nearly all the powers that models take, and a product is far cheaper than exp and log.
const LARGEST_MULTIPLIED_POWER = 4;

function power(emit: Emitter, base: Node, exponent: Node): Node {
  const literal = literalOf(exponent) ?? Number.NaN;
  const shape = broadcastShapes(base.shape, exponent.shape);
  if (shape && Number.isInteger(literal) && literal >= 0 && literal <= LARGEST_MULTIPLIED_POWER) {
    const factors = new Array<Node>(literal).fill(base);
    const product = factors.reduce((soFar, factor) => emit.mul(soFar, factor), emit.fill(1, [], base.dtype));
    return emit.broadcast(product, shape);
  }
  const result = emit.binary('pow', emit.cast(base, 'float32'), emit.cast(exponent, 'float32'));
  return base.dtype === 'float32' ? result : emit.unary('round', result);
}

// Past this, x² + 1 is x² in float32, and soon overflows.
const HUGE = 2 ** 20;

/** `log(x + sqrt(x² ± 1))`, given as `log1p(small)`, where x is not huge. */
function inverseHyperbolic(emit: Emitter, x: Node, small: Node): Node {
  return emit.select(emit.less(HUGE, x), emit.add(emit.unary('log', x), Math.LN2), emit.unary('log1p', small));
}

export const ELEMENTWISE: Lowerings = {
  Identity: (_, { x }) => x,
  Cast: (emit, { x }, { dtype }: tf.CastAttrs) => emit.cast(x, checkDType(dtype, 'Cast')),
  Fill: (emit, _, { shape, value, dtype = 'float32' }: tf.FillAttrs) =>
    emit.fill(Number(value), shape, checkDType(dtype, 'Fill')),
  ZerosLike: (emit, { x }) => emit.fill(0, x.shape, x.dtype),
  OnesLike: (emit, { x }) => emit.fill(1, x.shape, x.dtype),

  Neg: signOp('neg'),
  Abs: signOp('abs'),
  Sign: signOp('sign'),
  Floor: rounding('floor'),
  Ceil: rounding('ceil'),
  Round: rounding('round'),
  Square: (emit, { x }) => emit.cast(square(emit, numeric(emit, x)), x.dtype),
  Sqrt: realOp('sqrt'),
  Rsqrt: real((emit, x) => emit.div(1, emit.unary('sqrt', x))),
  Reciprocal: real((emit, x) => emit.div(1, x)),
  Exp: (emit, { x }) => emit.unary('exp', emit.cast(x, 'float32')),
  Expm1: realOp('expm1'),
  Log: realOp('log'),
  Log1p: realOp('log1p'),
  Erf: realOp('erf'),
  Sin: realOp('sin'),
  Cos: realOp('cos'),
  Tan: real((emit, x) => emit.div(emit.unary('sin', x), emit.unary('cos', x))),
  Sinh: real((emit, x) => emit.mul(emit.sub(emit.unary('expm1', x), emit.unary('expm1', emit.unary('neg', x))), 0.5)),
  Cosh: real((emit, x) => emit.mul(emit.add(emit.unary('exp', x), emit.unary('exp', emit.unary('neg', x))), 0.5)),
  Asinh: real((emit, x) => {
    const [size, squared] = [emit.unary('abs', x), square(emit, x)];
    const small = emit.add(size, emit.div(squared, emit.add(emit.unary('sqrt', emit.add(squared, 1)), 1)));
    return emit.mul(emit.unary('sign', x), inverseHyperbolic(emit, size, small));
  }),
  Acosh: real((emit, x) => {
    const excess = emit.sub(x, 1);
    const root = emit.mul(emit.unary('sqrt', excess), emit.unary('sqrt', emit.add(x, 1)));
    return inverseHyperbolic(emit, x, emit.add(excess, root));
  }),
  Atanh: real((emit, x) => emit.mul(emit.sub(emit.unary('log1p', x), emit.unary('log1p', emit.unary('neg', x))), 0.5)),

  Add: arithmetic((emit, a, b) => exactSum(emit, 'add', a, b)),
  AddN: (emit, operands) => Object.values(operands).reduce((sum, term) => emit.add(sum, term)),
  Sub: arithmetic((emit, a, b) => exactSum(emit, 'sub', a, b)),
  Multiply: arithmeticOp('mul'),
  RealDiv: arithmeticOp('div'),
  FloorDiv: (emit, { a, b }) => {
    const quotient = emit.div(...(asIntegerDivision(emit, a, b) ?? promoted(emit, numeric(emit, a), numeric(emit, b))));
    return quotient.dtype === 'int32' ? quotient : emit.cast(emit.unary('floor', quotient), 'int32');
  },
  Mod: arithmetic(exactMod),
  Pow: arithmetic(power),
  Maximum: arithmeticOp('max'),
  Minimum: arithmeticOp('min'),
  SquaredDifference: arithmetic((emit, a, b) => square(emit, exactSum(emit, 'sub', a, b))),

  Equal: (emit, { a, b }) => compare(emit, 'equal', a, b),
  NotEqual: (emit, { a, b }) => emit.unary('not', compare(emit, 'equal', a, b)),
  Less: (emit, { a, b }) => compare(emit, 'less', a, b),
  LessEqual: (emit, { a, b }) => compare(emit, 'lessEqual', a, b),
  Greater: (emit, { a, b }) => compare(emit, 'less', b, a),
  GreaterEqual: (emit, { a, b }) => compare(emit, 'lessEqual', b, a),
  IsNan: (emit, { x }) => emit.unary('not', emit.binary('equal', x, x)),
  IsInf: (emit, { x }) => emit.binary('equal', emit.unary('abs', emit.cast(x, 'float32')), Number.POSITIVE_INFINITY),
  IsFinite: (emit, { x }) => emit.less(emit.unary('abs', emit.cast(x, 'float32')), Number.POSITIVE_INFINITY),
  LogicalNot: (emit, { x }) => emit.unary('not', x),
  LogicalAnd: (emit, { a, b }) => emit.binary('and', a, b),
  LogicalOr: (emit, { a, b }) => emit.binary('or', a, b),
  Select: (emit, { condition, t, e }) => emit.select(condition, ...promoted(emit, t, e)),
};
