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
import { currentTarget, mutable, type Vector } from '../ir/builder.js';
import { floats } from '../ir/instructions.js';
import { QUAD, type Target, targetFor } from '../target.js';
import { loadSplat, loadVector, shifted, vectorCount, vectorsOf } from './cursor.js';
import { evaluate, type Formula, formulaCycles, sitesOf } from './formula.js';
import type { Kernel } from './kernel.js';
import { type Layout, type Level, mergeAxes, SharedLoops, shiftedTile, type Tile, walk } from './loop-nest.js';

/** Its axes are `[...outer, columns, ...depth]`, and the last outer one is the rows. Its tensors are the formula's, then `a` and `b`. */
export interface ProductLayout extends Layout {
  readonly columnAxis: number;
}

// The columns of `b` that are used together should stay in the second-level cache while the rows go by.
const BLOCK_ELEMENTS = 32 * 1024;

// V8's innermost loop is bound by how many instructions it issues, its own among them.
const DEPTH_COPIES = 4;
const SHORTEST_COPIED_DEPTH = 16;
// The rows in a tile, by its vectors to a row. Its sums and operands fill the target's registers.
const TILE_HEIGHTS = { avx512: [16, 12, 8, 6], avx2: [12, 6, 3], wasm: [6, 4, 3, 2] };
// With fewer separate sums than this, each addition waits for the one before.
const ENOUGH_SUMS = 8;

/** How a product is computed: with which vectors, and how many columns at a time. */
export interface Panels {
  readonly target: Target;
  readonly width: number;
}

/** How many vectors wide a tile is: an eighth of the registers, unless a few more cover all, or the rows are too few. */
function vectorsInPanel({ registers }: Target, rows: number, vectors: number): number {
  if (vectors <= 3) return vectors;
  const most = rows <= 2 ? ENOUGH_SUMS / rows : Math.ceil(registers / 8);
  return Math.ceil(vectors / Math.ceil(vectors / most));
}

/** For a product in which `rows` rows share each element of `b`, and which has `multiplications` in all. */
export function panelsFor(widest: Target, rows: number, columns: number, multiplications: number): Panels {
  const target = targetFor(widest, { runLength: columns, wasmCycles: multiplications / (2 * QUAD) });
  return { target, width: target.lanes * vectorsInPanel(target, rows, Math.ceil(columns / target.lanes)) };
}

/** Tiles of nearly equal heights, so that the last is not a lone row. */
function tileHeight(rows: number, { target, width }: Panels): number {
  const most = TILE_HEIGHTS[target.name][width / target.lanes - 1] ?? 1;
  return Math.ceil(rows / Math.ceil(rows / most));
}

/** Merges the depth axes, and the outer axes. */
function merged({ columnAxis, ...given }: ProductLayout): ProductLayout {
  const deep = mergeAxes(given, columnAxis + 1);
  const layout = mergeAxes(deep, 0, columnAxis);
  const axesLost = deep.shape.length - layout.shape.length;
  return { ...layout, columnAxis: columnAxis - axesLost };
}

function loopsOverTiles(layout: ProductLayout, panels: Panels): SharedLoops {
  const { shape, strides, columnAxis } = layout;
  const { width } = panels;
  const rowAxis = columnAxis - 1;
  const depth = sizeOf(shape.slice(columnAxis + 1));
  const rowsShareB = strides.at(-1)![rowAxis] === 0;
  const height = rowsShareB ? tileHeight(shape[rowAxis]!, panels) : 1;

  const blocks = { axis: columnAxis, step: width * Math.ceil(BLOCK_ELEMENTS / (width * depth)) };
  const outer = shape.slice(0, columnAxis).map((_, axis) => ({ axis, step: axis === rowAxis ? height : 1 }));
  return new SharedLoops(layout, [blocks, ...outer, { axis: columnAxis, step: width }], 1 + outer.length);
}

function depthLevels({ shape }: Tile, columnAxis: number): Level[] {
  const last = shape.length - 1;
  const isCopied = currentTarget().name === 'wasm' && shape[last]! >= SHORTEST_COPIED_DEPTH;
  const copies = isCopied ? DEPTH_COPIES : 1;
  return shape.map((_, axis) => ({ axis, step: 1, copies: axis === last ? copies : 1 })).slice(columnAxis + 1);
}

/** Gives the sums by row, and within a row by vector. */
function sumTile(tile: Tile, columnAxis: number): Vector[][] {
  const rowAxis = columnAxis - 1;
  const vectors = vectorsOf(tile.shape[columnAxis]!);
  const sums = Array.from({ length: tile.shape[rowAxis]! }, () => vectors.map(() => mutable(floats.of(0))));
  const operands = { ...tile, cursors: tile.cursors.slice(-2) };
  walk(operands, depthLevels(tile, columnAxis), ({ cursors: [a, b] }) => {
    const columns = vectors.map(({ start }) => loadVector(b!, start));
    for (const [row, rowSums] of sums.entries()) {
      const factor = loadSplat(shifted(a!, rowAxis, row));
      for (const [vector, sum] of rowSums.entries()) floats.addProduct(sum, columns[vector]!, factor);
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

/** Within each panel, the columns of `b` must be neighbours in memory. */
export function productKernel(panels: Panels, given: ProductLayout, formula: Formula): Kernel {
  const layout = merged(given);
  const { shape, columnAxis } = layout;
  const loops = loopsOverTiles(layout, panels);
  // A core does two multiplications and two additions in a cycle.
  const cyclesToSum = sizeOf(shape.slice(columnAxis + 1)) / 2;
  return {
    name: 'product',
    spec: { layout, formula, panels },
    target: panels.target,
    units: loops.units,
    cycles: vectorCount(shape.slice(0, columnAxis + 1), panels.target) * (cyclesToSum + formulaCycles(formula)),
    emit: (addresses, share) => loops.walk(addresses, share, (tile) => multiplyTile(tile, columnAxis, formula)),
  };
}
