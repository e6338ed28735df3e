// Nested loops that move several cursors in step. Lengths are known when the code is written, so the short last
// tile of an axis gets code of its own, and no loop tests for an edge.
import type { Shape } from '../../../runtime/value.js';
import { doWhile, type I32, mutable, when } from '../assembler/builder.js';
import { forRange, i32 } from '../assembler/instructions.js';
import { type Cursor, ELEMENT_BYTES, moved, shifted } from './cursor.js';
import type { Share } from './kernel.js';

/** One loop: along `axis`, in tiles of `step`. An inner level may walk the same axis again, within the tile. */
export interface Level {
  readonly axis: number;
  readonly step: number;
  readonly isUnrolled?: boolean;
  /** How many times the body is written out inside the loop. */
  readonly copies?: number;
}

/** A box of elements: its corner in each tensor, and its lengths. */
export interface Tile {
  readonly cursors: readonly Cursor[];
  readonly shape: Shape;
}

// Enough for the threads to finish together, and few enough that finding a unit's place costs nothing.
const ENOUGH_UNITS = 48;

const tripsOf = (shape: Shape, { axis, step }: Level): number => Math.ceil(shape[axis]! / step);

export function walk(tile: Tile, [level, ...inner]: readonly Level[], body: (tile: Tile) => void): void {
  if (!level) {
    body(tile);
    return;
  }
  const { axis, step } = level;
  const length = tile.shape[axis]!;
  const visit = (cursors: readonly Cursor[], count: number) =>
    walk({ cursors, shape: tile.shape.with(axis, count) }, inner, body);
  const from = (start: number) => tile.cursors.map((cursor) => shifted(cursor, axis, start));

  const trips = Math.floor(length / step);
  if (trips === 1 || level.isUnrolled) for (let trip = 0; trip < trips; trip++) visit(from(trip * step), step);
  else if (trips > 1) repeat(tile.cursors, level, trips, (cursors) => visit(cursors, step));
  if (length % step > 0) visit(from(trips * step), length % step);
}

/**
 * The first address that moves also counts the trips. Its test ends each copy of the body, which keeps V8 from moving
 * every copy's loads to the top and running out of registers. The other addresses move once for all the copies.
 */
function repeat(start: readonly Cursor[], level: Level, trips: number, body: (cursors: Cursor[]) => void): void {
  const { axis, step, copies = 1 } = level;
  const moving = start.map(({ address, strides }) => {
    const bytes = strides[axis]! * step * ELEMENT_BYTES;
    return bytes === 0 ? undefined : { bytes, address: mutable(address) };
  });
  const [counter = { bytes: 1, address: mutable(0) }, ...others] = moving.filter((each) => each !== undefined);
  const end = i32.add(counter.address, trips * counter.bytes);
  const writeCopy = (copy: number) => {
    const cursors = start.map((cursor, place) => ({ ...cursor, address: moving[place]?.address ?? cursor.address }));
    body(cursors.map((cursor, place) => (moving[place] === counter ? cursor : shifted(cursor, axis, copy * step))));
    counter.address.set(i32.add(counter.address, counter.bytes));
    if (copy === copies - 1) for (const { address, bytes } of others) address.set(i32.add(address, copies * bytes));
    return i32.ne(counter.address, end);
  };
  doWhile(...Array.from({ length: copies }, (_, copy) => () => writeCopy(copy)));
}

/** Loops whose outermost levels are flattened into a kernel's units. */
export class SharedLoops {
  readonly units: number = 1;
  readonly #shape: Shape;
  readonly #shared: Level[] = [];
  readonly #inner: readonly Level[];

  /** The `independent` levels walk different axes, and no two of their tiles write the same element. */
  constructor(shape: Shape, independent: readonly Level[], inner: readonly Level[]) {
    for (const level of independent) {
      if (this.units >= ENOUGH_UNITS) break;
      this.units *= tripsOf(shape, level);
      this.#shared.push(level);
    }
    this.#shape = shape;
    this.#inner = [...independent.slice(this.#shared.length), ...inner];
  }

  walk(cursors: readonly Cursor[], { begin, end }: Share, body: (tile: Tile) => void): void {
    const whole = { cursors, shape: this.#shape };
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
    const start = i32.mul(i32.divU(unit, unitsInTrip), step);
    const cursors = tile.cursors.map((cursor) => moved(cursor, axis, start));
    const rest = i32.remU(unit, unitsInTrip);
    const visit = (count: number) => () =>
      this.#enter({ cursors, shape: tile.shape.with(axis, count) }, depth + 1, rest, unitsInTrip, body);
    const tail = length % step;
    if (tail === 0 || length < step) visit(Math.min(length, step))();
    else when(i32.ne(start, length - tail), visit(step), visit(tail));
  }
}

/** A shape, and the strides of several tensors over it. */
export interface Layout {
  readonly shape: Shape;
  readonly strides: readonly (readonly number[])[];
}

/** Joins the neighbours, among the axes from `begin` up to `end`, that every tensor walks as one. One always stays. */
export function mergeAxes({ shape, strides }: Layout, begin = 0, end = shape.length): Layout {
  const merged: { length: number; strides: number[] }[] = [];
  for (let axis = begin; axis < end; axis++) {
    const next = { length: shape[axis]!, strides: strides.map((each) => each[axis]!) };
    if (next.length === 1) continue;
    const continues = merged.at(-1)?.strides.every((stride, place) => stride === next.strides[place]! * next.length);
    if (continues) next.length *= merged.pop()!.length;
    merged.push(next);
  }
  if (merged.length === 0) merged.push({ length: 1, strides: strides.map(() => 0) });
  return {
    shape: shape.toSpliced(begin, end - begin, ...merged.map(({ length }) => length)),
    strides: strides.map((each, place) =>
      each.toSpliced(begin, end - begin, ...merged.map((axis) => axis.strides[place]!)),
    ),
  };
}
