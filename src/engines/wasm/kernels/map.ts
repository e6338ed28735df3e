// One pass of a formula over strided tensors. Copies, transposes, fills and optimizer updates are all this kernel.
import { sizeOf } from '../../../runtime/value.js';
import { cursorAt, LANES } from './cursor.js';
import { evaluate, type Formula, formulaCycles, overlaps, sitesOf } from './formula.js';
import type { Kernel } from './kernel.js';
import { type Layout, mergeAxes, SharedLoops } from './loop-nest.js';

// A long last axis is shared between threads in runs of this many elements.
const RUN_LENGTH = 1024;
// Several vectors to a trip share the loop's own instructions and hide each other's latency, while registers last.
const MOST_LOADS_IN_TRIP = 8;
const MOST_CYCLES_IN_TRIP = 160;

function vectorsInTrip(formula: Formula): number {
  const loads = formula.terms.filter(({ kind }) => kind === 'load').length;
  const fits = (count: number) =>
    count * loads <= MOST_LOADS_IN_TRIP && count * formulaCycles(formula) <= MOST_CYCLES_IN_TRIP;
  return [4, 2].find(fits) ?? 1;
}

export function mapKernel(layout: Layout, formula: Formula): Kernel {
  const { shape, strides } = mergeAxes(layout, overlaps(formula) ? 1 : 0);
  const last = shape.length - 1;
  const cycles = formulaCycles(formula);
  const outer = shape.map((_, axis) => ({ axis, step: axis === last ? RUN_LENGTH : 1 }));
  const independent = overlaps(formula) ? 1 : outer.length;
  const vectors = { axis: last, step: vectorsInTrip(formula) * LANES };
  const loops = new SharedLoops(shape, outer.slice(0, independent), [...outer.slice(independent), vectors]);

  return {
    name: 'map',
    spec: { shape, strides, formula },
    units: loops.units,
    cycles: sizeOf(shape.slice(0, last)) * Math.ceil(shape[last]! / LANES) * cycles,
    emit(addresses, share) {
      const corner = addresses.map((address, tensor) => cursorAt(address, strides[tensor]!));
      loops.walk(corner, share, (tile) => evaluate(formula, sitesOf(tile, last), last));
    },
  };
}
