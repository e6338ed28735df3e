// Copies a graph node by node, and lets a rule put something better in a node's place.
import { Graph, type Node } from '../graph.js';
import type { OpName } from '../ops.js';

/**
 * Gives a replacement for `node`, or nothing to keep it. It may look at the node and at what leads to it, but never
 * at what reads it. So a node is computed in the same way whatever else is fetched.
 */
export type RewriteRule = (graph: Graph, node: Node) => Node | undefined;

/** The same op on other operands. */
export function withInputs(graph: Graph, { op, attrs }: Node, inputs: readonly Node[]): Node {
  return graph.add<OpName>(op, inputs, attrs);
}

/** `nodes` include their own operands, in order. Gives each one's counterpart in a new graph. */
export function rewrite(nodes: readonly Node[], rules: readonly RewriteRule[]): Map<Node, Node> {
  const graph = new Graph();
  const counterparts = new Map<Node, Node>();
  for (const node of nodes) {
    const inputs = node.inputs.map((input) => counterparts.get(input)!);
    let counterpart = withInputs(graph, node, inputs);
    for (const rule of rules) counterpart = rule(graph, counterpart) ?? counterpart;
    counterparts.set(node, counterpart);
  }
  return counterparts;
}
