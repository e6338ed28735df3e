// The rewrites that every compiling engine starts with.
import { type Node, prune } from '../graph.js';
import { scaleBeforePoolGradient, sumBeforePoolGradient } from './pool-gradients.js';
import { counterpartsOf, withInputs } from './rewrite.js';
import { lastTermOf, stackProducts } from './sum-of-products.js';

/**
 * Each rule returns a replacement for a node, or nothing to keep it. It may look at the node and at what leads to it,
 * but never at what reads it. So a node is computed in the same way whatever else is fetched.
 */
const RULES = [scaleBeforePoolGradient, sumBeforePoolGradient, stackProducts];

/** Maps each node that `outputs` need to a node that computes the same value, to within rounding, with less work. */
export function simplify(outputs: readonly Node[]): Map<Node, Node> {
  const nodes = prune(outputs);
  // Copying a long graph takes a noticeable time, so skip it when no rule can apply.
  if (!nodes.some((node) => node.op === 'maxPoolGrad' || lastTermOf(node)))
    return new Map(nodes.map((node) => [node, node]));
  return counterpartsOf(nodes, (graph, node, operands) =>
    RULES.reduce((best, rule) => rule(graph, best) ?? best, withInputs(graph, node, operands)),
  );
}
