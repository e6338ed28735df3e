// After a convolution, an activation and a max pool, the pool's gradient is zero at all but one element of each window.
// These rules apply the ops that follow it to those elements alone, which saves passes over a network's largest
// tensors.
import { sameShape } from '../../runtime/value.js';
import type { Graph, Node, NodeOf } from '../graph.js';
import { isElementwise } from '../ops.js';
import { withInputs } from './rewrite.js';

// An activation's slope is a short formula.
const DEEPEST_FORMULA = 4;

const isScalarConstant = ({ op, shape }: Node): boolean => op === 'constant' && shape.length === 0;
const isPoolGradient = (node: Node): node is NodeOf<'maxPoolGrad'> => node.op === 'maxPoolGrad';

function isFormulaOf(node: Node, x: Node, depth = DEEPEST_FORMULA): boolean {
  if (node === x || isScalarConstant(node)) return true;
  return depth > 0 && isElementwise(node.op) && node.inputs.every((input) => isFormulaOf(input, x, depth - 1));
}

function substitute(graph: Graph, formula: Node, x: Node, replacement: Node): Node {
  if (formula === x) return replacement;
  return withInputs(
    graph,
    formula,
    formula.inputs.map((input) => substitute(graph, input, x, replacement)),
  );
}

/** `maxPoolGrad(x, dy) × f(x)` is `maxPoolGrad(x, dy × f(maxPool(x)))`: a gradient lands where `x` is the maximum. */
export function scaleBeforePoolGradient(graph: Graph, node: Node): Node | undefined {
  const gradient = node.op === 'mul' ? node.inputs.find(isPoolGradient) : undefined;
  if (!gradient) return undefined;
  const [x, dy] = gradient.inputs as [Node, Node];
  const slope = node.inputs[1 - node.inputs.indexOf(gradient)]!;
  if (!isFormulaOf(slope, x)) return undefined;
  const pooledSlope = substitute(graph, slope, x, graph.add('maxPool', [x], gradient.attrs));
  return withInputs(graph, gradient, [x, graph.add('mul', [dy, pooledSlope])]);
}

/** A pool's gradient has the same sum over each image as its `dy`, so a bias's gradient can sum the smaller tensor. */
export function sumBeforePoolGradient(graph: Graph, node: Node): Node | undefined {
  if (node.op !== 'reduce' || node.attrs.kind !== 'sum' || !sameShape(node.attrs.axes, [0, 1, 2])) return undefined;
  const gradient = node.inputs[0]!;
  return isPoolGradient(gradient) ? withInputs(graph, node, [gradient.inputs[1]!]) : undefined;
}
