// The elementwise functions that fused loops are made of. Scalars are computed as vectors too, so an element gets the
// same bits wherever it falls in a loop and whatever is fused with it. A bool is a mask of all ones or all zeros.
import { MIX_MULTIPLIERS } from '../../../graph/random.js';
import type { F64, Vector } from '../ir/builder.js';
import { doubles, floats, host, ints, simd } from '../ir/instructions.js';
import { byHalves, erf, exp, expm1, log, log1p, sigmoid, sine, tanh, withSignOf } from './math.js';

/** Computes each lane separately in float64, for the few functions that only JavaScript computes exactly. */
function byLanes(a: Vector, b: Vector, compute: (a: F64, b: F64) => F64): Vector {
  return byHalves([a, b], (...halves) => {
    const [first, second] = halves.map(doubles.fromFloats) as [Vector, Vector];
    const inLane = (lane: number) => compute(doubles.lane(first, lane), doubles.lane(second, lane));
    return floats.fromDoubles(doubles.withLane(doubles.splat(inLane(0)), 1, inLane(1)));
  });
}

function mod(a: Vector, b: Vector): Vector {
  const remainder = byLanes(a, b, host.remainder);
  const signsDiffer = simd.and(floats.ne(remainder, 0), ints.lt(simd.xor(remainder, b), 0));
  return simd.select(signsDiffer, floats.add(remainder, b), remainder);
}

/** float64 holds every int32 exactly, and their quotient accurately enough to be rounded down. */
function divInt(a: Vector, b: Vector): Vector {
  const quotient = byHalves([a, b], (dividend, divisor) =>
    ints.fromDoubles(doubles.floor(doubles.div(doubles.fromInts(dividend), doubles.fromInts(divisor)))),
  );
  return simd.and(quotient, ints.ne(b, 0));
}

function mix(bits: Vector): Vector {
  const once = ints.mul(simd.xor(bits, ints.shrU(bits, 16)), MIX_MULTIPLIERS[0]);
  const twice = ints.mul(simd.xor(once, ints.shrU(once, 15)), MIX_MULTIPLIERS[1]);
  return simd.xor(twice, ints.shrU(twice, 16));
}

export const FUNCTIONS = {
  copy: (x) => x,

  neg: floats.neg,
  abs: floats.abs,
  sign: (x) => simd.select(floats.lt(0, floats.abs(x)), withSignOf(x, floats.of(1)), x),
  floor: floats.floor,
  ceil: floats.ceil,
  round: floats.nearest,
  sqrt: floats.sqrt,
  exp,
  expm1,
  log,
  log1p,
  tanh,
  sigmoid,
  erf,
  sin: (x) => sine(x, 0),
  cos: (x) => sine(x, 0.5),
  add: floats.add,
  sub: floats.sub,
  mul: floats.mul,
  div: floats.div,
  mod,
  pow: (a, b) => byLanes(a, b, host.pow),
  // A mask of all ones is a NaN. This takes three machine instructions, where WebAssembly's `f32x4.max` takes eight.
  max: (a, b) => simd.or(floats.pmax(a, b), floats.ne(b, b)),
  min: (a, b) => simd.or(floats.pmin(a, b), floats.ne(b, b)),
  /** `atLeast` and `atMost` propagate a NaN from their first operand only. */
  atLeast: floats.pmax,
  atMost: floats.pmin,
  flushSubnormal: (x) => simd.andNot(x, ints.eq(simd.and(x, floats.of(Infinity)), 0)),
  equal: floats.eq,
  less: floats.lt,
  lessEqual: floats.le,

  negInt: ints.neg,
  absInt: ints.abs,
  signInt: (x) => ints.min(ints.max(x, -1), 1),
  addInt: ints.add,
  subInt: ints.sub,
  mulInt: ints.mul,
  divInt,
  modInt: (a, b) => simd.and(ints.sub(a, ints.mul(divInt(a, b), b)), ints.ne(b, 0)),
  maxInt: ints.max,
  minInt: ints.min,
  equalInt: ints.eq,
  lessInt: ints.lt,
  lessEqualInt: ints.le,

  not: simd.not,
  and: simd.and,
  or: simd.or,
  xor: simd.xor,
  select: simd.select,
  /** `keepIf` is `select(mask, x, 0)`, and `keepUnless` is `select(mask, 0, x)`. */
  keepIf: (mask, x) => simd.and(x, mask),
  keepUnless: (mask, x) => simd.andNot(x, mask),

  float32ToInt32: ints.fromFloats,
  float32ToBool: (x) => floats.ne(x, 0),
  int32ToFloat32: floats.fromInts,
  int32ToBool: (x) => ints.ne(x, 0),
  boolToFloat32: (x) => simd.and(x, floats.of(1)),
  boolToInt32: ints.neg,

  /** `uniformAt` of graph/random.ts, given the two salted words of the key. */
  uniform: (index, first, second) =>
    floats.mul(floats.fromInts(ints.shrU(mix(simd.xor(mix(simd.xor(index, first)), second)), 8)), 2 ** -24),
} satisfies Record<string, (...operands: Vector[]) => Vector>;

export type FunctionName = keyof typeof FUNCTIONS;

const IN_FLOAT64: ReadonlySet<FunctionName> = new Set(['sin', 'cos', 'mod', 'pow', 'divInt', 'modInt']);

/** Whether the function computes in float64, which only the WebAssembly back end translates. */
export const needsWasm = (name: FunctionName): boolean => IN_FLOAT64.has(name);

const SLOW_FUNCTIONS: Partial<Record<FunctionName, number>> = {
  div: 4,
  sqrt: 5,
  divInt: 12,
  modInt: 14,
  uniform: 12,
  exp: 12,
  tanh: 14,
  sigmoid: 14,
  log: 20,
  log1p: 24,
  expm1: 24,
  erf: 12,
  sin: 30,
  cos: 30,
  mod: 200,
  pow: 400,
};

/** The approximate cost for one vector. */
export function cyclesOf(name: FunctionName): number {
  return SLOW_FUNCTIONS[name] ?? 0.5;
}
