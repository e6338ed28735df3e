// The gradient of a weight that a recurrent layer uses at every time step is a long sum of products, `aᵀ × b`, each
// only as deep as the batch. Stacking the operands of several gives one deeper product, which is much faster.
import { sameShape } from '../../runtime/value.js';
import type { Graph, Node, NodeOf } from '../graph.js';

// At this depth a product runs at full speed, and its operands still fit the cache.
const ENOUGH_DEPTH = 512;

const isWeightGradient = (node: Node): node is NodeOf<'matMul'> =>
  node.op === 'matMul' && node.shape.length === 2 && node.attrs.transposeA && !node.attrs.transposeB;

const depthOf = (product: Node): number => product.inputs[0]!.shape[0]!;
const isShallow = (node: Node): boolean => isWeightGradient(node) && depthOf(node) <= ENOUGH_DEPTH / 4;

/** The shallow product that `sum` adds to the rest, and that rest. */
export function lastTermOf(sum: Node): [term: Node, rest: Node] | undefined {
  if (sum.op !== 'add' || !sum.inputs.every((input) => sameShape(input.shape, sum.shape))) return undefined;
  const index = sum.inputs.findLastIndex(isShallow);
  return index < 0 ? undefined : [sum.inputs[index]!, sum.inputs[1 - index]!];
}

/** `rest + a₁ᵀ × b₁ + … + aₙᵀ × bₙ` becomes `rest + [a₁; …; aₙ]ᵀ × [b₁; …; bₙ]`, once the terms are deep enough. */
export function stackProducts(graph: Graph, node: Node): Node | undefined {
  const terms: Node[] = [];
  let depth = 0;
  let rest: Node | undefined = node;
  while (rest && depth < ENOUGH_DEPTH) {
    const split: [Node, Node?] | undefined = isShallow(rest) ? [rest] : lastTermOf(rest);
    if (!split) return undefined;
    terms.unshift(split[0]);
    depth += depthOf(split[0]);
    rest = split[1];
  }
  if (depth < ENOUGH_DEPTH) return undefined;
  const stacked = [0, 1].map((side) =>
    graph.add(
      'concat',
      terms.map(({ inputs }) => inputs[side]!),
      { axis: 0 },
    ),
  );
  const product = graph.add('matMul', stacked, { transposeA: true, transposeB: false });
  return rest ? graph.add('add', [rest, product]) : product;
}
