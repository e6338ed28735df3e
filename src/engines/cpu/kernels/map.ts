// One pass of a formula over strided tensors. Copies, transposes, fills and optimizer updates all use this kernel.
//
//     for each run: a part of a long row, or several short rows          (shared between threads)
//       for each few vectors of the run
//         load, compute and store the formula
import { QUAD, type Target } from '../target.js';
import { LINE_ELEMENTS, loadTransposed, vectorCount } from './cursor.js';
import {
  evaluate,
  type Formula,
  formulaCycles,
  hasOverlappingStores,
  type Site,
  sitesOf,
  targetForFormula,
  vectorsInTrip,
} from './formula.js';
import type { Kernel } from './kernel.js';
import { type Layout, type Level, mergeAxes, SharedLoops, shiftedTile, type Tile, withAxisAt } from './loop-nest.js';

// Threads share the work in runs of up to this many elements.
const RUN_LENGTH = 1024;

/** The loops over the last two axes, which are the rows and the columns. Threads may share the first two loops. */
function rowLevels({ shape }: Layout, { lanes }: Target, vectors: number, overlaps: boolean): Level[] {
  const [row, column] = [shape.length - 2, shape.length - 1];
  const rowsIn = (length: number) => 2 ** Math.max(0, Math.floor(Math.log2(length / shape[column]!)));
  const vectorsInRow = Math.ceil(shape[column]! / lanes);
  return [
    { axis: row, step: rowsIn(RUN_LENGTH) },
    { axis: column, step: RUN_LENGTH },
    // Overlapping stores must be made in one order, whatever the target.
    { axis: row, step: overlaps ? 1 : Math.max(1, Math.floor(vectors / vectorsInRow)) },
    { axis: column, step: vectors * lanes },
  ];
}

/**
 * Replaces `rowLevels` when some tensors are transposed. A strip as wide as a cache line uses the whole of each line
 * that it reads or writes.
 */
function transposingLevels({ shape }: Layout, { lanes }: Target): Level[] {
  const [row, column] = [shape.length - 2, shape.length - 1];
  return [
    { axis: column, step: LINE_ELEMENTS },
    { axis: row, step: RUN_LENGTH / QUAD },
    { axis: row, step: QUAD },
    { axis: column, step: lanes },
  ];
}

/** The tensors that the formula loads and that are contiguous along `axis` rather than along the last axis. */
function tensorsAlong({ shape, strides }: Layout, { terms }: Formula, axis: number): number[] {
  if (Math.min(shape[axis]!, shape.at(-1)!) < QUAD) return [];
  return terms
    .flatMap((term) => (term.kind === 'load' ? term.tensor : []))
    .filter((tensor) => strides[tensor]![axis] === 1 && Math.abs(strides[tensor]!.at(-1)!) > 1);
}

/** The vectors of a tile, row by row. Four rows of a transposed tensor are loaded at once. */
function sitesIn(tile: Tile, transposed: readonly number[]): Site[] {
  const [row, column] = [tile.shape.length - 2, tile.shape.length - 1];
  const blocks = (tile.shape[row] === QUAD ? transposed : []).map(
    (tensor) => [tensor, loadTransposed(tile.cursors[tensor]!, column, tile.shape[column]!)] as const,
  );
  return Array.from({ length: tile.shape[row]! }, (_, index) => {
    const loaded = new Map(blocks.map(([tensor, rows]) => [tensor, rows[index]!]));
    return sitesOf(shiftedTile(tile, row, index), column).map((site) => ({ ...site, loaded }));
  }).flat();
}

/**
 * Gives the layout at least two axes. If a transposed tensor is contiguous along an axis, that axis becomes the rows.
 */
function arranged(given: Layout, formula: Formula, overlaps: boolean): Layout {
  const layout = mergeAxes(given, overlaps ? 1 : 0);
  const { shape, strides } = layout;
  if (shape.length === 1) return { shape: [1, ...shape], strides: strides.map((each) => [0, ...each]) };
  const along = overlaps ? -1 : shape.findIndex((_, axis) => tensorsAlong(layout, formula, axis).length > 0);
  return along < 0 ? layout : withAxisAt(layout, along, shape.length - 2);
}

export function mapKernel(widest: Target, given: Layout, formula: Formula): Kernel {
  const overlaps = hasOverlappingStores(formula);
  const layout = arranged(given, formula, overlaps);
  const { shape } = layout;
  const target = targetForFormula(widest, shape, formula);
  const transposed = overlaps ? [] : tensorsAlong(layout, formula, shape.length - 2);
  const outer = shape.slice(0, -2).map((_, axis) => ({ axis, step: 1 }));
  const inner =
    transposed.length > 0
      ? transposingLevels(layout, target)
      : rowLevels(layout, target, vectorsInTrip(target, formula), overlaps);
  const loops = new SharedLoops(layout, [...outer, ...inner], overlaps ? 1 : shape.length);

  return {
    name: 'map',
    spec: { layout, formula },
    target,
    units: loops.units,
    cycles: vectorCount(shape, target) * formulaCycles(formula),
    emit: (addresses, share) =>
      loops.walk(addresses, share, (tile) => evaluate(formula, sitesIn(tile, transposed), shape.length - 1)),
  };
}
