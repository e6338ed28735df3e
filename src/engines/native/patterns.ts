// For recognising a chain of nodes. Each helper takes `undefined` for "no match so far", so that they can be nested.
import type { Node } from '../../graph/graph.js';
import type { OpName } from '../../graph/ops.js';

/** None, unless the node is that op. */
export const operandsOf = (node: Node | undefined, op: OpName): readonly Node[] => (node?.op === op ? node.inputs : []);

/** The value of a scalar constant. */
export const literal = (node: Node | undefined): number | undefined =>
  node?.op === 'constant' && node.shape.length === 0 ? node.attrs.data[0] : undefined;
