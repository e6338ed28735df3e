// result[...outer, column] = formula(Σ over depth of a[...outer, ...depth] × b[...outer, ...depth, column]).
// With several outer and depth axes, and any strides, this is every matrix product and every dense convolution.
//
//     for each block of columns, and each few rows                       (shared between threads)
//       for each panel of columns in the block
//         sums[rows, panel] = 0                                          (a tile, which stays in registers)
//         for each depth, in order                                       (so tiling never changes a sum's bits)
//           sums[row, column] += a[row, depth] × b[depth, column]
//         store formula(sums)
import { type Shape, sizeOf } from '../../../runtime/value.js';
import { currentTarget, mutable, type Vector } from '../ir/builder.js';
import { floats } from '../ir/instructions.js';
import { QUAD, type Target, targetFor } from '../target.js';
import {
  type Cursor,
  LINE_ELEMENTS,
  loadSplat,
  loadVector,
  prefetch,
  shifted,
  vectorCount,
  vectorsOf,
} from './cursor.js';
import { evaluate, type Formula, formulaCycles, sitesOf } from './formula.js';
import type { Kernel } from './kernel.js';
import {
  evenStep,
  type Layout,
  type Level,
  mergeAxes,
  SharedLoops,
  shiftedTile,
  type Tile,
  walk,
} from './loop-nest.js';

/** Its axes are `[...outer, columns, ...depth]`, and the last outer one is the rows. Its tensors are the formula's, then `a` and `b`. */
interface ProductLayout extends Layout {
  readonly columnAxis: number;
}

// The columns of `b` that are used together should stay in the second-level cache while the rows go by.
const BLOCK_ELEMENTS = 32 * 1024;
// Enough rows to repay bringing a block there.
const BAND_ROWS = 128;

// V8's innermost loop is limited by the number of instructions that it issues, including the loop's own.
const DEPTH_COPIES = 4;
const SHORTEST_COPIED_DEPTH = 16;
// The rows in a tile, by its vectors to a row. Its sums and operands fill the target's registers.
const TILE_HEIGHTS = { avx512: [16, 12, 8, 6], avx2: [12, 6, 3], wasm: [6, 4, 3, 2] };
// With fewer separate sums than this, each addition waits for the one before.
const ENOUGH_SUMS = 8;
// An `a` that is read down its columns takes a new cache line on every iteration, which the processor does not predict.
const PREFETCH_TRIPS = 24;

/** How a product is computed: with which vectors, and how many columns at a time. */
export interface Panels {
  readonly target: Target;
  readonly width: number;
}

/** How many vectors wide a tile is: an eighth of the registers, unless a few more cover all, or the rows are too few. */
function vectorsInPanel({ registers }: Target, rows: number, vectors: number): number {
  if (vectors <= 3) return vectors;
  const most = rows <= 2 ? ENOUGH_SUMS / rows : Math.ceil(registers / 8);
  return evenStep(vectors, most);
}

/** For a product in which `rows` rows share each element of `b`, and which has `multiplications` in all. */
export function panelsFor(widest: Target, rows: number, columns: number, multiplications: number): Panels {
  const target = targetFor(widest, { runLength: columns, wasmCycles: multiplications / (2 * QUAD) });
  return { target, width: target.lanes * vectorsInPanel(target, rows, Math.ceil(columns / target.lanes)) };
}

function tileHeight(rows: number, { target, width }: Panels): number {
  return evenStep(rows, TILE_HEIGHTS[target.name][width / target.lanes - 1] ?? 1);
}

/** Merges the depth axes, and the outer axes. */
function merged({ columnAxis, ...given }: ProductLayout): ProductLayout {
  const deep = mergeAxes(given, columnAxis + 1);
  const layout = mergeAxes(deep, 0, columnAxis);
  const axesLost = deep.shape.length - layout.shape.length;
  return { ...layout, columnAxis: columnAxis - axesLost };
}

/** Cuts many rows into equal bands, along a new axis, if `b` takes several blocks. */
function inBands(layout: ProductLayout): ProductLayout {
  const { shape, strides, columnAxis } = layout;
  const [rowAxis, rows] = [columnAxis - 1, shape[columnAxis - 1]!];
  const count = [16, 8, 4, 2].find((each) => rows % each === 0 && rows / each >= BAND_ROWS);
  if (!count || sizeOf(shape.slice(columnAxis)) <= BLOCK_ELEMENTS) return layout;
  return {
    shape: shape.toSpliced(rowAxis, 1, count, rows / count),
    strides: strides.map((each) => each.toSpliced(rowAxis, 0, (each[rowAxis]! * rows) / count)),
    columnAxis: columnAxis + 1,
  };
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
  // Threads divide the outermost loop, and other kernels are divided by rows. So the blocks come inside those outer
  // axes that leave them enough rows, or that move `b` anyway.
  const comesFirst = (axis: number) =>
    strides.at(-1)![axis] !== 0 || sizeOf(shape.slice(axis + 1, columnAxis)) >= BAND_ROWS;
  const levels = outer.toSpliced(Math.min(rowAxis, outer.findLastIndex(({ axis }) => comesFirst(axis)) + 1), 0, blocks);
  return new SharedLoops(layout, [...levels, { axis: columnAxis, step: width }], levels.length);
}

function depthLevels({ shape }: Tile, columnAxis: number): Level[] {
  const last = shape.length - 1;
  const isCopied = currentTarget().name === 'wasm' && shape[last]! >= SHORTEST_COPIED_DEPTH;
  const copies = isCopied ? DEPTH_COPIES : 1;
  return shape.map((_, axis) => ({ axis, step: 1, copies: axis === last ? copies : 1 })).slice(columnAxis + 1);
}

/** Where the cursor will be a little later in the depth loops. */
function ahead(cursor: Cursor, shape: Shape, columnAxis: number): Cursor {
  const last = shape.length - 1;
  const leavesRow = last > columnAxis + 1 && shape[last]! < 2 * PREFETCH_TRIPS;
  return leavesRow
    ? shifted(cursor, last - 1, Math.ceil(PREFETCH_TRIPS / shape[last]!))
    : shifted(cursor, last, PREFETCH_TRIPS);
}

/** Returns the sums by row, and within a row by vector. */
function sumTile(tile: Tile, columnAxis: number): Vector[][] {
  const rowAxis = columnAxis - 1;
  const vectors = vectorsOf(tile.shape[columnAxis]!);
  const sums = Array.from({ length: tile.shape[rowAxis]! }, () => vectors.map(() => mutable(floats.of(0))));
  const operands = { ...tile, cursors: tile.cursors.slice(-2) };
  walk(operands, depthLevels(tile, columnAxis), ({ cursors: [a, b] }) => {
    if (a!.strides.at(-1)! >= LINE_ELEMENTS)
      prefetch(shifted(ahead(a!, tile.shape, columnAxis), rowAxis, sums.length - 1));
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

/** Writes a whole product into another kernel. Its axes are `[matrix, row, column, depth]`. */
export function multiplyStack(stack: Tile, panels: Panels, formula: Formula): void {
  const levels = [
    { axis: 0, step: 1 },
    { axis: 2, step: panels.width },
    { axis: 1, step: tileHeight(stack.shape[1]!, panels) },
  ];
  walk(stack, levels, (tile) => multiplyTile(tile, 2, formula));
}

/** Within each panel, the columns of `b` must be neighbours in memory. */
export function productKernel(panels: Panels, given: ProductLayout, formula: Formula): Kernel {
  const layout = inBands(merged(given));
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
