// result[...outer, column] = formula(Σ over depth of a[...outer, ...depth] × b[...outer, ...depth, column]). With
// several outer and depth axes, and any strides, this covers every matrix product and every dense convolution.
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

/**
 * The axes are `[...outer, columns, ...depth]`, and the last outer axis is the rows. The tensors are the formula's,
 * followed by `a` and `b`.
 */
interface ProductLayout extends Layout {
  readonly columnAxis: number;
}

// The columns of `b` that are used together should stay in the second-level cache during the loop over the rows.
const BLOCK_ELEMENTS = 32 * 1024;
// This many rows make it worthwhile to load a block into that cache.
const BAND_ROWS = 128;

// In V8, the innermost loop is limited by the number of instructions that it issues, so it is unrolled to reduce its
// own overhead.
const DEPTH_COPIES = 4;
const SHORTEST_COPIED_DEPTH = 16;
// The number of rows in a tile that is 1, 2, 3 or 4 vectors wide. The tile's sums and operands fill the target's
// registers.
const TILE_HEIGHTS = { avx512: [16, 12, 8, 6], avx2: [12, 6, 3], wasm: [6, 4, 3, 2] };
// With fewer independent sums than this, each addition waits for the previous one.
const ENOUGH_SUMS = 8;
// Reading `a` down its columns needs a new cache line on every iteration, which the processor does not predict.
const PREFETCH_TRIPS = 24;

/** The target of a product, and the number of columns that it computes at a time. */
export interface Panels {
  readonly target: Target;
  readonly width: number;
}

/**
 * A tile's width in vectors. It is at most an eighth of the registers, unless three vectors cover all the columns, or
 * there are too few rows to give enough independent sums.
 */
function vectorsInPanel({ registers }: Target, rows: number, vectors: number): number {
  if (vectors <= 3) return vectors;
  const most = rows <= 2 ? ENOUGH_SUMS / rows : Math.ceil(registers / 8);
  return evenStep(vectors, most);
}

/** Chooses the panels for a product of `multiplications` in all, in which `rows` rows share each element of `b`. */
export function panelsFor(widest: Target, rows: number, columns: number, multiplications: number): Panels {
  const target = targetFor(widest, { runLength: columns, wasmCycles: multiplications / (2 * QUAD) });
  return { target, width: target.lanes * vectorsInPanel(target, rows, Math.ceil(columns / target.lanes)) };
}

function tileHeight(rows: number, { target, width }: Panels): number {
  return evenStep(rows, TILE_HEIGHTS[target.name][width / target.lanes - 1] ?? 1);
}

/** Merges adjacent depth axes, and adjacent outer axes, where their strides allow it. */
function merged({ columnAxis, ...given }: ProductLayout): ProductLayout {
  const deep = mergeAxes(given, columnAxis + 1);
  const layout = mergeAxes(deep, 0, columnAxis);
  const axesLost = deep.shape.length - layout.shape.length;
  return { ...layout, columnAxis: columnAxis - axesLost };
}

/** If `b` is larger than one block, cuts many rows into equal bands along a new axis. */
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
  // Threads divide the outermost loop, and should get the same rows as in other kernels. So the loop over blocks goes
  // inside any outer axis that still leaves it enough rows, or along which `b` changes anyway.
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

/** The cursor's position about `PREFETCH_TRIPS` iterations later in the depth loops. */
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

/** Emits a whole product inside another kernel. The axes of `stack` are `[matrix, row, column, depth]`. */
export function multiplyStack(stack: Tile, panels: Panels, formula: Formula): void {
  const levels = [
    { axis: 0, step: 1 },
    { axis: 2, step: panels.width },
    { axis: 1, step: tileHeight(stack.shape[1]!, panels) },
  ];
  walk(stack, levels, (tile) => multiplyTile(tile, 2, formula));
}

/** Within each panel, the columns of `b` must be contiguous in memory. */
export function productKernel(panels: Panels, given: ProductLayout, formula: Formula): Kernel {
  const layout = inBands(merged(given));
  const { shape, columnAxis } = layout;
  const loops = loopsOverTiles(layout, panels);
  // A core issues two vector multiplications and two additions per cycle.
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
