// A condition that a run must meet before it changes any variable.
import type { Graph, Node } from './graph.js';

/** The input that holds the largest loss that a guarded step accepts. */
export const LOSS_LIMIT_INPUT = '@loss_limit';

/**
 * A node that makes a run throw an `InvalidArgumentError` unless the bool scalar `condition` holds. It looks up a row
 * that does not exist, because every engine already promises that such a run assigns nothing.
 */
export function assertion(graph: Graph, condition: Node): Node {
  const id = graph.add('cast', [graph.add('not', [condition])], { dtype: 'int32' });
  const [table, ids] = [graph.scalar(0), id].map((scalar) => graph.add('reshape', [scalar], { shape: [1] }));
  return graph.add('gather', [table!, ids!]);
}

/** Whether every element of the float32 `node` is finite. */
export function allFinite(graph: Graph, node: Node): Node {
  const sizes = graph.add('abs', [node]);
  const axes = [...node.shape.keys()];
  const largest = axes.length > 0 ? graph.add('reduce', [sizes], { kind: 'max', axes }) : sizes;
  return graph.add('less', [largest, graph.scalar(Number.POSITIVE_INFINITY)]);
}

/** Whether the scalar `loss` is within the limit that the run is given. */
export function withinLossLimit(graph: Graph, loss: Node): Node {
  return graph.add('lessEqual', [loss, graph.input(LOSS_LIMIT_INPUT, { shape: [], dtype: 'float32' })]);
}
