// Transcendental functions of a vector of float32, accurate to a few units in the last place. The polynomials of 2^x
// and `log` are from Stephen Moshier's Cephes library.
import type { Vector } from '../ir/builder.js';
import { doubles, floats, ints, simd, type VectorLike } from '../ir/instructions.js';

const { add, div, eq, lt, mul, pmax, pmin, sub } = floats;

const SIGN_BIT = 1 << 31;
const MANTISSA_BITS = 23;
const EXPONENT_BIAS = 127;
const SMALLEST_NORMAL = 2 ** -126;
// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
const LN2_HIGH = 0.693359375;
const LN2_LOW = Math.LN2 - LN2_HIGH;
// Adding this rounds a float to a whole number, and leaves that number's biased exponent in the low bits.
const ROUNDER = 1.5 * 2 ** MANTISSA_BITS + EXPONENT_BIAS;
const ERF_BOUND = 4;

/** The coefficients run from the highest power down. Estrin's scheme has half the latency of Horner's. */
function polynomial(x: Vector, coefficients: readonly VectorLike[]): Vector {
  if (coefficients.length === 1) return floats.of(coefficients[0]!);
  const pairs = coefficients.slice(0, coefficients.length % 2);
  for (let index = pairs.length; index < coefficients.length; index += 2) {
    pairs.push(add(mul(x, coefficients[index]!), coefficients[index + 1]!));
  }
  return polynomial(mul(x, x), pairs);
}

const choose = (mask: Vector, ifSet: VectorLike, ifClear: Vector): Vector =>
  simd.select(mask, floats.of(ifSet), ifClear);
const clamp = (x: Vector, low: number, high: number): Vector => pmin(pmax(x, low), high);
export const withSignOf = (x: Vector, magnitude: Vector): Vector => simd.or(magnitude, simd.and(x, SIGN_BIT));

/** 2^x - 1, for `x` between -½ and ½. */
function smallExp2m1(x: Vector): Vector {
  return mul(
    x,
    polynomial(
      x,
      [
        1.5353361883195e-4, 1.339887440266574e-3, 9.61843735767464e-3, 5.550332471162809e-2, 0.2402264791363012,
        0.6931472028550421,
      ],
    ),
  );
}

export function exp(given: Vector): Vector {
  const x = clamp(given, -104, 89);
  const rounded = add(mul(x, Math.LOG2E), ROUNDER);
  const whole = sub(rounded, ROUNDER);
  const rest = sub(sub(x, mul(whole, LN2_HIGH)), mul(whole, LN2_LOW));
  // Scaling twice, by half of the exponent each time, can reach the subnormal numbers, 0 and infinity.
  const biasedTwice = ints.add(rounded, EXPONENT_BIAS);
  const half = ints.shrS(biasedTwice, 1);
  const [first, second] = [half, ints.sub(biasedTwice, half)].map((bits) => ints.shl(bits, MANTISSA_BITS));
  // A multiplication that underflows is many times slower, and a masked softmax has many of them. So the fraction is
  // set to 0 where the result will be 0.
  const fraction = simd.andNot(add(smallExp2m1(mul(rest, Math.LOG2E)), 1), lt(given, -104));
  return mul(mul(fraction, first!), second!);
}

/** 2^x + addend, where 2^x is a normal number. It is cheaper than `exp`, and stays accurate when the addend is -1. */
function exp2Plus(x: Vector, addend: number): Vector {
  const rounded = add(x, ROUNDER);
  const scale = ints.shl(rounded, MANTISSA_BITS);
  return add(mul(scale, smallExp2m1(sub(x, sub(rounded, ROUNDER)))), add(scale, addend));
}

export function expm1(x: Vector): Vector {
  return choose(lt(2, x), sub(exp(x), 1), exp2Plus(clamp(mul(x, Math.LOG2E), -30, 30), -1));
}

export function tanh(x: Vector): Vector {
  const grown = exp2Plus(clamp(mul(x, 2 * Math.LOG2E), -30, 30), -1);
  return div(grown, add(grown, 2));
}

export function sigmoid(x: Vector): Vector {
  // An exponent of 128.25 makes the scale infinite and its factor positive, so the result is 0 and not NaN.
  const exponent = mul(x, -Math.LOG2E);
  return div(1, exp2Plus(choose(lt(127, exponent), 128.25, pmax(exponent, -30)), 1));
}

export function log(x: Vector): Vector {
  const isSubnormal = lt(x, SMALLEST_NORMAL);
  const normal = choose(isSubnormal, mul(x, 2 ** MANTISSA_BITS), x);
  // normal = 2^exponent × (1 + rest), where 1 + rest lies between √½ and √2.
  const exponent = ints.shrS(ints.sub(normal, floats.of(Math.SQRT1_2)), MANTISSA_BITS);
  const rest = sub(ints.sub(normal, ints.shl(exponent, MANTISSA_BITS)), 1);
  const whole = floats.fromInts(ints.sub(exponent, simd.and(isSubnormal, MANTISSA_BITS)));
  const series = polynomial(
    rest,
    [
      7.0376836292e-2, -0.1151461031, 0.1167699874, -0.12420140846, 0.14249322787, -0.16668057665, 0.20000714765,
      -0.24999993993, 0.33333331174,
    ],
  );
  const small = add(mul(mul(rest, rest), sub(mul(series, rest), 0.5)), mul(whole, LN2_LOW));
  const result = add(add(small, rest), mul(whole, LN2_HIGH));
  // For a negative number, NaN or infinity, the square root equals the logarithm.
  const isOrdinary = simd.and(lt(0, x), lt(x, Infinity));
  return choose(isOrdinary, result, choose(eq(x, 0), -Infinity, floats.sqrt(x)));
}

/** Uses Goldberg's correction for the rounding of 1 + x. */
export function log1p(x: Vector): Vector {
  const sum = add(x, 1);
  return choose(simd.or(eq(sum, 1), eq(x, Infinity)), x, mul(log(sum), div(x, sub(sum, 1))));
}

/** Uses the rational approximation of Eigen and XLA. Beyond `ERF_BOUND`, erf rounds to ±1 in float32. */
export function erf(given: Vector): Vector {
  const x = clamp(given, -ERF_BOUND, ERF_BOUND);
  const square = mul(x, x);
  const numerator = [2.290506586e-4, 3.408291011e-3, 5.095569506e-2, 0.1852083224, 1.128379144];
  const denominator = [-1.179160295e-7, 2.354796647e-5, 1.017962528e-3, 1.407047017e-2, 0.1109850518, 0.4974692511, 1];
  return clamp(div(mul(x, polynomial(square, numerator)), polynomial(square, denominator)), -1, 1);
}

/** Applies a function of two lanes to the low and the high half of its operands, and joins the results. WebAssembly only. */
export function byHalves(operands: readonly Vector[], compute: (...halves: Vector[]) => Vector): Vector {
  const high = operands.map((operand) => simd.shuffle(operand, operand, [2, 3, 2, 3]));
  return simd.shuffle(compute(...operands), compute(...high), [0, 1, 0, 1]);
}

/** sin(x + π × halfTurns). Multiples of π are subtracted in float64, so large angles stay accurate. */
export function sine(x: Vector, halfTurns: number): Vector {
  const turnsOf = (half: Vector) => doubles.sub(doubles.mul(doubles.fromFloats(half), 1 / Math.PI), -halfTurns);
  const rest = byHalves([x], (half) => {
    const turns = turnsOf(half);
    return floats.fromDoubles(doubles.mul(doubles.sub(turns, doubles.nearest(turns)), Math.PI));
  });
  const parity = byHalves([x], (half) => {
    const pairs = doubles.mul(doubles.nearest(turnsOf(half)), 0.5);
    return floats.fromDoubles(doubles.sub(pairs, doubles.floor(pairs)));
  });
  const square = mul(rest, rest);
  const series = polynomial(square, [1 / 6227020800, -1 / 39916800, 1 / 362880, -1 / 5040, 1 / 120, -1 / 6]);
  const value = clamp(add(mul(mul(series, square), rest), rest), -1, 1);
  return simd.xor(value, simd.and(lt(0, parity), SIGN_BIT));
}
