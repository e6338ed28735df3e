// Folds a formula's values along some axes: sums, maxima, pooling and depthwise convolutions.
// The order of the fold follows from the shape alone, never from strides or from what is fused into it.
import { sizeOf } from '../../../runtime/value.js';
import { type Mutable, mutable, type V128 } from '../assembler/builder.js';
import { i32x4, v128 } from '../assembler/instructions.js';
import { cursorAt, LANES, shifted, store, vectorsOf } from './cursor.js';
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

/** Folds the formula's last term into the last tensor. */
export function reduceKernel({ shape, strides }: Layout, formula: Formula, fold: Fold): Kernel {
  const last = shape.length - 1;
  const foldsLanes = fold.axes.includes(last);
  const cycles = formulaCycles(formula) + 1;
  const isUnrolled = sizeOf(fold.axes.map((axis) => shape[axis]!)) * cycles <= MOST_UNROLLED_CYCLES;
  const levels = shape.map((_, axis): Level => ({ axis, step: axis === last ? TILE_LENGTH : 1 }));
  const folded = fold.axes.map((axis) => ({ ...levels[axis]!, isUnrolled }));
  const loops = new SharedLoops(
    shape,
    levels.filter(({ axis }) => !fold.axes.includes(axis)),
    [],
  );
  const combine = (a: V128, b: V128) => apply(fold.name, a, b);

  function foldTile(tile: Tile): Mutable<'v128'>[] {
    const identity = i32x4.of(fold.identity);
    const totals = vectorsOf(Math.min(tile.shape[last]!, TILE_LENGTH)).map(() => mutable(identity));
    walk(tile, folded, (part) => {
      const sites = sitesOf(part, last);
      for (const [vector, value] of evaluate(formula, sites, last).entries()) {
        const { count } = sites[vector]!;
        const lanes = [0, 1, 2, 3].map((lane) => (lane < count ? lane : LANES + lane));
        const addend = foldsLanes && count < LANES ? v128.shuffle(value, identity, lanes) : value;
        totals[vector]!.set(combine(totals[vector]!, addend));
      }
    });
    return totals;
  }

  function acrossLanes(lanes: V128): V128 {
    const pairs = combine(lanes, v128.shuffle(lanes, lanes, [2, 3, 0, 1]));
    return combine(pairs, v128.shuffle(pairs, pairs, [1, 0, 3, 2]));
  }

  return {
    name: 'reduce',
    spec: { shape, strides, formula, fold },
    units: loops.units,
    cycles: sizeOf(shape.slice(0, last)) * Math.ceil(shape[last]! / LANES) * cycles,
    emit(addresses, share) {
      const corner = addresses.map((address, tensor) => cursorAt(address, strides[tensor]!));
      loops.walk(corner, share, (tile) => {
        const totals: V128[] = foldTile(tile);
        const result = tile.cursors.at(-1)!;
        if (foldsLanes) {
          store(result, 0, 1, acrossLanes(totals.reduce(combine)));
          return;
        }
        for (const [vector, { start, count }] of vectorsOf(tile.shape[last]!).entries()) {
          store(shifted(result, last, start), result.strides[last]!, count, totals[vector]!);
        }
      });
    },
  };
}
