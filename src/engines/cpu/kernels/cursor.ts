// Reads and writes a strided tensor, one vector at a time. Every element takes four bytes, even a bool.
import { type Shape, sizeOf } from '../../../runtime/value.js';
import { currentTarget, type I32, type Vector } from '../ir/builder.js';
import { floats, i32, simd } from '../ir/instructions.js';
import { QUAD, type Target } from '../target.js';

export const ELEMENT_BYTES = 4;
/** The elements in a cache line. */
export const LINE_ELEMENTS = 16;

/** A position in a tensor. Offsets and strides count elements, and are known at compile time. */
export interface Cursor {
  readonly address: I32;
  readonly offset: number;
  readonly strides: readonly number[];
}

export function cursorAt(address: I32, strides: readonly number[]): Cursor {
  return { address, offset: 0, strides };
}

/** Moves by a distance that is known at compile time, which costs no instruction. */
export function shifted(cursor: Cursor, axis: number, count: number): Cursor {
  return { ...cursor, offset: cursor.offset + count * cursor.strides[axis]! };
}

/** Moves by a distance that is known only at run time. */
export function moved(cursor: Cursor, axis: number, count: I32): Cursor {
  const bytes = cursor.strides[axis]! * ELEMENT_BYTES;
  return bytes === 0 ? cursor : { ...cursor, address: i32.add(cursor.address, i32.mul(count, bytes)) };
}

/** Moves by the number of elements in the int32 that `distance` points at. */
export function displaced(cursor: Cursor, distance: Cursor): Cursor {
  return { ...cursor, address: i32.add(cursor.address, i32.mul(i32.load(...locate(distance)), ELEMENT_BYTES)) };
}

/**
 * An instruction's offset must fit in 31 bits. A negative or larger offset is added to the address, which wraps around.
 */
function locate({ address, offset }: Cursor, further = 0): [address: I32, offset: number] {
  const bytes = (offset + further) * ELEMENT_BYTES;
  return bytes >= 0 && bytes < 2 ** 31 ? [address, bytes] : [i32.add(address, bytes), 0];
}

/** Loads one element into every lane. */
export function loadSplat(cursor: Cursor): Vector {
  return simd.loadSplat(...locate(cursor));
}

/** Loads consecutive elements, starting `further` elements past the cursor. */
export function loadVector(cursor: Cursor, further = 0): Vector {
  return simd.load(...locate(cursor, further), currentTarget().lanes);
}

/** Prefetches the cursor's cache line, which may lie outside any tensor. It does nothing in WebAssembly. */
export function prefetch(cursor: Cursor): void {
  if (currentTarget().name !== 'wasm') simd.prefetch(...locate(cursor));
}

/** Builds a vector of `count` lanes from quads. `quadFrom` gives the quad that starts at a lane. */
function joinQuads(count: number, quadFrom: (start: number) => Vector): Vector {
  let joined = quadFrom(0);
  for (let start = QUAD; start < count; start += QUAD) joined = simd.withQuad(joined, quadFrom(start), start / QUAD);
  return joined;
}

/** Loads `count` elements along `axis`. The other lanes are undefined. Tensors are padded, so a load may overrun. */
export function load(cursor: Cursor, axis: number, count: number): Vector {
  const stride = cursor.strides[axis]!;
  if (stride === 0 || count === 1) return loadSplat(cursor);
  if (stride === 1) return loadVector(cursor);
  return joinQuads(count, (start) => {
    let quad = loadSplat(shifted(cursor, axis, start));
    for (let lane = 1; lane < Math.min(QUAD, count - start); lane++) {
      quad = simd.loadLane(...locate(cursor, (start + lane) * stride), quad, lane);
    }
    return quad;
  });
}

/** Gives the results of `load` at the cursor and at the next three elements in memory, with a quarter of the loads. */
export function loadTransposed(cursor: Cursor, axis: number, count: number): Vector[] {
  const quadAt = (index: number) => simd.load(...locate(shifted(cursor, axis, Math.min(index, count - 1))), QUAD);
  const [a, b, c, d] = [0, 1, 2, 3].map((lane) => joinQuads(count, (start) => quadAt(start + lane)));
  return ([0, 2] as const).flatMap((first) => {
    const pair = [first, first + 1, first, first + 1] as const;
    const [ab, cd] = [simd.shuffle(a!, b!, pair), simd.shuffle(c!, d!, pair)];
    return [simd.shuffle(ab, cd, [0, 2, 0, 2]), simd.shuffle(ab, cd, [1, 3, 1, 3])];
  });
}

export function store(cursor: Cursor, axis: number, count: number, value: Vector): void {
  const stride = cursor.strides[axis]!;
  const { name, lanes } = currentTarget();
  if (stride === 1 && (count === lanes || name === 'avx512')) {
    simd.store(...locate(cursor), value, count);
    return;
  }
  for (let start = 0; start < count; start += QUAD) {
    const [quad, inQuad] = [simd.quad(value, start / QUAD), Math.min(QUAD, count - start)];
    const together = stride === 1 ? 2 ** Math.floor(Math.log2(inQuad)) : 1;
    simd.store(...locate(cursor, start * stride), quad, together);
    for (let lane = together; lane < inQuad; lane++) {
      simd.storeLane(...locate(cursor, (start + lane) * stride), quad, lane);
    }
  }
}

export type Addition = (a: Vector, b: Vector) => Vector;

/** Adds to the elements in memory. */
export function accumulate(
  cursor: Cursor,
  axis: number,
  count: number,
  value: Vector,
  add: Addition = floats.add,
): void {
  if (cursor.strides[axis] !== 0) {
    store(cursor, axis, count, add(load(cursor, axis, count), value));
    return;
  }
  // Every lane goes to the same element.
  for (let lane = 0; lane < count; lane++) {
    const quad = simd.quad(value, Math.floor(lane / QUAD));
    simd.storeLane(...locate(cursor), add(loadSplat(cursor), quad), lane % QUAD);
  }
}

/** The number of vectors that cover a shape along its last axis. */
export function vectorCount(shape: Shape, { lanes }: Target): number {
  return sizeOf(shape.slice(0, -1)) * Math.ceil(shape.at(-1)! / lanes);
}

/** Cuts `length` elements into vectors. */
export function vectorsOf(length: number): { start: number; count: number }[] {
  const { lanes } = currentTarget();
  return Array.from({ length: Math.ceil(length / lanes) }, (_, vector) => ({
    start: vector * lanes,
    count: Math.min(lanes, length - vector * lanes),
  }));
}
