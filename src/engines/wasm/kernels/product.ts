// result[...outer, column] = formula(Σ over depth of a[...outer, ...depth] × b[...outer, ...depth, column]).
// With several outer and depth axes, and any strides, this is every matrix product and every dense convolution.
// A tile of sums stays in registers while depth is walked in order, so tiling never changes a sum's bits.
import { sizeOf } from '../../../runtime/value.js';
import { mutable } from '../assembler/builder.js';
import { f32x4 } from '../assembler/instructions.js';
import { cursorAt, LANES, load, loadSplat, shifted, vectorsOf } from './cursor.js';
import { evaluate, type Formula, formulaCycles, overlaps, sitesOf } from './formula.js';
import type { Kernel } from './kernel.js';
import { type Layout, mergeAxes, SharedLoops, type Tile, walk } from './loop-nest.js';

// The columns of `b` that are used together should stay in the second-level cache while the rows go by.
const BLOCK_ELEMENTS = 32 * 1024;

// The innermost loop is bound by how many instructions it issues, its own among them.
const DEPTH_COPIES = 4;
// The rows in a tile, by its vectors to a row. Its sums and operands fill the 15 registers that V8 has on x86-64.
const TILE_HEIGHTS = [6, 4, 3, 2];

/** How many columns a tile has. Few rows need a wide tile, or each addition would wait for the one before. */
export function panelWidth(rows: number, columns: number): number {
  const vectors = Math.ceil(columns / LANES);
  if (vectors <= 3) return vectors * LANES;
  return LANES * (rows <= 2 ? Math.min(vectors, 8 / rows) : 2);
}

/** Tiles of nearly equal heights, so that the last is not a lone row. */
function tileHeight(rows: number, width: number): number {
  const most = TILE_HEIGHTS[width / LANES - 1] ?? 1;
  return Math.ceil(rows / Math.ceil(rows / most));
}

/**
 * The layout's axes are the outer ones, the columns, and `depthRank` axes of depth. Its tensors are the formula's,
 * then `a` and `b`. Within each panel of `width` columns, those of `b` must be neighbours in memory.
 */
export function productKernel(layout: Layout, depthRank: number, width: number, formula: Formula): Kernel {
  const outerRank = layout.shape.length - depthRank - 1;
  const deep = mergeAxes(layout, outerRank + 1);
  const { shape, strides } = mergeAxes(deep, overlaps(formula) ? 1 : 0, outerRank);
  const columnAxis = outerRank + shape.length - deep.shape.length;
  const rowAxis = columnAxis - 1;
  const depth = sizeOf(shape.slice(columnAxis + 1));

  // The rows of a tile share what they load of `b`.
  const height = strides.at(-1)![rowAxis] === 0 ? tileHeight(shape[rowAxis]!, width) : 1;
  const blocks = { axis: columnAxis, step: width * Math.ceil(BLOCK_ELEMENTS / (width * depth)) };
  const panels = { axis: columnAxis, step: width };
  const outer = shape.slice(0, columnAxis).map((_, axis) => ({ axis, step: axis === rowAxis ? height : 1 }));
  const loops = overlaps(formula)
    ? new SharedLoops(shape, outer.slice(0, 1), [blocks, ...outer.slice(1), panels])
    : new SharedLoops(shape, [blocks, ...outer], [panels]);
  const copiesAlong = (axis: number) =>
    axis === shape.length - 1 && shape[axis]! >= 4 * DEPTH_COPIES ? DEPTH_COPIES : 1;
  const depthLevels = shape.map((_, axis) => ({ axis, step: 1, copies: copiesAlong(axis) })).slice(columnAxis + 1);

  function multiplyTile({ cursors, shape: lengths }: Tile): void {
    const vectors = vectorsOf(lengths[columnAxis]!);
    const sums = Array.from({ length: lengths[rowAxis]! }, () => vectors.map(() => mutable(f32x4.of(0))));
    walk({ cursors: cursors.slice(-2), shape: lengths }, depthLevels, ({ cursors: [a, b] }) => {
      const columns = vectors.map(({ start }) => load({ ...b!, offset: b!.offset + start }, 1, LANES));
      for (const [row, rowSums] of sums.entries()) {
        const factor = loadSplat(shifted(a!, rowAxis, row));
        for (const [vector, sum] of rowSums.entries()) sum.set(f32x4.add(sum, f32x4.mul(factor, columns[vector]!)));
      }
    });
    for (const [row, rowSums] of sums.entries()) {
      const sites = sitesOf(
        { cursors: cursors.map((cursor) => shifted(cursor, rowAxis, row)), shape: lengths },
        columnAxis,
      );
      evaluate(
        formula,
        sites.map((site, vector) => ({ ...site, product: rowSums[vector]! })),
        columnAxis,
      );
    }
  }

  const resultVectors = sizeOf(shape.slice(0, columnAxis)) * Math.ceil(shape[columnAxis]! / LANES);
  return {
    name: 'product',
    spec: { shape, strides, formula, columnAxis, width },
    units: loops.units,
    cycles: resultVectors * (depth / 2 + formulaCycles(formula)),
    emit(addresses, share) {
      const corner = addresses.map((address, tensor) => cursorAt(address, strides[tensor]!));
      loops.walk(corner, share, multiplyTile);
    },
  };
}
