// Reads from a model's graphs whether one row's prediction can depend on the rest of its batch, whatever the weights.

import { type AxisOutcome, type AxisPosition, followAxis } from '../graph/follow-axis.js';
import { type Node, prune } from '../graph/graph.js';
import { sameShape } from '../runtime/value.js';
import type { ServingGraph } from './serving-model.js';

/**
 * `'unknown'` means that the rows cannot be followed, as through a host call or a constant that varies with the batch
 * size.
 */
type RowDependence = 'independent' | 'dependent' | 'unknown';

/** A verdict for each output. Two graphs for different batch sizes show which axes count the rows. */
export function rowDependence(graph: ServingGraph, other: ServingGraph): RowDependence[] {
  const twins = pairNodes(graph.outputs, other.outputs);
  // A node that is the same for every row has no entry.
  const outcomes = new Map<Node, AxisOutcome>();
  for (const node of prune(graph.outputs)) {
    const followed = node.inputs.flatMap((input, operand) => {
      const outcome = outcomes.get(input);
      return typeof outcome === 'object' ? followAxis(node, operand, outcome) : (outcome ?? []);
    });
    const outcome = followed.length > 0 ? combine(followed) : origin(node, twins.get(node), graph.batchSize);
    if (outcome) outcomes.set(node, twins.has(node) || outcome === 'merged' ? outcome : 'lost');
  }
  return graph.outputs.map((output) => {
    const outcome = outcomes.get(output);
    if (outcome === 'merged') return 'dependent';
    return typeof outcome === 'object' && outcome.axis === 0 ? 'independent' : 'unknown';
  });
}

/** Each node's counterpart in the other graph, where it has exactly one. */
export function pairNodes(outputs: readonly Node[], others: readonly Node[]): Map<Node, Node> {
  const twins = new Map<Node, Node>();
  const unpaired = new Set<Node>();
  const pairs = outputs.map((node, index) => [node, others[index]!] as const);
  for (const [node, twin] of pairs) {
    const isAlike = node.op === twin.op && node.inputs.length === twin.inputs.length;
    if (!isAlike || (twins.get(node) ?? twin) !== twin) unpaired.add(node);
    if (!isAlike || twins.has(node)) continue;
    twins.set(node, twin);
    for (const [operand, input] of node.inputs.entries()) pairs.push([input, twin.inputs[operand]!]);
  }
  for (const node of unpaired) twins.delete(node);
  return twins;
}

/** Operands that have the rows on different axes pair each row with every other. */
function combine(outcomes: readonly AxisOutcome[]): AxisOutcome {
  if (outcomes.includes('merged')) return 'merged';
  if (outcomes.includes('lost')) return 'lost';
  const [first, ...rest] = outcomes as [AxisPosition, ...AxisPosition[]];
  if (rest.some(({ axis }) => axis !== first.axis)) return 'merged';
  return rest.every(({ step }) => step === first.step) ? first : 'lost';
}

/** The axis on which a node introduces the rows, if it does so although none of its operands has them. */
function origin(node: Node, twin: Node | undefined, batchSize: number): AxisOutcome | undefined {
  if (!twin) return 'lost';
  if (sameShape(node.shape, twin.shape)) {
    if (node.op !== 'constant' || twin.op !== 'constant') return undefined;
    return node.attrs.data.every((element, at) => Object.is(element, twin.attrs.data[at])) ? undefined : 'lost';
  }
  const [axis, ...more] = [...node.shape.keys()].filter((at) => node.shape[at] !== twin.shape[at]);
  const isSource = node.op === 'input' || node.op === 'broadcast' || node.op === 'random';
  if (!isSource || axis === undefined || more.length > 0 || node.shape[axis] !== batchSize) return 'lost';
  return { axis, step: 1, length: batchSize };
}
