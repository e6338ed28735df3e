// Folds a formula's values along some axes: sums, maxima, pooling and depthwise convolutions.
// The order of the fold follows from the shape alone, never from strides or from what is fused into it.
//
//     for each place on the axes that are kept                           (shared between threads)
//       totals = the identity                                            (a few vectors along the last axis)
//       for each place on the axes that are folded
//         totals = combine(totals, formula)
//       store the totals, or, if the last axis is folded, all their lanes combined
import { sizeOf } from '../../../runtime/value.js';
import { mutable, type V128 } from '../assembler/builder.js';
import { i32x4, v128 } from '../assembler/instructions.js';
import { LANES, shifted, store, vectorCount, vectorsOf } from './cursor.js';
import type { FunctionName } from './elementwise.js';
import { apply, evaluate, type Formula, formulaCycles, sitesOf } from './formula.js';
import type { Kernel } from './kernel.js';
import { type Layout, type Level, SharedLoops, type Tile, walk } from './loop-nest.js';

export interface Fold {
  readonly name: FunctionName;
  /** The bits of the value that leaves others as they are. */
  readonly identity: number;
  readonly axes: readonly number[];
}

// A cache line of columns, and enough separate totals to hide the latency of an addition.
const TILE_LENGTH = 4 * LANES;
// The body of a small pooling window is written out in full.
const MOST_UNROLLED_CYCLES = 16;

/** The first `count` lanes of `value`, and the others of `filler`. */
function firstLanes(value: V128, count: number, filler: V128): V128 {
  const lanes = [0, 1, 2, 3].map((lane) => (lane < count ? lane : LANES + lane));
  return count === LANES ? value : v128.shuffle(value, filler, lanes);
}

function acrossLanes(name: FunctionName, lanes: V128): V128 {
  const pairs = apply(name, lanes, v128.shuffle(lanes, lanes, [2, 3, 0, 1]));
  return apply(name, pairs, v128.shuffle(pairs, pairs, [1, 0, 3, 2]));
}

/** Folds the formula's last term into the last tensor. */
export function reduceKernel(layout: Layout, formula: Formula, fold: Fold): Kernel {
  const { shape } = layout;
  const last = shape.length - 1;
  const foldsLanes = fold.axes.includes(last);
  const cycles = formulaCycles(formula) + 1;
  const isUnrolled = sizeOf(fold.axes.map((axis) => shape[axis]!)) * cycles <= MOST_UNROLLED_CYCLES;
  const levels = shape.map((_, axis): Level => ({ axis, step: axis === last ? TILE_LENGTH : 1 }));
  const kept = levels.filter(({ axis }) => !fold.axes.includes(axis));
  const folded = fold.axes.map((axis) => ({ ...levels[axis]!, isUnrolled }));
  const loops = new SharedLoops(layout, kept, kept.length);
  const combine = (a: V128, b: V128) => apply(fold.name, a, b);

  function totalsOf(tile: Tile): V128[] {
    const identity = i32x4.of(fold.identity);
    const totals = vectorsOf(Math.min(tile.shape[last]!, TILE_LENGTH)).map(() => mutable(identity));
    walk(tile, folded, (part) => {
      const sites = sitesOf(part, last);
      for (const [vector, value] of evaluate(formula, sites, last).entries()) {
        const total = totals[vector]!;
        total.set(combine(total, foldsLanes ? firstLanes(value, sites[vector]!.count, identity) : value));
      }
    });
    return totals;
  }

  function foldTile(tile: Tile): void {
    const totals = totalsOf(tile);
    const result = tile.cursors.at(-1)!;
    if (foldsLanes) {
      store(result, last, 1, acrossLanes(fold.name, totals.reduce(combine)));
      return;
    }
    for (const [vector, { start, count }] of vectorsOf(tile.shape[last]!).entries()) {
      store(shifted(result, last, start), last, count, totals[vector]!);
    }
  }

  return {
    name: 'reduce',
    spec: { layout, formula, fold },
    units: loops.units,
    cycles: vectorCount(shape) * cycles,
    emit: (addresses, share) => loops.walk(addresses, share, foldTile),
  };
}
