// Reading and writing four elements of a strided tensor at a time. Every element takes four bytes, a bool too.
import { type Shape, sizeOf } from '../../../runtime/value.js';
import type { I32, V128 } from '../assembler/builder.js';
import { f32x4, i32, v128 } from '../assembler/instructions.js';

export const LANES = 4;
export const ELEMENT_BYTES = 4;

/** A place in a tensor. Offsets and strides count elements, and are known when the code is written. */
export interface Cursor {
  readonly address: I32;
  readonly offset: number;
  readonly strides: readonly number[];
}

export function cursorAt(address: I32, strides: readonly number[]): Cursor {
  return { address, offset: 0, strides };
}

/** Moves by a known distance, which costs no instruction. */
export function shifted(cursor: Cursor, axis: number, count: number): Cursor {
  return { ...cursor, offset: cursor.offset + count * cursor.strides[axis]! };
}

/** Moves by a distance that is known only when the code runs. */
export function moved(cursor: Cursor, axis: number, count: I32): Cursor {
  const bytes = cursor.strides[axis]! * ELEMENT_BYTES;
  return bytes === 0 ? cursor : { ...cursor, address: i32.add(cursor.address, i32.mul(count, bytes)) };
}

/** Moves by as many elements as the int32 at `distance` says. */
export function displaced(cursor: Cursor, distance: Cursor): Cursor {
  return { ...cursor, address: i32.add(cursor.address, i32.mul(i32.load(...locate(distance)), ELEMENT_BYTES)) };
}

/** An instruction's own offset cannot be negative. */
function locate({ address, offset }: Cursor, further = 0): [address: I32, offset: number] {
  const bytes = (offset + further) * ELEMENT_BYTES;
  return bytes >= 0 ? [address, bytes] : [i32.add(address, bytes), 0];
}

/** One element, in every lane. */
export function loadSplat(cursor: Cursor): V128 {
  return v128.load32Splat(...locate(cursor));
}

/** Four neighbours in memory, from `further` elements on. */
export function loadVector(cursor: Cursor, further = 0): V128 {
  return v128.load(...locate(cursor, further));
}

/** `count` elements along `axis`. The lanes past them hold anything: memory is laid out with room to overrun. */
export function load(cursor: Cursor, axis: number, count: number): V128 {
  const stride = cursor.strides[axis]!;
  if (stride === 0 || count === 1) return loadSplat(cursor);
  if (stride === 1) return loadVector(cursor);
  let lanes = loadSplat(cursor);
  for (let lane = 1; lane < count; lane++) lanes = v128.load32Lane(...locate(cursor, lane * stride), lanes, lane);
  return lanes;
}

export function store(cursor: Cursor, axis: number, count: number, value: V128): void {
  const stride = cursor.strides[axis]!;
  if (stride === 1 && count === LANES) {
    v128.store(...locate(cursor), value);
    return;
  }
  const hasPair = stride === 1 && count >= 2;
  if (hasPair) v128.store64Lane(...locate(cursor), value, 0);
  for (let lane = hasPair ? 2 : 0; lane < count; lane++) {
    v128.store32Lane(...locate(cursor, lane * stride), value, lane);
  }
}

export type Addition = (a: V128, b: V128) => V128;

/** Adds to what is there. */
export function accumulate(cursor: Cursor, axis: number, count: number, value: V128, add: Addition = f32x4.add): void {
  if (cursor.strides[axis] !== 0) {
    store(cursor, axis, count, add(load(cursor, axis, count), value));
    return;
  }
  // Every lane goes to the same element.
  for (let lane = 0; lane < count; lane++) v128.store32Lane(...locate(cursor), add(loadSplat(cursor), value), lane);
}

/** How many vectors cover a shape, when they lie along its last axis. */
export function vectorCount(shape: Shape): number {
  return sizeOf(shape.slice(0, -1)) * Math.ceil(shape.at(-1)! / LANES);
}

/** Cuts `length` elements into vectors. */
export function vectorsOf(length: number): { start: number; count: number }[] {
  return Array.from({ length: Math.ceil(length / LANES) }, (_, vector) => ({
    start: vector * LANES,
    count: Math.min(LANES, length - vector * LANES),
  }));
}
