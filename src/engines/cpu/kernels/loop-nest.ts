// Nested loops that move several cursors together. Lengths are known at compile time, so the short last tile of an axis
// gets its own code, and no loop tests for an edge.
import type { Shape } from '../../../runtime/value.js';
import { doWhile, type I32, type Mutable, mutable, when } from '../ir/builder.js';
import { forRange, i32 } from '../ir/instructions.js';
import { type Cursor, cursorAt, ELEMENT_BYTES, moved, shifted } from './cursor.js';
import type { Share } from './kernel.js';

/** A shape, and the strides of several tensors over it. */
export interface Layout {
  readonly shape: Shape;
  readonly strides: readonly (readonly number[])[];
}

/** One loop, which walks `axis` in tiles of `step`. An inner level may walk the same axis again, within the tile. */
export interface Level {
  readonly axis: number;
  readonly step: number;
  /** Unrolls the loop completely. */
  readonly isUnrolled?: boolean;
  /** The number of copies of the body inside the loop. */
  readonly copies?: number;
}

/** A block of elements: the position of its first element in each tensor, and its shape. */
export interface Tile {
  readonly cursors: readonly Cursor[];
  readonly shape: Shape;
}

// This many units let the threads finish together, while decoding a unit's position still costs next to nothing.
const ENOUGH_UNITS = 48;

const tripsOf = (shape: Shape, { axis, step }: Level): number => Math.ceil(shape[axis]! / step);

/** A step of at most `most` that cuts `length` into nearly equal parts, so that the last part is not tiny. */
export const evenStep = (length: number, most: number): number => Math.ceil(length / Math.ceil(length / most));

/** Moves the tile by a distance that is known at compile time, which costs no instruction. */
export function shiftedTile({ cursors, shape }: Tile, axis: number, count: number): Tile {
  return { cursors: cursors.map((cursor) => shifted(cursor, axis, count)), shape };
}

/**
 * Emits a loop for each level, outermost first. It calls `body` once for each place in the code that needs a tile's
 * instructions, such as a full tile and a short last one.
 */
export function walk(tile: Tile, [level, ...inner]: readonly Level[], body: (tile: Tile) => void): void {
  if (!level) {
    body(tile);
    return;
  }
  const { axis, step } = level;
  const length = tile.shape[axis]!;
  const visit = (cursors: readonly Cursor[], count: number) =>
    walk({ cursors, shape: tile.shape.with(axis, count) }, inner, body);
  const from = (start: number) => shiftedTile(tile, axis, start).cursors;

  const trips = Math.floor(length / step);
  if (trips === 1 || level.isUnrolled) for (let trip = 0; trip < trips; trip++) visit(from(trip * step), step);
  else if (trips > 1) repeat(tile.cursors, level, trips, (cursors) => visit(cursors, step));
  if (length % step > 0) visit(from(trips * step), length % step);
}

/** An address that a loop moves, and by how much on each iteration. */
interface Pointer {
  readonly address: Mutable<'i32'>;
  readonly bytes: number;
}

/**
 * Writes this loop, here with two copies of the body:
 *
 *     do { body(counter, others); if (++counter == end) break;
 *          body(counter, others + 1); others += 2; } while (++counter != end)
 *
 * The counter is the first address that moves. A test after each copy keeps V8 from moving every copy's loads to the
 * top and running out of registers.
 */
function repeat(start: readonly Cursor[], level: Level, trips: number, body: (cursors: Cursor[]) => void): void {
  const { axis, step, copies = 1 } = level;
  const pointers = start.map(({ address, strides }): Pointer | undefined => {
    const bytes = strides[axis]! * step * ELEMENT_BYTES;
    return bytes === 0 ? undefined : { bytes, address: mutable(address) };
  });
  const [counter = { bytes: 1, address: mutable(0) }, ...others] = pointers.filter((each) => each !== undefined);
  const end = i32.add(counter.address, trips * counter.bytes);

  const advance = ({ address, bytes }: Pointer, times: number) => address.set(i32.add(address, times * bytes));
  const cursorsIn = (copy: number): Cursor[] =>
    start.map((cursor, index) => {
      const pointer = pointers[index];
      if (!pointer) return cursor;
      return shifted({ ...cursor, address: pointer.address }, axis, pointer === counter ? 0 : copy * step);
    });
  const writeCopy = (copy: number) => () => {
    body(cursorsIn(copy));
    advance(counter, 1);
    if (copy === copies - 1) for (const pointer of others) advance(pointer, copies);
    return i32.ne(counter.address, end);
  };
  doWhile(...Array.from({ length: copies }, (_, copy) => writeCopy(copy)));
}

/**
 * A kernel's loops. The outermost ones are flattened into a single count of units, and each call computes a range of
 * those.
 */
export class SharedLoops {
  readonly units: number = 1;
  readonly #layout: Layout;
  readonly #shared: Level[] = [];
  readonly #inner: readonly Level[];

  /** The first `independent` levels walk different axes, and no two of their tiles write the same element. */
  constructor(layout: Layout, levels: readonly Level[], independent: number) {
    for (const level of levels.slice(0, independent)) {
      if (this.units >= ENOUGH_UNITS) break;
      this.units *= tripsOf(layout.shape, level);
      this.#shared.push(level);
    }
    this.#layout = layout;
    this.#inner = levels.slice(this.#shared.length);
    this.#shared = this.#shared.filter((level) => tripsOf(layout.shape, level) > 1);
  }

  /** `addresses` has the address of each of the layout's tensors. */
  walk(addresses: readonly I32[], { begin, end }: Share, body: (tile: Tile) => void): void {
    const { shape, strides } = this.#layout;
    const whole = { shape, cursors: addresses.map((address, tensor) => cursorAt(address, strides[tensor]!)) };
    if (this.units === 1) walk(whole, this.#inner, body);
    else forRange(begin, end, (unit) => this.#enter(whole, 0, unit, this.units, body));
  }

  /** Narrows `tile`, which holds `units` units, to the one numbered `unit`. */
  #enter(tile: Tile, depth: number, unit: I32, units: number, body: (tile: Tile) => void): void {
    const level = this.#shared[depth];
    if (!level) {
      walk(tile, this.#inner, body);
      return;
    }
    const { axis, step } = level;
    const length = tile.shape[axis]!;
    const unitsInTrip = units / tripsOf(tile.shape, level);
    const start = i32.mul(unitsInTrip === 1 ? unit : i32.divU(unit, unitsInTrip), step);
    const cursors = tile.cursors.map((cursor) => moved(cursor, axis, start));
    const rest = unitsInTrip === 1 ? unit : i32.remU(unit, unitsInTrip);
    const visit = (count: number) => () =>
      this.#enter({ cursors, shape: tile.shape.with(axis, count) }, depth + 1, rest, unitsInTrip, body);
    const tail = length % step;
    if (tail === 0 || length < step) visit(Math.min(length, step))();
    else when(i32.ne(start, length - tail), visit(step), visit(tail));
  }
}

/** Moves axis `from` to index `to`. */
export function withAxisAt({ shape, strides }: Layout, from: number, to: number): Layout {
  const move = (values: readonly number[]) => values.toSpliced(from, 1).toSpliced(to, 0, values[from]!);
  return { shape: move(shape), strides: strides.map(move) };
}

/**
 * Among the axes from `begin` up to `end`, merges adjacent ones that every tensor can walk with a single stride. At
 * least one axis remains.
 */
export function mergeAxes({ shape, strides }: Layout, begin = 0, end = shape.length): Layout {
  const merged: { length: number; strides: number[] }[] = [];
  for (let axis = begin; axis < end; axis++) {
    const next = { length: shape[axis]!, strides: strides.map((each) => each[axis]!) };
    if (next.length === 1) continue;
    const continues = merged.at(-1)?.strides.every((stride, index) => stride === next.strides[index]! * next.length);
    if (continues) next.length *= merged.pop()!.length;
    merged.push(next);
  }
  if (merged.length === 0) merged.push({ length: 1, strides: strides.map(() => 0) });
  return {
    shape: shape.toSpliced(begin, end - begin, ...merged.map(({ length }) => length)),
    strides: strides.map((each, index) =>
      each.toSpliced(begin, end - begin, ...merged.map((axis) => axis.strides[index]!)),
    ),
  };
}
