// Copies a graph node by node, and lets the caller replace nodes.
import { Graph, type Node, prune } from '../graph.js';
import type { OpName } from '../ops.js';

/** Returns the replacement for `node` in the new graph, which `operands` belong to, or `undefined` to copy it. */
type Replace = (graph: Graph, node: Node, operands: Node[]) => Node | undefined;

/** The same op on other operands. */
export function withInputs(graph: Graph, { op, attrs }: Node, inputs: readonly Node[]): Node {
  return graph.add<OpName>(op, inputs, attrs);
}

/** `nodes` must include their operands, in graph order. Returns each node's counterpart in a new graph. */
export function counterpartsOf(nodes: readonly Node[], replace: Replace): Map<Node, Node> {
  const graph = new Graph();
  const counterparts = new Map<Node, Node>();
  for (const node of nodes) {
    const operands = node.inputs.map((input) => counterparts.get(input)!);
    counterparts.set(node, replace(graph, node, operands) ?? withInputs(graph, node, operands));
  }
  return counterparts;
}

/** Copies `outputs` into a new graph. */
export function rewrite(outputs: readonly Node[], replace: Replace): Node[] {
  const counterparts = counterpartsOf(prune(outputs), replace);
  return outputs.map((node) => counterparts.get(node)!);
}
