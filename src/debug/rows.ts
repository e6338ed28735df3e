// Which rows of the batch the non-finite elements of a value belong to.
import { type AxisPosition, followAxis } from '../graph/follow-axis.js';
import { type Node, prune } from '../graph/graph.js';
import { stridesOf } from '../graph/shapes.js';
import type { TensorData } from '../runtime/value.js';

/**
 * The axis of `node` that holds the batch's rows, if it keeps them separate. `isColumn` says which inputs have them on
 * axis 0.
 */
function positionOfRows(node: Node, isColumn: (input: Node) => boolean): AxisPosition | undefined {
  const positions = new Map<Node, AxisPosition>();
  for (const each of prune([node])) {
    if (each.op === 'input' && isColumn(each)) positions.set(each, { axis: 0, step: 1, length: each.shape[0]! });
    for (const [operand, input] of each.inputs.entries()) {
      const outcome = positions.has(input) && !positions.has(each) && followAxis(each, operand, positions.get(input)!);
      if (typeof outcome === 'object') positions.set(each, outcome);
    }
  }
  return positions.get(node);
}

export function affectedRows(node: Node, data: TensorData, isColumn: (input: Node) => boolean): number[] | undefined {
  const position = positionOfRows(node, isColumn);
  if (!position) return undefined;
  const elementsPerRow = stridesOf(node.shape)[position.axis]! * position.step;
  const rows = new Set<number>();
  for (let index = 0; index < data.length; index++) {
    if (!Number.isFinite(data[index])) rows.add(Math.floor(index / elementsPerRow) % position.length);
  }
  return [...rows].sort((a, b) => a - b);
}
