// One pass of a formula over strided tensors. Copies, transposes, fills and optimizer updates are all this kernel.
import { sizeOf } from '../../../runtime/value.js';
import { cursorAt, LANES, shifted, vectorsOf } from './cursor.js';
import { evaluate, type Formula, formulaCycles, overlaps } from './formula.js';
import type { Kernel } from './kernel.js';
import { type Layout, mergeAxes, SharedLoops } from './loop-nest.js';

// A long last axis is shared between threads in runs of this many elements.
const RUN_LENGTH = 1024;
// Below this, the loop's own instructions would be a large part of the work.
const CHEAP_CYCLES = 6;

export function mapKernel(layout: Layout, formula: Formula): Kernel {
  const { shape, strides } = mergeAxes(layout, overlaps(formula) ? 1 : 0);
  const last = shape.length - 1;
  const cycles = formulaCycles(formula);
  const outer = shape.map((_, axis) => ({ axis, step: axis === last ? RUN_LENGTH : 1 }));
  const independent = overlaps(formula) ? 1 : outer.length;
  const vectors = { axis: last, step: cycles <= CHEAP_CYCLES ? 4 * LANES : LANES };
  const loops = new SharedLoops(shape, outer.slice(0, independent), [...outer.slice(independent), vectors]);

  return {
    name: 'map',
    spec: { shape, strides, formula },
    units: loops.units,
    cycles: sizeOf(shape.slice(0, last)) * Math.ceil(shape[last]! / LANES) * cycles,
    emit(addresses, share) {
      const corner = addresses.map((address, tensor) => cursorAt(address, strides[tensor]!));
      loops.walk(corner, share, (tile) => {
        for (const { start, count } of vectorsOf(tile.shape[last]!)) {
          evaluate(
            formula,
            tile.cursors.map((cursor) => shifted(cursor, last, start)),
            last,
            count,
          );
        }
      });
    },
  };
}
