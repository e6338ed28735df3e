// One pass of a formula over strided tensors. Copies, transposes, fills and optimizer updates are all this kernel.
//
//     for each place on the outer axes, and each run of the last axis    (shared between threads)
//       for each few vectors of the run
//         load, compute and store the formula
import { LANES, vectorCount } from './cursor.js';
import { evaluate, type Formula, formulaCycles, hasOverlappingStores, sitesOf } from './formula.js';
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

export function mapKernel(given: Layout, formula: Formula): Kernel {
  const overlaps = hasOverlappingStores(formula);
  const layout = mergeAxes(given, overlaps ? 1 : 0);
  const last = layout.shape.length - 1;
  const runs = layout.shape.map((_, axis) => ({ axis, step: axis === last ? RUN_LENGTH : 1 }));
  const vectors = { axis: last, step: vectorsInTrip(formula) * LANES };
  const loops = new SharedLoops(layout, [...runs, vectors], overlaps ? 1 : runs.length);

  return {
    name: 'map',
    spec: { layout, formula },
    units: loops.units,
    cycles: vectorCount(layout.shape) * formulaCycles(formula),
    emit: (addresses, share) => loops.walk(addresses, share, (tile) => evaluate(formula, sitesOf(tile, last), last)),
  };
}
