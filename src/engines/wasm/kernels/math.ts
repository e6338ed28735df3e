// Transcendental functions of four float32 at a time, good to a few units in the last place.
// The polynomials of `exp` and `log` are from Stephen Moshier's Cephes library.
import type { V128 } from '../assembler/builder.js';
import { f32x4, f64x2, i32x4, type Vector, v128 } from '../assembler/instructions.js';

const { abs, add, div, eq, lt, mul, neg, pmax, pmin, sub } = f32x4;

const SIGN_BIT = 1 << 31;
const MANTISSA_BITS = 23;
const EXPONENT_BIAS = 127;
const SMALLEST_NORMAL = 2 ** -126;
// ln 2 in two parts, the first so short that its product with an exponent is exact.
const LN2_HIGH = 0.693359375;
const LN2_LOW = Math.LN2 - LN2_HIGH;
// Adding this rounds a float to a whole number, and leaves that number in the low bits.
const ROUNDER = 1.5 * 2 ** MANTISSA_BITS;

/** The coefficients run from the highest power down. */
function polynomial(x: V128, [first, ...rest]: readonly number[]): V128 {
  return rest.reduce((sum, coefficient) => add(mul(sum, x), coefficient), f32x4.of(first!));
}

const choose = (mask: V128, ifSet: Vector, ifClear: V128): V128 => v128.select(mask, f32x4.of(ifSet), ifClear);
const clamp = (x: V128, low: number, high: number): V128 => pmin(pmax(x, low), high);
const powerOfTwo = (exponent: V128): V128 => i32x4.shl(i32x4.add(exponent, EXPONENT_BIAS), MANTISSA_BITS);
export const withSignOf = (x: V128, magnitude: V128): V128 => v128.or(magnitude, v128.and(x, SIGN_BIT));

/** e^x as 2^exponent × (1 + fraction). */
function splitExp(x: V128): { exponent: V128; fraction: V128 } {
  const rounded = add(mul(x, Math.LOG2E), ROUNDER);
  const whole = sub(rounded, ROUNDER);
  const rest = sub(sub(x, mul(whole, LN2_HIGH)), mul(whole, LN2_LOW));
  const series = polynomial(
    rest,
    [1.98756915e-4, 1.3981999507e-3, 8.3334519073e-3, 4.1665795894e-2, 0.16666665459, 0.50000001201],
  );
  return { exponent: i32x4.sub(rounded, f32x4.of(ROUNDER)), fraction: add(mul(series, mul(rest, rest)), rest) };
}

export function exp(x: V128): V128 {
  const { exponent, fraction } = splitExp(clamp(x, -104, 89));
  // Scaling twice reaches the subnormal numbers, 0 and infinity.
  const half = i32x4.shrS(exponent, 1);
  return mul(mul(add(fraction, 1), powerOfTwo(half)), powerOfTwo(i32x4.sub(exponent, half)));
}

/** For an `x` whose e^x is a normal number. */
function boundedExpm1(x: V128): V128 {
  const { exponent, fraction } = splitExp(x);
  const scale = powerOfTwo(exponent);
  return add(mul(scale, fraction), sub(scale, 1));
}

export function expm1(x: V128): V128 {
  return choose(lt(20, x), exp(x), boundedExpm1(clamp(x, -20, 20)));
}

export function tanh(x: V128): V128 {
  const grown = boundedExpm1(pmin(abs(add(x, x)), 20));
  return withSignOf(x, div(grown, add(grown, 2)));
}

export function sigmoid(x: V128): V128 {
  // At the upper bound the scale is infinite, and the result 0.
  const { exponent, fraction } = splitExp(clamp(neg(x), -20, 88.7));
  return div(1, add(mul(add(fraction, 1), powerOfTwo(exponent)), 1));
}

export function log(x: V128): V128 {
  const isSubnormal = lt(x, SMALLEST_NORMAL);
  const normal = choose(isSubnormal, mul(x, 2 ** MANTISSA_BITS), x);
  // normal = 2^exponent × (1 + rest), where 1 + rest lies between √½ and √2.
  const exponent = i32x4.shrS(i32x4.sub(normal, f32x4.of(Math.SQRT1_2)), MANTISSA_BITS);
  const rest = sub(i32x4.sub(normal, i32x4.shl(exponent, MANTISSA_BITS)), 1);
  const whole = f32x4.convertI32x4(i32x4.sub(exponent, v128.and(isSubnormal, MANTISSA_BITS)));
  const series = polynomial(
    rest,
    [
      7.0376836292e-2, -0.1151461031, 0.1167699874, -0.12420140846, 0.14249322787, -0.16668057665, 0.20000714765,
      -0.24999993993, 0.33333331174,
    ],
  );
  const small = add(mul(mul(rest, rest), sub(mul(series, rest), 0.5)), mul(whole, LN2_LOW));
  const result = add(add(small, rest), mul(whole, LN2_HIGH));
  // The square root of a negative number, of NaN and of infinity is also its logarithm.
  const isOrdinary = v128.and(lt(0, x), lt(x, Infinity));
  return choose(isOrdinary, result, choose(eq(x, 0), -Infinity, f32x4.sqrt(x)));
}

/** Goldberg's correction for the rounding of 1 + x. */
export function log1p(x: V128): V128 {
  const sum = add(x, 1);
  return choose(v128.or(eq(sum, 1), eq(x, Infinity)), x, mul(log(sum), div(x, sub(sum, 1))));
}

/** Abramowitz and Stegun's 7.1.26, and near 0, where that loses its relative accuracy, the Taylor series. */
export function erf(x: V128): V128 {
  const square = mul(x, x);
  const t = div(1, add(mul(abs(x), 0.3275911), 1));
  const tail = mul(polynomial(t, [1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592]), t);
  const far = withSignOf(x, sub(1, mul(tail, exp(neg(square)))));
  const series = polynomial(square, [-1 / 1320, 1 / 216, -1 / 42, 1 / 10, -1 / 3, 1]);
  return choose(lt(square, 0.25), mul(mul(x, 2 / Math.sqrt(Math.PI)), series), far);
}

/** Applies a function of two lanes to the low and the high half of its operands, and joins the results. */
export function byHalves(operands: readonly V128[], compute: (...halves: V128[]) => V128): V128 {
  const high = operands.map((operand) => v128.shuffle(operand, operand, [2, 3, 2, 3]));
  return v128.shuffle(compute(...operands), compute(...high), [0, 1, 4, 5]);
}

/** sin(x + π × halfTurns). Whole half turns are taken off in float64, so large angles stay accurate. */
export function sine(x: V128, halfTurns: number): V128 {
  const turnsOf = (half: V128) => f64x2.sub(f64x2.mul(f64x2.promoteLowF32x4(half), 1 / Math.PI), -halfTurns);
  const rest = byHalves([x], (half) => {
    const turns = turnsOf(half);
    return f32x4.demoteF64x2(f64x2.mul(f64x2.sub(turns, f64x2.nearest(turns)), Math.PI));
  });
  const parity = byHalves([x], (half) => {
    const pairs = f64x2.mul(f64x2.nearest(turnsOf(half)), 0.5);
    return f32x4.demoteF64x2(f64x2.sub(pairs, f64x2.floor(pairs)));
  });
  const square = mul(rest, rest);
  const series = polynomial(square, [1 / 6227020800, -1 / 39916800, 1 / 362880, -1 / 5040, 1 / 120, -1 / 6]);
  const value = clamp(add(mul(mul(series, square), rest), rest), -1, 1);
  return v128.xor(value, v128.and(lt(0, parity), SIGN_BIT));
}
