// Turns a graph into a list of steps, and gives an address to every tensor that they touch.
import { type Node, type NodeOf, prune } from '../../../graph/graph.js';
import { simplify } from '../../../graph/passes/simplify.js';
import { sizeOf, type TensorType } from '../../../runtime/value.js';
import { Allocator, type Block } from '../allocator.js';
import { ELEMENT_BYTES } from '../kernels/cursor.js';
import { scatterKernel } from '../kernels/rows.js';
import { fuse } from './fuse.js';
import { type Assignment, type HostCall, Lowering } from './lower.js';
import { rowsOf } from './lower-rows.js';
import { type Hardware, Operations } from './operations.js';
import { type Access, type Step, stepOf } from './steps.js';
import type { Region, View } from './view.js';

export interface Plan {
  readonly steps: readonly Step[];
  readonly inputs: ReadonlyMap<NodeOf<'input'>, View>;
  /** The nodes that can be read after a run. Their views are contiguous. */
  readonly held: ReadonlyMap<Node, View>;
  readonly hostCalls: readonly HostCall[];
  /** The results that are computed straight into a variable. */
  readonly inPlace: ReadonlyMap<Region, Region>;
  /** Where the inputs and the other results lie in the scratch space. */
  readonly scratchOffsets: ReadonlyMap<Region, number>;
  readonly scratchBytes: number;
}

export function planProgram(
  outputs: readonly Node[],
  typeOf: (variable: string) => TensorType,
  hardware: Hardware,
): Plan {
  const simplified = simplify(outputs);
  const lowering = new Lowering(prune(outputs.map((node) => simplified.get(node)!)), typeOf, hardware);
  const { assignments, hostCalls } = lowering;
  // These maps are keyed by the caller's own nodes. Simplification may have removed some, which then have no view.
  const views = new Map<Node, View>();
  const inputs = new Map<NodeOf<'input'>, View>();
  const originals = new Map<Node, Node>();
  for (const [node, counterpart] of simplified) {
    originals.set(counterpart, node);
    const view = lowering.views.get(counterpart);
    if (view) views.set(node, view);
    if (view && node.op === 'input') inputs.set(node, view);
  }
  const held = holdResults(lowering, views, outputs);

  const heldRegions = new Set([...held.values()].map(({ region }) => region));
  const assigned = assignments.flatMap(({ value, ids }) => (ids ? [value.region, ids.region] : value.region));
  const computing = stepsOf(lowering, new Set([...heldRegions, ...assigned])).map((step) => ({
    ...step,
    nodes: step.nodes.flatMap((node) => originals.get(node) ?? []),
  }));

  // An assignment takes a step of its own at the end, unless its value can be computed in place.
  const inPlace = findInPlaceUpdates(computing, assignments, heldRegions);
  const pending = assignments.filter(({ variable, value }) => inPlace.get(value.region) !== variable.region);
  const steps = [...computing, ...pending.flatMap((assignment) => commitSteps(assignment, hardware))];

  const inputRegions = [...inputs.values()].map(({ region }) => region);
  return { steps, inputs, held, hostCalls, inPlace, ...layOutScratch(steps, inputRegions, heldRegions, inPlace) };
}

const stepsOf = ({ list, target }: Operations, wanted: ReadonlySet<Region>): Step[] =>
  fuse(list, wanted).map((group) => stepOf(group, target));

/** Chooses the nodes that can be read after a run: the outputs, and the scalars that cost nothing to keep. */
function holdResults(ops: Operations, views: ReadonlyMap<Node, View>, outputs: readonly Node[]): Map<Node, View> {
  const held = new Map<Node, View>();
  for (const [node, view] of views) {
    if (node.shape.length === 0 && view.region.size === 1 && view.region.kind !== 'variable') held.set(node, view);
  }
  ops.label = 'fetch';
  for (const node of outputs) if (!held.has(node)) held.set(node, ops.snapshot(views.get(node)!));
  return held;
}

/**
 * A variable's next value can be computed straight into it if no later step can throw, and if the old value's last
 * reader comes earlier or is the elementwise loop that replaces it.
 */
function findInPlaceUpdates(
  steps: readonly Step[],
  assignments: readonly Assignment[],
  held: ReadonlySet<Region>,
): Map<Region, Region> {
  const firstWrites = new Map<Region, number>();
  const lastReads = new Map<Region, number>();
  for (const [position, { tensors }] of steps.entries()) {
    for (const { view, isWrite } of tensors) {
      if (!isWrite) lastReads.set(view.region, position);
      else if (!firstWrites.has(view.region)) firstWrites.set(view.region, position);
    }
  }
  const lastThrow = steps.findLastIndex(({ mayThrow }) => mayThrow);

  const inPlace = new Map<Region, Region>();
  for (const { variable, value, ids } of assignments) {
    // Rows must be scattered, and a held result must survive a later write to the variable.
    if (ids || held.has(value.region)) continue;
    const written = firstWrites.get(value.region) ?? -1;
    const lastRead = lastReads.get(variable.region) ?? -1;
    if (written <= lastThrow || written < lastRead) continue;
    const isOldOrNew = ({ view: { region } }: Access) => region === variable.region || region === value.region;
    const replacesAsItReads = steps[written]!.tensors.filter(isOldOrNew).every(({ isElementwise }) => isElementwise);
    if (written > lastRead || replacesAsItReads) inPlace.set(value.region, variable.region);
  }
  return inPlace;
}

function commitSteps({ variable, value, ids }: Assignment, hardware: Hardware): Step[] {
  if (sizeOf(value.shape) === 0) return [];
  const ops = new Operations(hardware);
  ops.label = ids ? 'assignRows' : 'assign';
  if (ids)
    ops.add({
      kind: 'call',
      kernel: scatterKernel(ops.target, rowsOf(value)),
      operands: [ids, value],
      result: variable,
    });
  else ops.copyInto(variable, value);
  return stepsOf(ops, new Set([variable.region]));
}

/** A region is allocated from the first step that touches it until the last. */
function layOutScratch(
  steps: readonly Step[],
  inputs: readonly Region[],
  held: ReadonlySet<Region>,
  inPlace: ReadonlyMap<Region, Region>,
): Pick<Plan, 'scratchOffsets' | 'scratchBytes'> {
  const lastUses = new Map<Region, Step>();
  for (const step of steps) for (const { view } of step.tensors) lastUses.set(view.region, step);

  const allocator = new Allocator();
  const blocks = new Map<Region, Block>();
  let scratchBytes = 0;
  const allocate = (region: Region) => {
    const needsRoom = (region.kind === 'scratch' || region.kind === 'input') && !inPlace.has(region);
    if (!needsRoom || blocks.has(region)) return;
    blocks.set(region, allocator.allocate(region.size * ELEMENT_BYTES));
    scratchBytes = Math.max(scratchBytes, allocator.top);
  };
  inputs.forEach(allocate);
  for (const step of steps) {
    const regions = new Set(step.tensors.map(({ view }) => view.region));
    regions.forEach(allocate);
    for (const region of regions) {
      if (blocks.has(region) && lastUses.get(region) === step && !held.has(region)) allocator.free(blocks.get(region)!);
    }
  }
  // An empty result still needs an address, though no step touches it.
  held.forEach(allocate);
  return { scratchBytes, scratchOffsets: new Map([...blocks].map(([region, { start }]) => [region, start])) };
}
