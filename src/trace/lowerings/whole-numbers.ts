// TF.js makes a plain number a float32, so `ids.mod(10)` first casts the int32 ids to float32. Its CPU backend keeps their
// digits through that cast, and a real float32 holds only 24 bits. So such an op is computed on the integers.
import type { Node } from '../../graph/graph.js';
import { type Emitter, literalOf } from './emitter.js';

// Below this, a sum in float32 shows that the same sum in int32 did not overflow.
const SAFE_SUM = 2 ** 31 - 2 ** 10;

const castIntegers = (x: Node): Node | undefined =>
  x.op === 'cast' && x.dtype === 'float32' && x.inputs[0]!.dtype === 'int32' ? x.inputs[0] : undefined;

function wholeLiteral(emit: Emitter, x: Node): Node | undefined {
  const literal = literalOf(x);
  return literal !== undefined && Object.is(literal, literal | 0) ? emit.fill(literal, x.shape, 'int32') : undefined;
}

/** Two float32 operands as int32, if one is a cast of int32 and the other a whole number. */
export function asIntegers(emit: Emitter, a: Node, b: Node): [Node, Node] | undefined {
  const [first, second] = [castIntegers(a), castIntegers(b)];
  const literal = (first ?? second) && wholeLiteral(emit, first ? b : a);
  if (!literal) return undefined;
  return first ? [first, literal] : [literal, second!];
}

/** The same, for a division. One by 0 stays in float32, where it gives NaN or an infinity. */
export const asIntegerDivision = (emit: Emitter, a: Node, b: Node): [Node, Node] | undefined =>
  literalOf(b) ? asIntegers(emit, a, b) : undefined;

export function exactMod(emit: Emitter, a: Node, b: Node): Node {
  return emit.cast(emit.binary('mod', ...(asIntegerDivision(emit, a, b) ?? [a, b])), a.dtype);
}

export function exactSum(emit: Emitter, op: 'add' | 'sub', a: Node, b: Node): Node {
  const rounded = emit.binary(op, a, b);
  const integers = asIntegers(emit, a, b);
  if (!integers) return rounded;
  const exact = emit.cast(emit.binary(op, ...integers), 'float32');
  return emit.select(emit.less(emit.unary('abs', rounded), SAFE_SUM), exact, rounded);
}
