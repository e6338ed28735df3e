// An export's graphs have slots for lists as long as those of training. A feature column looks up each entry of a list
// and sums the results, and empty slots add nothing. So the ops up to that sum can be rebuilt with more slots.

import { type AxisPosition, followAxis } from '../graph/follow-axis.js';
import type { Node, NodeOf } from '../graph/graph.js';
import { rewrite } from '../graph/passes/rewrite.js';
import { DataError } from '../runtime/errors.js';
import { ARRAY_OF, type Feed, Value } from '../runtime/value.js';

/** The slot count is a power of two, so that lists of many lengths need few programs. */
export const slotsFor = (length: number): number => 2 ** Math.ceil(Math.log2(length));

/** Rebuilds `outputs` for inputs of shape `[rows, slots]`. `slots` has the new count for each input's name. */
export function withSlots(outputs: readonly Node[], slots: ReadonlyMap<string, number>): Node[] {
  const stretched = new Map<Node, AxisPosition & { readonly input: string }>();
  return rewrite(outputs, (graph, node, operands) => {
    const position = node.op === 'input' ? slotsOf(node) : follow(node);
    if (!position) return undefined;
    stretched.set(node, position);
    if (node.op !== 'input' && node.op !== 'reshape' && node.op !== 'broadcast') return undefined;
    const shape = node.shape.with(
      position.axis,
      (node.shape[position.axis]! / position.length) * slots.get(position.input)!,
    );
    return graph.add(node.op, operands, { ...node.attrs, shape });
  });

  function slotsOf({ attrs: { name }, shape }: NodeOf<'input'>) {
    if (!slots.has(name)) return undefined;
    // An axis of length 1 cannot be followed through a reshape or a broadcast.
    if (shape[1] === 1) throw refusal(name, 1);
    return { axis: 1, step: 1, length: shape[1]!, input: name };
  }

  function follow(node: Node) {
    const operand = node.inputs.findIndex((input) => stretched.has(input));
    if (operand < 0) return undefined;
    const before = stretched.get(node.inputs[operand]!)!;
    const outcome = followAxis(node, operand, before);
    if (outcome === 'lost') throw refusal(before.input, before.length);
    return outcome === 'merged' ? undefined : { ...before, ...outcome };
  }
}

function refusal(input: string, length: number): DataError {
  return new DataError(
    `The export has room for lists of ${length} in "${input}", and a row has a longer one. Shorten it, or give ` +
      'exportModel an "input" whose lists are padded to a greater length.',
  );
}

/** Pads one row of ids or weights with empty slots. */
export function padSlots({ dtype, data }: Feed, slots: number): Value {
  const padded = new ARRAY_OF[dtype](slots).fill(dtype === 'int32' ? -1 : 0);
  padded.set(data);
  return new Value([1, slots], dtype, padded);
}
