// Which rows of the batch the non-finite elements of a value belong to.
import { followAxis, type Place } from '../graph/follow-axis.js';
import { type Node, prune } from '../graph/graph.js';
import { stridesOf } from '../graph/shapes.js';
import type { TensorData } from '../runtime/value.js';

/**
 * The axis of `node` that holds the batch's rows, if it keeps them separate. `isColumn` says which inputs have them on
 * axis 0.
 */
function placeOfRows(node: Node, isColumn: (input: Node) => boolean): Place | undefined {
  const places = new Map<Node, Place>();
  for (const each of prune([node])) {
    if (each.op === 'input' && isColumn(each)) places.set(each, { axis: 0, step: 1, length: each.shape[0]! });
    for (const [operand, input] of each.inputs.entries()) {
      const fate = places.has(input) && !places.has(each) && followAxis(each, operand, places.get(input)!);
      if (typeof fate === 'object') places.set(each, fate);
    }
  }
  return places.get(node);
}

export function affectedRows(node: Node, data: TensorData, isColumn: (input: Node) => boolean): number[] | undefined {
  const place = placeOfRows(node, isColumn);
  if (!place) return undefined;
  const elementsPerRow = stridesOf(node.shape)[place.axis]! * place.step;
  const rows = new Set<number>();
  for (let index = 0; index < data.length; index++) {
    if (!Number.isFinite(data[index])) rows.add(Math.floor(index / elementsPerRow) % place.length);
  }
  return [...rows].sort((a, b) => a - b);
}
