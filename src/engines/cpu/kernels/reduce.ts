// Folds (reduces) a formula's values along some axes, for sums, maxima, pooling and depthwise convolutions. The order
// of the fold depends on the shape alone, never on the strides, the target or what is fused into it.
//
//     for each position on the axes that are kept                           (shared between threads)
//       totals = the identity                                            (a few vectors along the last axis)
//       for each position on the axes that are folded
//         totals = combine(totals, formula)
//       store the totals, or, if the last axis is folded, all their lanes combined
import { sizeOf } from '../../../runtime/value.js';
import { currentTarget, mutable, type Vector } from '../ir/builder.js';
import { ints, simd } from '../ir/instructions.js';
import { QUAD, type Target } from '../target.js';
import { shifted, store, vectorCount, vectorsOf } from './cursor.js';
import type { FunctionName } from './elementwise.js';
import { apply, evaluate, type Formula, formulaCycles, sitesOf, targetForFormula, vectorsInTrip } from './formula.js';
import type { Kernel } from './kernel.js';
import { type Layout, type Level, SharedLoops, type Tile, walk } from './loop-nest.js';

export interface Fold {
  readonly name: FunctionName;
  /** The bits of the reduction's identity element. */
  readonly identity: number;
  readonly axes: readonly number[];
}

// This many independent totals hide the latency of an addition.
const TILE_VECTORS = 4;
// A fold along the last axis keeps this many running totals on every target, which fixes the order of its sums.
const TOTALS_IN_ROW = 16;
// The loop over a small pooling window is unrolled completely.
const MOST_UNROLLED_CYCLES = 16;

/** The first `count` lanes of `value`, with the remaining lanes from `filler`. */
function firstLanes(value: Vector, count: number, filler: Vector): Vector {
  const { lanes } = currentTarget();
  if (count === lanes) return value;
  return simd.select(ints.ofLanes(Array.from({ length: lanes }, (_, lane) => (lane < count ? -1 : 0))), value, filler);
}

/**
 * Combines `count` running totals into the first lane. It combines the quads in order, and then the result's four
 * lanes.
 */
function acrossLanes(name: FunctionName, totals: readonly Vector[], count: number): Vector {
  const { lanes } = currentTarget();
  let quad = totals[0]!;
  for (let start = QUAD; start < count; start += QUAD) {
    quad = apply(name, quad, simd.quad(totals[Math.floor(start / lanes)]!, (start % lanes) / QUAD));
  }
  const pairs = apply(name, quad, simd.shuffle(quad, quad, [2, 3, 0, 1]));
  return apply(name, pairs, simd.shuffle(pairs, pairs, [1, 0, 3, 2]));
}

/** Folds the formula's last term into the last tensor. */
export function reduceKernel(widest: Target, layout: Layout, formula: Formula, fold: Fold): Kernel {
  const { shape } = layout;
  const last = shape.length - 1;
  const target = targetForFormula(widest, shape, formula);
  const foldsLanes = fold.axes.includes(last);
  const cycles = formulaCycles(formula) + 1;
  const totalCount = foldsLanes ? TOTALS_IN_ROW : TILE_VECTORS * target.lanes;
  const tileLength = Math.max(totalCount, vectorsInTrip(target, formula) * target.lanes);
  const isUnrolled = sizeOf(fold.axes.map((axis) => shape[axis]!)) * cycles <= MOST_UNROLLED_CYCLES;
  const levels = shape.map((_, axis): Level => ({ axis, step: axis === last ? tileLength : 1 }));
  const kept = levels.filter(({ axis }) => !fold.axes.includes(axis));
  const folded = fold.axes.map((axis) => ({ ...levels[axis]!, isUnrolled }));
  const loops = new SharedLoops(layout, kept, kept.length);

  function totalsOf(tile: Tile, count: number): Vector[] {
    const identity = ints.of(fold.identity);
    const totals = vectorsOf(count).map(() => mutable(identity));
    walk(tile, folded, (part) => {
      const sites = sitesOf(part, last);
      for (const [vector, value] of evaluate(formula, sites, last).entries()) {
        const total = totals[vector % totals.length]!;
        total.set(apply(fold.name, total, foldsLanes ? firstLanes(value, sites[vector]!.count, identity) : value));
      }
    });
    return totals;
  }

  function foldTile(tile: Tile): void {
    const length = Math.min(tile.shape[last]!, totalCount);
    const totals = totalsOf(tile, length);
    const result = tile.cursors.at(-1)!;
    if (foldsLanes) {
      store(result, last, 1, acrossLanes(fold.name, totals, length));
      return;
    }
    for (const [vector, { start, count }] of vectorsOf(length).entries()) {
      store(shifted(result, last, start), last, count, totals[vector]!);
    }
  }

  return {
    name: 'reduce',
    spec: { layout, formula, fold },
    target,
    units: loops.units,
    cycles: vectorCount(shape, target) * cycles,
    emit: (addresses, share) => loops.walk(addresses, share, foldTile),
  };
}
