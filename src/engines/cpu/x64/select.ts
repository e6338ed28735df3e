// Instruction selection: rewrites a function until each instruction maps to one x86-64 instruction or a short fixed
// sequence.
import { append, compute, emit, record, type Vector } from '../ir/builder.js';
import type { FunctionCode, Instruction, Local, Op, Operand } from '../ir/code.js';
import { floats, ints, simd } from '../ir/instructions.js';

/** An instruction that may read its last operand straight from memory. */
export interface Selected extends Instruction {
  /** The load that was merged into this instruction. The last operand is then the load's address. */
  readonly load?: Instruction;
}

const SIGN_BIT = 1 << 31;

/** The ops that x86-64 has no single instruction for. */
const EXPANSIONS = {
  'simd.not': (x) => simd.xor(x, -1),
  'simd.select': (ifSet, ifClear, mask) => simd.xor(simd.and(simd.xor(ifSet, ifClear), mask), ifClear),
  'ints.neg': (x) => ints.sub(0, x),
  'ints.ne': (a, b) => simd.xor(ints.eq(a, b), -1),
  'ints.le': (a, b) => simd.xor(ints.lt(b, a), -1),
  'floats.abs': (x) => simd.and(x, ~SIGN_BIT),
  'floats.neg': (x) => simd.xor(x, SIGN_BIT),
} satisfies Partial<Record<Op, (...operands: Vector[]) => Vector>>;

export type ExpandedOp = keyof typeof EXPANSIONS;

/**
 * x86-64 converts NaN and any value out of range to -2³¹. This gives 0 for NaN, and 2³¹ - 1 for a value that is too
 * large.
 */
function saturatedInts(x: Vector): Vector {
  const truncated = compute('vector', 'ints.fromFloats', [simd.and(x, floats.eq(x, x))]);
  return simd.xor(truncated, floats.le(2 ** 31, x));
}

function expand(instruction: Instruction): void {
  const { op, operands, result } = instruction;
  const expansion: ((...operands: Vector[]) => Vector) | undefined =
    op === 'ints.fromFloats' ? saturatedInts : EXPANSIONS[op as ExpandedOp];
  if (expansion) emit('copy', [expansion(...(operands as Vector[]))], [], result);
  else append(instruction);
}

const BRANCHES: ReadonlySet<Op> = new Set(['if', 'breakUnless', 'repeatIf']);
/** The ops whose last two operands can be swapped. The order affects at most the payload of a NaN. */
const COMMUTATIVE: ReadonlySet<Op> = new Set([
  'floats.add',
  'floats.mul',
  'floats.addProduct',
  'ints.add',
  'ints.mul',
  'simd.and',
  'simd.or',
  'simd.xor',
]);

const lastTwoSwapped = (operands: readonly Operand[]): Operand[] =>
  operands.with(-2, operands.at(-1)!).with(-1, operands.at(-2)!);

/** Constants are in memory, and only the last operand of a machine instruction can be read from there. */
function withConstantLast(instruction: Instruction): Instruction {
  const { op, operands } = instruction;
  const canSwap = COMMUTATIVE.has(op) && (operands.at(-2) as Local).words;
  return canSwap ? { ...instruction, operands: lastTwoSwapped(operands) } : instruction;
}

/** Merges two instructions into one, if possible. `next` must be the only reader of the result of `last`. */
function merged(last: Selected, next: Instruction, hasBroadcasts: boolean): Selected | undefined {
  if (next.op === 'copy') return { ...last, result: next.result };
  if (BRANCHES.has(next.op) && last.op === 'i32.ne') return { ...next, operands: last.operands };

  const isCommutative = COMMUTATIVE.has(next.op);
  const canRead =
    last.op === 'simd.load'
      ? isCommutative || next.op === 'simd.withQuad'
      : last.op === 'simd.loadSplat' && isCommutative && hasBroadcasts;
  const operands =
    isCommutative && next.operands.at(-1) !== last.result ? lastTwoSwapped(next.operands) : next.operands;
  if (!canRead || operands.at(-1) !== last.result) return undefined;
  return { ...next, operands: operands.with(-1, last.operands[0]!), load: last };
}

/** How often each local is read or written. */
function countMentions(instructions: readonly Instruction[]): Map<Operand | undefined, number> {
  const counts = new Map<Operand | undefined, number>();
  const count = (value: Operand | undefined) => counts.set(value, (counts.get(value) ?? 0) + 1);
  for (const { result, operands } of instructions) {
    count(result);
    operands.forEach(count);
  }
  return counts;
}

/**
 * In the result, a branch either has two operands and tests that they differ, or has one and tests that it is not 0.
 */
export function selectInstructions({ target, instructions }: FunctionCode): Selected[] {
  const expanded = record(target, () => instructions.forEach(expand));
  const mentions = countMentions(expanded);
  const selected: Selected[] = [];
  for (const next of expanded) {
    const last = selected.at(-1);
    const isOnlyReader = last?.result && mentions.get(last.result) === 2 && next.operands.includes(last.result);
    const both = isOnlyReader && merged(last, next, target.name === 'avx512');
    if (both) selected[selected.length - 1] = both;
    else selected.push(withConstantLast(next));
  }
  return selected;
}
