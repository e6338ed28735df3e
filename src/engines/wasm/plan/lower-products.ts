// Decides how a product's operands should lie in memory, and whether to cut a long sum into pieces.
import type { OpAttrs } from '../../../graph/ops.js';
import { sizeOf } from '../../../runtime/value.js';
import { panelWidth } from '../kernels/product.js';
import { countOf, evenPieces, fold } from './lower-reductions.js';
import type { Operations } from './operations.js';
import { broadcast, cut, distinct, narrow, pickAxes, piecesOf, repeated, scratch, type View } from './view.js';

// Rows of `b` that lie further apart than two cache lines defeat the prefetcher, and evict each other.
const NEAR_ROWS = 32;
// Neither matters for a `b` that fits the first-level cache, or that is read only a few times.
const SMALL_ELEMENTS = 2048;
const FEW_READS = 8;
// The depth of one piece of a long sum, and the most elements that the pieces' results may take together.
const PIECE_DEPTH = 512;
const MOST_PARTIAL_ELEMENTS = 2 ** 21;

const moveAxis = (view: View, from: number, to: number): View =>
  pickAxes(view, [...view.shape.keys()].toSpliced(from, 1).toSpliced(to, 0, from));

/** Copies `b` so that each panel of columns is read in one straight run. Products that share `b` share the copy. */
function packed(ops: Operations, b: View, outerRank: number): View {
  const source = distinct(b);
  const columnAxis = b.shape.length - 1;
  const [outer, depth] = [source.shape.slice(0, outerRank), source.shape.slice(outerRank, -1)];
  const columns = b.shape[columnAxis]!;
  const width = panelWidth(columns);
  const panels = ops.once(`pack ${outerRank} ${columns}`, source, () => {
    const target = scratch([...outer, Math.ceil(columns / width), ...depth, width]);
    for (const pieces of piecesOf(columns, width)) {
      const part = narrow(
        narrow(target, outerRank, pieces.start / width, pieces.count),
        columnAxis + 1,
        0,
        pieces.length,
      );
      ops.copyInto(part, moveAxis(cut(source, columnAxis, pieces), columnAxis, outerRank));
    }
    return target;
  });
  // The stride of a column is true only for a panel's first, which is all that the kernel asks of it.
  const strides = panels.strides.toSpliced(outerRank, 1).with(columnAxis, sizeOf(depth));
  return broadcast({ ...panels, shape: [...outer, ...depth, columns], strides }, b.shape);
}

function shouldPack(b: View): boolean {
  if (b.shape.at(-1)! > 1 && b.strides.at(-1) !== 1) return true;
  const size = sizeOf(distinct(b).shape);
  return Math.abs(b.strides.at(-2)!) > NEAR_ROWS && size > SMALL_ELEMENTS && sizeOf(b.shape) > FEW_READS * size;
}

/** `a: [...outer, ...depth]` times `b: [...outer, ...depth, columns]`, into `result: [...outer, columns]`. */
export function multiplyInto(ops: Operations, result: View, a: View, b: View, accumulates = false): View {
  const operands = [a, shouldPack(b) ? packed(ops, b, result.shape.length - 1) : b];
  return ops.add({ kind: 'product', operands, result, accumulates });
}

/**
 * A long sum with a small result, such as a filter's gradient, is cut into pieces that fit the cache and that threads
 * can share. The pieces depend on the shape alone.
 */
export function multiply(ops: Operations, a: View, b: View, outerRank: number): View {
  const shape = [...a.shape.slice(0, outerRank), b.shape.at(-1)!];
  const depth = sizeOf(a.shape.slice(outerRank));
  if (depth === 0 || sizeOf(shape) === 0) return broadcast(ops.literal(0), shape);
  const pieceDepth = Math.max(PIECE_DEPTH, (depth * sizeOf(shape)) / MOST_PARTIAL_ELEMENTS);
  if (depth < 4 * pieceDepth) return multiplyInto(ops, scratch(shape), a, b);

  const axis = a.shape.findIndex((length, place) => place >= outerRank && length > 1);
  const all = evenPieces(a.shape[axis]!, (pieceDepth * a.shape[axis]!) / depth);
  const partials = scratch([countOf(all), ...shape]);
  for (const pieces of all) {
    const piecesFirst = (operand: View) => moveAxis(cut(operand, axis, pieces), axis, 0);
    multiplyInto(ops, narrow(partials, 0, pieces.start / all[0]!.length, pieces.count), piecesFirst(a), piecesFirst(b));
  }
  return ops.reshape(fold(ops, ops.reshape(partials, [countOf(all), sizeOf(shape)]), [0], 'sum'), shape);
}

export function matMul(ops: Operations, { transposeA, transposeB }: OpAttrs['matMul'], a: View, b: View): View {
  const rowAxis = a.shape.length - 2;
  const left = transposeA ? moveAxis(a, rowAxis + 1, rowAxis) : a;
  const right = transposeB ? moveAxis(b, rowAxis + 1, rowAxis) : b;
  return multiply(ops, left, repeated(right, rowAxis, [left.shape[rowAxis]!]), rowAxis + 1);
}
