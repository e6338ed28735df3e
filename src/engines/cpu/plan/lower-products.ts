// Decides how a product's operands are laid out in memory, and whether to cut a long sum into pieces.
import type { OpAttrs } from '../../../graph/ops.js';
import { sizeOf } from '../../../runtime/value.js';
import { LINE_ELEMENTS } from '../kernels/cursor.js';
import { type Panels, panelsFor } from '../kernels/product.js';
import { QUAD } from '../target.js';
import { sumOfPartials } from './lower-reductions.js';
import type { Operations } from './operations.js';
import { packed, panelsOf } from './pack.js';
import { countOf, cut, evenPieces } from './pieces.js';
import { broadcast, distinct, moveAxis, narrow, repeated, scratch, type View } from './view.js';

// Rows of `b` defeat the prefetcher and evict each other if they are more than two cache lines and more than four
// panels apart.
const NEAR_ROWS = 32;
const NEAR_PANELS = 4;
// That does not matter if `b` fits the first-level cache, or is read only a few times.
const SMALL_ELEMENTS = 2048;
const FEW_READS = 8;

// If `a` is read down its columns and spans more elements than the second-level cache holds, it is evicted between one
// panel of `b` and the next. It is then packed into rows of one cache line, if there are enough panels to repay the
// copy.
const LONGEST_WALK = 2 ** 17;
const MANY_COLUMNS = 128;

// The depth of one piece of a long sum, and the most elements that the pieces' results may take together.
const PIECE_DEPTH = 512;
const MOST_PARTIAL_ELEMENTS = 2 ** 21;
const FEWEST_PIECES = 4;

/** The number of rows of the result that share each element of `b`. */
const readsOf = (b: View): number => sizeOf(b.shape.slice(0, -1)) / sizeOf(distinct(b).shape.slice(0, -1));
const liesInRows = (b: View): boolean => b.shape.at(-1) === 1 || b.strides.at(-1) === 1;

/** The kernel needs contiguous rows, and is faster when they lie close together. */
function shouldPack(b: View, width: number): boolean {
  const hasFarRows = Math.abs(b.strides.at(-2)!) > Math.max(NEAR_ROWS, NEAR_PANELS * width);
  return !liesInRows(b) || (hasFarRows && sizeOf(distinct(b).shape) > SMALL_ELEMENTS && readsOf(b) > FEW_READS);
}

/** Chooses the panels for `b: [...outer, ...depth, columns]`, and packs `b` into them if necessary. */
export function inPanels(ops: Operations, b: View, outerRank: number): { b: View; panels: Panels } {
  const panels = panelsFor(ops.target, readsOf(b), b.shape.at(-1)!, sizeOf(b.shape));
  return { b: shouldPack(b, panels.width) ? packed(ops, b, outerRank, panels.width) : b, panels };
}

/** `a: [...outer, ...depth]` times `b: [...outer, ...depth, columns]`, into `result: [...outer, columns]`. */
function multiplyInto(ops: Operations, result: View, a: View, given: View): View {
  const { b, panels } = inPanels(ops, given, result.shape.length - 1);
  return ops.add({ kind: 'product', operands: [a, b], result, panels });
}

/**
 * Multiplies as `multiplyInto` does. A long sum with a small result, such as a filter's gradient, is cut into pieces
 * that fit the cache and that threads can share. The pieces depend on the shape alone.
 */
export function multiply(ops: Operations, a: View, b: View, outerRank: number): View {
  const shape = [...a.shape.slice(0, outerRank), b.shape.at(-1)!];
  const depth = sizeOf(a.shape.slice(outerRank));
  if (depth === 0 || sizeOf(shape) === 0) return broadcast(ops.literal(0), shape);
  const pieceDepth = Math.max(PIECE_DEPTH, (depth * sizeOf(shape)) / MOST_PARTIAL_ELEMENTS);
  // A weight's gradient sums over the batch. Even two pieces help there, because each thread reads the rows that it
  // computed.
  const fewestPieces = depth >= 2 * Math.max(...shape) ? 2 : FEWEST_PIECES;
  if (depth < fewestPieces * pieceDepth) return multiplyInto(ops, scratch(shape), a, b);

  const axis = a.shape.findIndex((length, index) => index >= outerRank && length > 1);
  if (depth / a.shape[axis]! >= FEWEST_PIECES * pieceDepth) {
    // Each position along the first depth axis, such as one large image, is a long sum itself.
    return sumOfPartials(ops, multiply(ops, moveAxis(a, axis, 0), moveAxis(b, axis, 0), outerRank + 1));
  }

  // The axis is split into the piece and the index within it, and the piece becomes an outer axis.
  const all = evenPieces(a.shape[axis]!, (pieceDepth * a.shape[axis]!) / depth);
  const partials = scratch([countOf(all), ...shape]);
  for (const pieces of all) {
    const piecesFirst = (operand: View) => moveAxis(cut(operand, axis, pieces), axis, 0);
    multiplyInto(ops, narrow(partials, 0, pieces.index, pieces.count), piecesFirst(a), piecesFirst(b));
  }
  return sumOfPartials(ops, partials);
}

const flip = (matrices: View): View => moveAxis(matrices, matrices.shape.length - 1, matrices.shape.length - 2);

/** `a: [...stack, rows, depth]` times `b: [...stack, depth, columns]`. */
function multiplyMatrices(ops: Operations, a: View, b: View): View {
  const rowAxis = a.shape.length - 2;
  const [rows, depth, columns] = [a.shape[rowAxis]!, a.shape.at(-1)!, b.shape.at(-1)!];
  const walksFar = a.strides[rowAxis] === 1 && a.strides.at(-1)! * depth >= LONGEST_WALK;
  // Only a stride of whole cache lines crowds into a few cache sets, so other widths gain little from packing.
  if (!walksFar || columns < MANY_COLUMNS || rows % LINE_ELEMENTS !== 0) {
    return multiply(ops, a, repeated(b, rowAxis, [rows]), rowAxis + 1);
  }
  const bands = flip(panelsOf(ops, flip(a), rowAxis, LINE_ELEMENTS));
  const byBand = multiply(ops, bands, repeated(b, rowAxis, [rows / LINE_ELEMENTS, LINE_ELEMENTS]), rowAxis + 2);
  return ops.reshape(byBand, a.shape.with(-1, columns));
}

export function matMul(ops: Operations, { transposeA, transposeB }: OpAttrs['matMul'], a: View, b: View): View {
  const [left, right] = [transposeA ? flip(a) : a, transposeB ? flip(b) : b];
  const [rows, columns] = [left.shape.at(-2)!, right.shape.at(-1)!];

  // The transposed product has the same sums. It is faster where it avoids packing a large `b` for only a few rows, or
  // where the columns would leave half of each vector empty.
  const savesPacking = !liesInRows(right) && rows <= FEW_READS && columns > 4 * FEW_READS;
  const fillsVectors = columns <= QUAD / 2 && rows > 2 * QUAD && liesInRows(flip(left));
  if (savesPacking || fillsVectors) return flip(multiplyMatrices(ops, flip(right), flip(left)));
  return multiplyMatrices(ops, left, right);
}
