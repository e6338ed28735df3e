// The functions that a fused loop is made of. A scalar is computed as a vector too, so an element gets the same bits
// wherever it falls in a loop, and whatever is fused with it. A bool is a mask: all ones or all zeros.
import { MIX_MULTIPLIERS } from '../../../graph/random.js';
import type { F64, V128 } from '../assembler/builder.js';
import { f32x4, f64x2, host, i32x4, v128 } from '../assembler/instructions.js';
import { byHalves, erf, exp, expm1, log, log1p, sigmoid, sine, tanh, withSignOf } from './math.js';

/** For the rare functions that are only exact when the host computes them. */
function byLanes(a: V128, b: V128, compute: (a: F64, b: F64) => F64): V128 {
  return byHalves([a, b], (...halves) => {
    const [first, second] = halves.map(f64x2.promoteLowF32x4) as [V128, V128];
    const inLane = (lane: number) => compute(f64x2.extractLane(first, lane), f64x2.extractLane(second, lane));
    return f32x4.demoteF64x2(f64x2.replaceLane(f64x2.splat(inLane(0)), 1, inLane(1)));
  });
}

function mod(a: V128, b: V128): V128 {
  const remainder = byLanes(a, b, host.remainder);
  const signsDiffer = v128.and(f32x4.ne(remainder, 0), i32x4.lt(v128.xor(remainder, b), 0));
  return v128.select(signsDiffer, f32x4.add(remainder, b), remainder);
}

/** float64 holds every int32, and their quotient closely enough to round it down. */
function divInt(a: V128, b: V128): V128 {
  const quotient = byHalves([a, b], (dividend, divisor) =>
    i32x4.truncF64x2(f64x2.floor(f64x2.div(f64x2.convertLowI32x4(dividend), f64x2.convertLowI32x4(divisor)))),
  );
  return v128.and(quotient, i32x4.ne(b, 0));
}

function mix(bits: V128): V128 {
  const once = i32x4.mul(v128.xor(bits, i32x4.shrU(bits, 16)), MIX_MULTIPLIERS[0]);
  const twice = i32x4.mul(v128.xor(once, i32x4.shrU(once, 15)), MIX_MULTIPLIERS[1]);
  return v128.xor(twice, i32x4.shrU(twice, 16));
}

export const FUNCTIONS = {
  copy: (x) => x,

  neg: f32x4.neg,
  abs: f32x4.abs,
  sign: (x) => v128.select(f32x4.lt(0, f32x4.abs(x)), withSignOf(x, f32x4.of(1)), x),
  floor: f32x4.floor,
  ceil: f32x4.ceil,
  round: f32x4.nearest,
  sqrt: f32x4.sqrt,
  exp,
  expm1,
  log,
  log1p,
  tanh,
  sigmoid,
  erf,
  sin: (x) => sine(x, 0),
  cos: (x) => sine(x, 0.5),
  add: f32x4.add,
  sub: f32x4.sub,
  mul: f32x4.mul,
  div: f32x4.div,
  mod,
  pow: (a, b) => byLanes(a, b, host.pow),
  // A mask of all ones is a NaN. This takes three machine instructions where `f32x4.max` takes eight.
  max: (a, b) => v128.or(f32x4.pmax(a, b), f32x4.ne(b, b)),
  min: (a, b) => v128.or(f32x4.pmin(a, b), f32x4.ne(b, b)),
  /** These two keep a NaN in their first operand only. */
  atLeast: f32x4.pmax,
  atMost: f32x4.pmin,
  flushSubnormal: (x) => v128.andNot(x, i32x4.eq(v128.and(x, f32x4.of(Infinity)), 0)),
  equal: f32x4.eq,
  less: f32x4.lt,
  lessEqual: f32x4.le,

  negInt: i32x4.neg,
  absInt: i32x4.abs,
  signInt: (x) => i32x4.min(i32x4.max(x, -1), 1),
  addInt: i32x4.add,
  subInt: i32x4.sub,
  mulInt: i32x4.mul,
  divInt,
  modInt: (a, b) => v128.and(i32x4.sub(a, i32x4.mul(divInt(a, b), b)), i32x4.ne(b, 0)),
  maxInt: i32x4.max,
  minInt: i32x4.min,
  equalInt: i32x4.eq,
  lessInt: i32x4.lt,
  lessEqualInt: i32x4.le,

  not: v128.not,
  and: v128.and,
  or: v128.or,
  xor: v128.xor,
  select: v128.select,
  /** `select(mask, x, 0)`, and `select(mask, 0, x)`. */
  keepIf: (mask, x) => v128.and(x, mask),
  keepUnless: (mask, x) => v128.andNot(x, mask),

  float32ToInt32: i32x4.truncF32x4,
  float32ToBool: (x) => f32x4.ne(x, 0),
  int32ToFloat32: f32x4.convertI32x4,
  int32ToBool: (x) => i32x4.ne(x, 0),
  boolToFloat32: (x) => v128.and(x, f32x4.of(1)),
  boolToInt32: i32x4.neg,

  /** `uniformAt`, given the two salted words of the key. */
  uniform: (index, first, second) =>
    f32x4.mul(f32x4.convertI32x4(i32x4.shrU(mix(v128.xor(mix(v128.xor(index, first)), second)), 8)), 2 ** -24),
} satisfies Record<string, (...operands: V128[]) => V128>;

export type FunctionName = keyof typeof FUNCTIONS;

const DEAR_FUNCTIONS: Partial<Record<FunctionName, number>> = {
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
  erf: 28,
  sin: 30,
  cos: 30,
  mod: 200,
  pow: 400,
};

/** Roughly, for one vector. */
export function cyclesOf(name: FunctionName): number {
  return DEAR_FUNCTIONS[name] ?? 0.5;
}
