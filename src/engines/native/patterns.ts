// Helpers that match chains of nodes. Each accepts `undefined` for a failed match, so that they can be nested.
import type { Node } from '../../graph/graph.js';
import type { OpName } from '../../graph/ops.js';

/** The node's operands if it is that op, and otherwise an empty list. */
export const operandsOf = (node: Node | undefined, op: OpName): readonly Node[] => (node?.op === op ? node.inputs : []);

/** The value of a scalar constant. */
export const literal = (node: Node | undefined): number | undefined =>
  node?.op === 'constant' && node.shape.length === 0 ? node.attrs.data[0] : undefined;
