// Cuts a long axis into pieces. Pieces of equal length form one view with an extra axis, so one operation handles them
// all.
import type { View } from './view.js';

/** `count` pieces of `length` elements along an axis, from the element `start`. */
interface Pieces {
  readonly start: number;
  readonly count: number;
  readonly length: number;
}

/** Some of the pieces that cover an axis. `index` is the number of pieces before them. */
interface NumberedPieces extends Pieces {
  readonly index: number;
}

/** Replaces an axis by two: the piece, and the index within it. */
export function cut(view: View, axis: number, { start, count, length }: Pieces): View {
  const stride = view.strides[axis]!;
  return {
    region: view.region,
    offset: view.offset + start * stride,
    shape: view.shape.toSpliced(axis, 1, count, length),
    strides: view.strides.toSpliced(axis, 1, length * stride, stride),
  };
}

/** Covers `total` elements with pieces of `length`, and a shorter one for what is left. */
export function piecesOf(total: number, length: number): NumberedPieces[] {
  const [count, rest] = [Math.floor(total / length), total % length];
  return [
    { index: 0, start: 0, count, length },
    { index: count, start: total - rest, count: 1, length: rest },
  ].filter((pieces) => pieces.count * pieces.length > 0);
}

/** Covers `total` elements with pieces of about `wanted`. They are all equal if a nearby length divides `total`. */
export function evenPieces(total: number, wanted: number): NumberedPieces[] {
  const longest = Math.ceil(wanted);
  for (let length = longest; length > longest / 2; length--) if (total % length === 0) return piecesOf(total, length);
  return piecesOf(total, longest);
}

export function countOf(all: readonly Pieces[]): number {
  return all.reduce((sum, { count }) => sum + count, 0);
}
