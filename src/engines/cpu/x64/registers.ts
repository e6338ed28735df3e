// Register allocation by linear scan (Poletto and Sarkar, 1999). A value keeps one register, or one stack slot, for its
// whole live range. When registers run out, the value that is used least often is spilled to the stack.
import type { Instruction, Local, Operand } from '../ir/code.js';

/** Where a value is kept. */
export type Home = { readonly register: number } | { readonly slot: number };

interface Life {
  readonly local: Local;
  /** The indices of the first and the last instruction that need the value. */
  readonly start: number;
  end: number;
  /** The number of uses, where a use inside a loop counts `TRIPS_IN_LOOP` times for each level. */
  weight: number;
}

const TRIPS_IN_LOOP = 10;

/** The live ranges, in the order of their starts. */
function livesOf(instructions: readonly Instruction[]): Life[] {
  const lives = new Map<Local, Life>();
  const loops: { readonly start: number; readonly needed: Set<Life> }[] = [];
  let index = 0;
  function mention(local: Operand | undefined): void {
    if (typeof local !== 'object' || local.words) return;
    if (!lives.has(local)) lives.set(local, { local, start: index, end: index, weight: 0 });
    const life = lives.get(local)!;
    life.end = index;
    life.weight += TRIPS_IN_LOOP ** loops.length;
    // A value that is made before a loop and used in it is needed on every iteration, and so until the loop ends.
    loops.find(({ start }) => start > life.start)?.needed.add(life);
  }
  for (const { op, operands, result } of instructions) {
    if (op === 'loop') loops.push({ start: index, needed: new Set() });
    operands.forEach(mention);
    mention(result);
    if (op === 'repeatIf') for (const life of loops.pop()!.needed) life.end = index;
    index++;
  }
  return [...lives.values()];
}

const cheaperToSpill = (a: Life, b: Life): Life =>
  b.weight < a.weight || (b.weight === a.weight && b.end > a.end) ? b : a;

/**
 * Assigns `locations` to as many live ranges as it can. A result may reuse the location of an operand that its
 * instruction reads for the last time.
 */
function scan(lives: readonly Life[], places: readonly number[]): Map<Life, number> {
  const assigned = new Map<Life, number>();
  const free = places.toReversed();
  const active = new Set<Life>();
  const release = (life: Life) => active.delete(life) && free.push(assigned.get(life)!);
  for (const life of lives) {
    for (const other of active) if (other.end <= life.start) release(other);
    if (free.length === 0) {
      const spilled = [...active].reduce(cheaperToSpill, life);
      if (spilled === life) continue;
      release(spilled);
      assigned.delete(spilled);
    }
    assigned.set(life, free.pop()!);
    active.add(life);
  }
  return assigned;
}

export function allocateRegisters(
  instructions: readonly Instruction[],
  registers: Readonly<Record<'i32' | 'vector', readonly number[]>>,
): Map<Local, Home> {
  const lives = livesOf(instructions);
  const homes = new Map<Local, Home>();
  for (const [type, available] of Object.entries(registers)) {
    const ofType = lives.filter(({ local }) => local.type === type);
    for (const [{ local }, register] of scan(ofType, available)) homes.set(local, { register });
  }
  const spilled = lives.filter(({ local }) => !homes.has(local));
  for (const [{ local }, slot] of scan(spilled, [...spilled.keys()])) homes.set(local, { slot });
  return homes;
}
