// result[...outer, column] = formula(Σ over depth of a[...outer, ...depth] × b[...outer, ...depth, column]).
// With several outer and depth axes, and any strides, this is every matrix product and every dense convolution.
//
//     for each block of columns, and each few rows                       (shared between threads)
//       for each panel of columns in the block
//         sums[rows, panel] = 0                                          (a tile, which stays in registers)
//         for each depth, in order                                       (so tiling never changes a sum's bits)
//           sums[row, column] += a[row, depth] × b[depth, column]
//         store formula(sums)
import { sizeOf } from '../../../runtime/value.js';
import { mutable, type V128 } from '../assembler/builder.js';
import { f32x4 } from '../assembler/instructions.js';
import { LANES, loadSplat, loadVector, shifted, vectorCount, vectorsOf } from './cursor.js';
import { evaluate, type Formula, formulaCycles, hasOverlappingStores, sitesOf } from './formula.js';
import type { Kernel } from './kernel.js';
import { type Layout, type Level, mergeAxes, SharedLoops, shiftedTile, type Tile, walk } from './loop-nest.js';

/** Its axes are `[...outer, columns, ...depth]`, and the last outer one is the rows. Its tensors are the formula's, then `a` and `b`. */
export interface ProductLayout extends Layout {
  readonly columnAxis: number;
}

// The columns of `b` that are used together should stay in the second-level cache while the rows go by.
const BLOCK_ELEMENTS = 32 * 1024;

// The innermost loop is bound by how many instructions it issues, its own among them.
const DEPTH_COPIES = 4;
const SHORTEST_COPIED_DEPTH = 16;
// The rows in a tile, by its vectors to a row. Its sums and operands fill the 15 registers that V8 has on x86-64.
const TILE_HEIGHTS = [6, 4, 3, 2];
// With fewer separate sums than this, each addition waits for the one before.
const ENOUGH_SUMS = 8;

/** How many columns a tile has: two vectors, unless three would cover them all, or the rows are too few. */
export function panelWidth(rows: number, columns: number): number {
  const vectors = Math.ceil(columns / LANES);
  if (vectors <= 3) return vectors * LANES;
  return LANES * (rows <= 2 ? Math.min(vectors, ENOUGH_SUMS / rows) : 2);
}

/** Tiles of nearly equal heights, so that the last is not a lone row. */
function tileHeight(rows: number, width: number): number {
  const most = TILE_HEIGHTS[width / LANES - 1] ?? 1;
  return Math.ceil(rows / Math.ceil(rows / most));
}

/** Merges the depth axes, and the outer axes from `firstOuter` on. */
function merged({ columnAxis, ...given }: ProductLayout, firstOuter: number): ProductLayout {
  const deep = mergeAxes(given, columnAxis + 1);
  const layout = mergeAxes(deep, firstOuter, columnAxis);
  const axesLost = deep.shape.length - layout.shape.length;
  return { ...layout, columnAxis: columnAxis - axesLost };
}

function loopsOverTiles(layout: ProductLayout, width: number, overlaps: boolean): SharedLoops {
  const { shape, strides, columnAxis } = layout;
  const rowAxis = columnAxis - 1;
  const depth = sizeOf(shape.slice(columnAxis + 1));
  const rowsShareB = strides.at(-1)![rowAxis] === 0;
  const height = rowsShareB ? tileHeight(shape[rowAxis]!, width) : 1;

  const blocks = { axis: columnAxis, step: width * Math.ceil(BLOCK_ELEMENTS / (width * depth)) };
  const outer = shape.slice(0, columnAxis).map((_, axis) => ({ axis, step: axis === rowAxis ? height : 1 }));
  const panels = { axis: columnAxis, step: width };
  if (overlaps) return new SharedLoops(layout, [outer[0]!, blocks, ...outer.slice(1), panels], 1);
  return new SharedLoops(layout, [blocks, ...outer, panels], 1 + outer.length);
}

function depthLevels({ shape }: Tile, columnAxis: number): Level[] {
  const last = shape.length - 1;
  const copies = shape[last]! >= SHORTEST_COPIED_DEPTH ? DEPTH_COPIES : 1;
  return shape.map((_, axis) => ({ axis, step: 1, copies: axis === last ? copies : 1 })).slice(columnAxis + 1);
}

/** Gives the sums by row, and within a row by vector. */
function sumTile(tile: Tile, columnAxis: number): V128[][] {
  const rowAxis = columnAxis - 1;
  const vectors = vectorsOf(tile.shape[columnAxis]!);
  const sums = Array.from({ length: tile.shape[rowAxis]! }, () => vectors.map(() => mutable(f32x4.of(0))));
  const operands = { ...tile, cursors: tile.cursors.slice(-2) };
  walk(operands, depthLevels(tile, columnAxis), ({ cursors: [a, b] }) => {
    const columns = vectors.map(({ start }) => loadVector(b!, start));
    for (const [row, rowSums] of sums.entries()) {
      const factor = loadSplat(shifted(a!, rowAxis, row));
      for (const [vector, sum] of rowSums.entries()) sum.set(f32x4.add(sum, f32x4.mul(factor, columns[vector]!)));
    }
  });
  return sums;
}

function multiplyTile(tile: Tile, columnAxis: number, formula: Formula): void {
  for (const [row, rowSums] of sumTile(tile, columnAxis).entries()) {
    const sites = sitesOf(shiftedTile(tile, columnAxis - 1, row), columnAxis);
    const withSums = sites.map((site, vector) => ({ ...site, product: rowSums[vector]! }));
    evaluate(formula, withSums, columnAxis);
  }
}

/** Within each panel of `width` columns, those of `b` must be neighbours in memory. */
export function productKernel(given: ProductLayout, width: number, formula: Formula): Kernel {
  const overlaps = hasOverlappingStores(formula);
  const layout = merged(given, overlaps ? 1 : 0);
  const { shape, columnAxis } = layout;
  const loops = loopsOverTiles(layout, width, overlaps);
  // A core does two multiplications and two additions in a cycle.
  const cyclesToSum = sizeOf(shape.slice(columnAxis + 1)) / 2;
  return {
    name: 'product',
    spec: { layout, formula, width },
    units: loops.units,
    cycles: vectorCount(shape.slice(0, columnAxis + 1)) * (cyclesToSum + formulaCycles(formula)),
    emit: (addresses, share) => loops.walk(addresses, share, (tile) => multiplyTile(tile, columnAxis, formula)),
  };
}
