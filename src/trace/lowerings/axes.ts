// Axes as TF.js's kernels take them: negative, unordered, or absent for "all".
import * as tf from '@tensorflow/tfjs';
import type { Shape } from '../../runtime/value.js';

/** `[0, 1, ..., length - 1]`. */
export function range(length: number): number[] {
  return Array.from({ length }, (_, index) => index);
}

/** The permutation that takes the axis at `from` to position `to`, and keeps the order of the rest. */
export function axisMove(rank: number, from: number, to: number): number[] {
  return range(rank).toSpliced(from, 1).toSpliced(to, 0, from);
}

/** `shape` with length 1 along `axes`. */
export function collapsed(shape: Shape, axes: readonly number[]): number[] {
  return shape.map((length, axis) => (axes.includes(axis) ? 1 : length));
}

/** The axes counted from 0, ascending. */
export function parseAxes(axes: number | number[] | null | undefined, shape: Shape): number[] {
  return [...new Set(tf.util.parseAxisParam(axes ?? range(shape.length), [...shape]))].sort((a, b) => a - b);
}

export function parseAxis(axis: number, shape: Shape): number {
  return parseAxes(axis, shape)[0]!;
}
