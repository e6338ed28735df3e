// The rewrites that every compiling engine starts with.
import { type Node, prune } from '../graph.js';
import { scaleBeforePoolGradient, sumBeforePoolGradient } from './pool-gradients.js';
import { rewrite } from './rewrite.js';

/** For each node that `outputs` need, one that gives the same value, to within rounding, for less work. */
export function simplify(outputs: readonly Node[]): Map<Node, Node> {
  const nodes = prune(outputs);
  // Copying a long recurrent graph takes a noticeable time, so it is not done for nothing.
  if (!nodes.some(({ op }) => op === 'maxPoolGrad')) return new Map(nodes.map((node) => [node, node]));
  return rewrite(nodes, [scaleBeforePoolGradient, sumBeforePoolGradient]);
}
