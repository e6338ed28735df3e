// Register allocation by linear scan (Poletto and Sarkar, 1999). A value keeps one register, or one stack slot, for its
// whole live range. When registers run out, the value that is used least often is spilled to the stack.
import type { Instruction, Local, Operand } from '../ir/code.js';

/** Where a value is kept. */
export type Location = { readonly register: number } | { readonly slot: number };

interface LiveRange {
  readonly local: Local;
  /** The indices of the first and the last instruction that need the value. */
  readonly start: number;
  end: number;
  /** The number of uses, where a use inside a loop counts `TRIPS_IN_LOOP` times for each level. */
  weight: number;
}

const TRIPS_IN_LOOP = 10;

/** The live ranges, in the order of their starts. */
function liveRangesOf(instructions: readonly Instruction[]): LiveRange[] {
  const ranges = new Map<Local, LiveRange>();
  const loops: { readonly start: number; readonly needed: Set<LiveRange> }[] = [];
  let index = 0;
  function mention(local: Operand | undefined): void {
    if (typeof local !== 'object' || local.words) return;
    if (!ranges.has(local)) ranges.set(local, { local, start: index, end: index, weight: 0 });
    const range = ranges.get(local)!;
    range.end = index;
    range.weight += TRIPS_IN_LOOP ** loops.length;
    // A value that is made before a loop and used in it is needed on every iteration, and so until the loop ends.
    loops.find(({ start }) => start > range.start)?.needed.add(range);
  }
  for (const { op, operands, result } of instructions) {
    if (op === 'loop') loops.push({ start: index, needed: new Set() });
    operands.forEach(mention);
    mention(result);
    if (op === 'repeatIf') for (const range of loops.pop()!.needed) range.end = index;
    index++;
  }
  return [...ranges.values()];
}

const cheaperToSpill = (a: LiveRange, b: LiveRange): LiveRange =>
  b.weight < a.weight || (b.weight === a.weight && b.end > a.end) ? b : a;

/**
 * Assigns `locations` to as many live ranges as it can. A result may reuse the location of an operand that its
 * instruction reads for the last time.
 */
function scan(ranges: readonly LiveRange[], locations: readonly number[]): Map<LiveRange, number> {
  const assigned = new Map<LiveRange, number>();
  const free = locations.toReversed();
  const active = new Set<LiveRange>();
  const release = (range: LiveRange) => active.delete(range) && free.push(assigned.get(range)!);
  for (const range of ranges) {
    for (const other of active) if (other.end <= range.start) release(other);
    if (free.length === 0) {
      const spilled = [...active].reduce(cheaperToSpill, range);
      if (spilled === range) continue;
      release(spilled);
      assigned.delete(spilled);
    }
    assigned.set(range, free.pop()!);
    active.add(range);
  }
  return assigned;
}

export function allocateRegisters(
  instructions: readonly Instruction[],
  registers: Readonly<Record<'i32' | 'vector', readonly number[]>>,
): Map<Local, Location> {
  const ranges = liveRangesOf(instructions);
  const locations = new Map<Local, Location>();
  for (const [type, available] of Object.entries(registers)) {
    const ofType = ranges.filter(({ local }) => local.type === type);
    for (const [{ local }, register] of scan(ofType, available)) locations.set(local, { register });
  }
  const spilled = ranges.filter(({ local }) => !locations.has(local));
  for (const [{ local }, slot] of scan(spilled, [...spilled.keys()])) locations.set(local, { slot });
  return locations;
}
