// TensorFlow runs each op as a pass over memory of its own. So the commonest chains are recognised, and given to the
// kernels that it has for them. What a chain's inner nodes compute is left in the graph, and runs only if it is needed.
import type { Node } from '../../graph/graph.js';
import type { Reduction } from '../../graph/ops.js';
import { sameShape } from '../../runtime/value.js';
import { literal, operandsOf } from './patterns.js';

/** Returns the operands of a TensorFlow op, if that op computes the node. */
type Matcher = (node: Node) => readonly Node[] | undefined;

const isRelu = (node: Node | undefined): boolean => literal(operandsOf(node, 'max')[1]) === 0;

const isFoldOfRows = (node: Node | undefined, kind: Reduction, x: Node): boolean =>
  node?.op === 'reduce' &&
  node.attrs.kind === kind &&
  node.inputs[0] === x &&
  sameShape(node.attrs.axes, [x.shape.length - 1]);

/** What has been reshaped into one element for each row of `x`. */
const perRowOf = (x: Node, column: Node | undefined): Node | undefined =>
  column && sameShape(column.shape, [...x.shape.slice(0, -1), 1]) ? operandsOf(column, 'reshape')[0] : undefined;

/** The `x` of `x − max(x)`, by rows. */
function unshifted(node: Node | undefined): Node | undefined {
  const [x, largest] = operandsOf(node, 'sub');
  return x && isFoldOfRows(perRowOf(x, largest), 'max', x) ? x : undefined;
}

/** The `x` of `sum(exp(x − max(x)))`, by rows. */
function logitsOfTotal(total: Node | undefined): Node | undefined {
  const [weights] = operandsOf(total, 'reduce');
  return weights && isFoldOfRows(total, 'sum', weights) ? unshifted(operandsOf(weights, 'exp')[0]) : undefined;
}

/** As `tf.logSoftmax` writes it: `(x − max(x)) − log(total)`. */
function logitsOfLogSoftmax(node: Node): Node | undefined {
  const [shifted, logTotal] = operandsOf(node, 'sub');
  const x = unshifted(shifted);
  return x && logitsOfTotal(perRowOf(x, operandsOf(logTotal, 'log')[0])) === x ? x : undefined;
}

/** The same, as `tf.losses.softmaxCrossEntropy` writes it: `x − (max(x) + log(total))`. */
function logitsLessLogSumExp(node: Node): Node | undefined {
  const [x, logSumExp] = operandsOf(node, 'sub');
  if (!x) return undefined;
  const [largest, logTotal] = operandsOf(perRowOf(x, logSumExp), 'add');
  return isFoldOfRows(largest, 'max', x) && logitsOfTotal(operandsOf(logTotal, 'log')[0]) === x ? x : undefined;
}

/** By the name of TensorFlow's op. */
const MATCHERS: Readonly<Record<string, Matcher>> = {
  Relu: (node) => (isRelu(node) ? [node.inputs[0]!] : undefined),
  // The slope of a relu, from its result: 1 where that is above 0, and otherwise the result, which is 0 or NaN.
  Sign(node) {
    const [isPositive, one, relu] = operandsOf(node, 'select');
    const [zero, compared] = operandsOf(isPositive, 'less');
    return isRelu(relu) && compared === relu && literal(zero) === 0 && literal(one) === 1 ? [relu!] : undefined;
  },
  BiasAdd(node) {
    const [x, bias] = operandsOf(node, 'add');
    return x && x.shape.length > 1 && sameShape(bias!.shape, x.shape.slice(-1)) ? node.inputs : undefined;
  },
  // `Softmax` itself is no use: oneDNN's loses a NaN.
  LogSoftmax(node) {
    const x = logitsOfLogSoftmax(node) ?? logitsLessLogSumExp(node);
    return x && [x];
  },
};

/** A TensorFlow op, with its operands, that computes the same result as the node at a lower cost. */
export function fasterForm(node: Node): { readonly type: string; readonly operands: readonly Node[] } | undefined {
  if (node.dtype !== 'float32') return undefined;
  for (const [type, match] of Object.entries(MATCHERS)) {
    const operands = match(node);
    if (operands) return { type, operands };
  }
  return undefined;
}
