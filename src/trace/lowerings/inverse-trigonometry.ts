// The inverse trigonometric functions, all from one series for the arctangent.
import type { Node } from '../../graph/graph.js';
import { range } from './axes.js';
import { real } from './elementwise.js';
import type { Emitter } from './emitter.js';
import { type Lowerings, promoted } from './lowering.js';

/** The Taylor series of atan(z) / z in z², highest power first. Up to tan(π/8), it is as exact as float32. */
const SERIES = range(9)
  .map((power) => (-1) ** power / (2 * power + 1))
  .reverse();

/** The arctangent of a number from 0 to 1. */
function atanOfFraction(emit: Emitter, t: Node): Node {
  const isLarge = emit.less(Math.tan(Math.PI / 8), t);
  // atan(t) = π/4 + atan((t - 1) / (t + 1))
  const z = emit.select(isLarge, emit.div(emit.sub(t, 1), emit.add(t, 1)), t);
  const [first, ...rest] = SERIES.map((coefficient) => emit.fill(coefficient, [], 'float32'));
  const series = rest.reduce((sum, coefficient) => emit.add(emit.mul(sum, emit.mul(z, z)), coefficient), first!);
  return emit.add(emit.mul(series, z), emit.select(isLarge, Math.PI / 4, 0));
}

/** True for -0 too, whose reciprocal is negative. */
const isNegative = (emit: Emitter, x: Node): Node => emit.less(emit.binary('min', x, emit.div(1, x)), 0);

/** The angle of the point (x, y), with `Math.atan2`'s values at zeros and infinities. */
function atan2(emit: Emitter, y: Node, x: Node): Node {
  const [height, width] = [emit.unary('abs', y), emit.unary('abs', x)];
  const ratio = emit.div(emit.binary('min', height, width), emit.binary('max', height, width));
  // Where the two are equal, the ratio may be 0 / 0 or ∞ / ∞.
  const fraction = emit.select(emit.binary('equal', height, width), emit.unary('sign', width), ratio);
  const inOctant = atanOfFraction(emit, fraction);
  const inQuadrant = emit.select(emit.less(width, height), emit.sub(Math.PI / 2, inOctant), inOctant);
  const inHalf = emit.select(isNegative(emit, x), emit.sub(Math.PI, inQuadrant), inQuadrant);
  return emit.select(isNegative(emit, y), emit.unary('neg', inHalf), inHalf);
}

/** `sqrt(1 - x²)`, in a form that keeps its digits near ±1. */
const otherSide = (emit: Emitter, x: Node): Node => emit.unary('sqrt', emit.mul(emit.sub(1, x), emit.add(1, x)));

export const INVERSE_TRIGONOMETRY: Lowerings = {
  Asin: real((emit, x) => atan2(emit, x, otherSide(emit, x))),
  Acos: real((emit, x) => atan2(emit, otherSide(emit, x), x)),
  Atan: real((emit, x) => atan2(emit, x, emit.fill(1, [], 'float32'))),
  Atan2: (emit, operands) => {
    const [a, b] = promoted(emit, operands.a, operands.b);
    return emit.cast(atan2(emit, emit.cast(a, 'float32'), emit.cast(b, 'float32')), a.dtype);
  },
};
