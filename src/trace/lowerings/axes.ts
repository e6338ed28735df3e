// Axes as TF.js's kernels take them: negative, unordered, or absent for "all".
import * as tf from '@tensorflow/tfjs';
import type { Shape } from '../../runtime/value.js';

/** `[0, 1, ..., length - 1]`. */
export function range(length: number): number[] {
  return Array.from({ length }, (_, index) => index);
}

/** The axes counted from 0, ascending. */
export function parseAxes(axes: number | number[] | null | undefined, shape: Shape): number[] {
  return [...new Set(tf.util.parseAxisParam(axes ?? range(shape.length), [...shape]))].sort((a, b) => a - b);
}

export function parseAxis(axis: number, shape: Shape): number {
  return parseAxes(axis, shape)[0]!;
}
