// Copies a product's operand into panels, each of which is a few columns wide and contiguous in memory.
import type { Operations } from './operations.js';
import { cut, piecesOf } from './pieces.js';
import { broadcast, distinct, moveAxis, narrow, scratch, type View } from './view.js';

// A band has as many rows as the first-level cache has ways, so it stays in that cache whatever the stride.
const BAND_ROWS = 8;

/**
 * A source with contiguous rows is copied in bands of rows, which use the whole of each cache line that they read or
 * write.
 */
function copyPanels(ops: Operations, target: View, source: View, panelAxis: number): void {
  const rowAxis = source.shape.length - 2;
  const rows = source.shape[rowAxis]!;
  for (const bands of piecesOf(rows, source.strides.at(-1) === 1 ? BAND_ROWS : rows)) {
    const bandsFirst = (view: View) => moveAxis(cut(view, rowAxis, bands), rowAxis, panelAxis);
    ops.copyInto(bandsFirst(target), bandsFirst(source));
  }
}

/** Copies `[...outer, ...depth, columns]` to `[...outer, panel, ...depth, column in the panel]`. */
export function panelsOf(ops: Operations, source: View, outerRank: number, width: number): View {
  const columnAxis = source.shape.length - 1;
  const columns = source.shape[columnAxis]!;
  return ops.once(`panels ${outerRank} ${width}`, source, () => {
    const target = scratch(source.shape.with(columnAxis, width).toSpliced(outerRank, 0, Math.ceil(columns / width)));
    for (const pieces of piecesOf(columns, width)) {
      const panels = narrow(target, outerRank, pieces.index, pieces.count);
      const filled = narrow(panels, columnAxis + 1, 0, pieces.length);
      copyPanels(ops, filled, moveAxis(cut(source, columnAxis, pieces), columnAxis, outerRank), outerRank);
    }
    return target;
  });
}

/** A view in `b`'s own shape of its copy in panels, for the product kernel. Products that share `b` share the copy. */
export function packed(ops: Operations, b: View, outerRank: number, width: number): View {
  // The columns are copied even if they are a broadcast.
  const source = narrow(distinct(b), b.shape.length - 1, 0, b.shape.at(-1)!);
  const panels = panelsOf(ops, source, outerRank, width);
  // No single stride leads from column to column. This one is correct for the first column of each panel, which is all
  // that the kernel needs.
  const columnStride = panels.strides[outerRank]! / width;
  const strides = panels.strides.toSpliced(outerRank, 1).with(-1, columnStride);
  return broadcast({ ...panels, shape: source.shape, strides }, b.shape);
}
