// Sums, maxima and similar reductions, as folds over views.
import type { Reduction } from '../../../graph/ops.js';
import { type DType, type Shape, sizeOf } from '../../../runtime/value.js';
import type { FunctionName } from '../kernels/elementwise.js';
import type { Fold } from '../kernels/reduce.js';
import { bitsOf, type Operations } from './operations.js';
import { countOf, cut, evenPieces } from './pieces.js';
import { broadcast, indices, pickAxes, repeated, reshaped, scratch, type View } from './view.js';

const FOLDS = {
  sum: { float32: ['add', 0], int32: ['addInt', 0] },
  prod: { float32: ['mul', 1], int32: ['mulInt', 1] },
  max: { float32: ['max', -Infinity], int32: ['maxInt', -(2 ** 31)] },
  min: { float32: ['min', Infinity], int32: ['minInt', 2 ** 31 - 1] },
} satisfies Record<Reduction, Record<string, [name: FunctionName, identity: number]>>;

// The number of elements in one partial result. Along the last axis they are spread over sixteen totals.
const PIECE_LENGTH = { acrossRows: 512, alongRows: 8192 };

/** Drops the axes of length 1, so that the kernel's vectors lie along a longer axis. */
function foldInto(ops: Operations, result: View, x: View, how: Fold): View {
  const long = [...x.shape.keys()].filter((axis) => x.shape[axis] !== 1);
  const axes = how.axes.filter((axis) => long.includes(axis)).map((axis) => long.indexOf(axis));
  if (axes.length === 0) return ops.copyInto(result, x);
  const operands = [pickAxes(x, long)];
  ops.add({ kind: 'reduce', fold: { ...how, axes }, operands, result: pickAxes(broadcast(result, x.shape), long) });
  return result;
}

/**
 * Folds `x` along `axes`, which keep a length of 1. A long fold first computes partial results, which threads can share
 * and which reduce the rounding error. The pieces depend on the shape alone.
 */
export function fold(
  ops: Operations,
  x: View,
  axes: readonly number[],
  kind: Reduction,
  dtype: DType = 'float32',
): View {
  const [name, identity] = FOLDS[kind][dtype === 'float32' ? dtype : 'int32'];
  const foldedShape = x.shape.map((length, axis) => (axes.includes(axis) ? 1 : length));
  const count = sizeOf(axes.map((axis) => x.shape[axis]!));
  if (count === 0) return broadcast(ops.literal(identity, dtype), foldedShape);
  if (count === 1) return x;

  const how = { name, identity: bitsOf(identity, dtype), axes };
  const isAlongRows = axes.includes(x.shape.findLastIndex((length) => length > 1));
  const pieceLength = isAlongRows ? PIECE_LENGTH.alongRows : PIECE_LENGTH.acrossRows;
  if (count <= 2 * pieceLength) return foldInto(ops, scratch(foldedShape), x, how);

  // The first folded axis is split into the piece and the index within it. A second fold then combines the pieces.
  const first = axes.find((axis) => x.shape[axis]! > 1)!;
  const all = evenPieces(x.shape[first]!, (pieceLength * x.shape[first]!) / count);
  const partials = scratch(foldedShape.with(first, countOf(all)));
  const withinPiece = { ...how, axes: axes.map((axis) => (axis >= first ? axis + 1 : axis)) };
  for (const pieces of all) {
    const results = cut(partials, first, { start: pieces.index, count: pieces.count, length: 1 });
    foldInto(ops, results, cut(x, first, pieces), withinPiece);
  }
  return fold(ops, partials, [first], kind, dtype);
}

/** Adds up the partial results that lie along the first axis. */
export function sumOfPartials(ops: Operations, partials: View): View {
  const [count, ...shape] = partials.shape;
  return ops.reshape(fold(ops, ops.reshape(partials, [count!, sizeOf(shape)]), [0], 'sum'), shape);
}

/** Reduces `x` along `axes`. Adjacent axes that are both folded, or both kept, are merged first. */
export function reduce(ops: Operations, x: View, axes: readonly number[], kind: Reduction, dtype: DType): View {
  const runs: { length: number; isFolded: boolean }[] = [];
  for (const [axis, length] of x.shape.entries()) {
    if (length === 1) continue;
    const isFolded = axes.includes(axis);
    const run = runs.at(-1);
    if (run?.isFolded === isFolded) run.length *= length;
    else runs.push({ length, isFolded });
  }
  const mergedShape = runs.map(({ length }) => length);
  const foldedAxes = [...runs.keys()].filter((axis) => runs[axis]!.isFolded);
  const keptShape = x.shape.filter((_, axis) => !axes.includes(axis));
  return ops.reshape(fold(ops, ops.reshape(x, mergedShape), foldedAxes, kind, dtype), keptShape);
}

/** The first index of the largest number, or 0 if every element is NaN. */
export function argMax(ops: Operations, x: View, axis: number, dtype: DType): View {
  const isFloat = dtype === 'float32';
  const length = x.shape[axis]!;
  const numbers = isFloat ? ops.map('atLeast', ops.literal(-Infinity), x) : x;
  const largest = repeated(reduce(ops, numbers, [axis], 'max', dtype), axis, [1]);
  const trailing: Shape = x.shape.slice(axis + 1).map(() => 1);
  const positions = reshaped(indices([length]), [length, ...trailing])!;
  const none = ops.literal(length, 'int32');
  const candidates = ops.map('select', ops.map(isFloat ? 'equal' : 'equalInt', x, largest), positions, none);
  const first = reduce(ops, candidates, [axis], 'min', 'int32');
  return ops.map('keepIf', ops.map('lessInt', first, none), first);
}
