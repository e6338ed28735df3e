// TensorFlow makes a separate pass over memory for each op. So this file recognises the commonest chains of nodes, and
// maps each to one TensorFlow kernel. A chain's inner nodes stay in the graph, and run only if something else needs
// them.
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

/** If `column` is a reshape to one element for each row of `x`, returns the reshape's operand. */
const perRowOf = (x: Node, column: Node | undefined): Node | undefined =>
  column && sameShape(column.shape, [...x.shape.slice(0, -1), 1]) ? operandsOf(column, 'reshape')[0] : undefined;

/** Matches `x − max(x)` along rows, and returns `x`. */
function unshifted(node: Node | undefined): Node | undefined {
  const [x, largest] = operandsOf(node, 'sub');
  return x && isFoldOfRows(perRowOf(x, largest), 'max', x) ? x : undefined;
}

/** Matches `sum(exp(x − max(x)))` along rows, and returns `x`. */
function logitsOfTotal(total: Node | undefined): Node | undefined {
  const [weights] = operandsOf(total, 'reduce');
  return weights && isFoldOfRows(total, 'sum', weights) ? unshifted(operandsOf(weights, 'exp')[0]) : undefined;
}

/** Matches a log softmax as `tf.logSoftmax` writes it: `(x − max(x)) − log(total)`. */
function logitsOfLogSoftmax(node: Node): Node | undefined {
  const [shifted, logTotal] = operandsOf(node, 'sub');
  const x = unshifted(shifted);
  return x && logitsOfTotal(perRowOf(x, operandsOf(logTotal, 'log')[0])) === x ? x : undefined;
}

/** Matches a log softmax as `tf.losses.softmaxCrossEntropy` writes it: `x − (max(x) + log(total))`. */
function logitsLessLogSumExp(node: Node): Node | undefined {
  const [x, logSumExp] = operandsOf(node, 'sub');
  if (!x) return undefined;
  const [largest, logTotal] = operandsOf(perRowOf(x, logSumExp), 'add');
  return isFoldOfRows(largest, 'max', x) && logitsOfTotal(operandsOf(logTotal, 'log')[0]) === x ? x : undefined;
}

/** The keys are the names of TensorFlow's ops. */
const MATCHERS: Readonly<Record<string, Matcher>> = {
  Relu: (node) => (isRelu(node) ? [node.inputs[0]!] : undefined),
  // This is a relu's slope, computed from its result: 1 where the result is positive, and otherwise the result itself
  // (0 or NaN).
  Sign(node) {
    const [isPositive, one, relu] = operandsOf(node, 'select');
    const [zero, compared] = operandsOf(isPositive, 'less');
    return isRelu(relu) && compared === relu && literal(zero) === 0 && literal(one) === 1 ? [relu!] : undefined;
  },
  BiasAdd(node) {
    const [x, bias] = operandsOf(node, 'add');
    return x && x.shape.length > 1 && sameShape(bias!.shape, x.shape.slice(-1)) ? node.inputs : undefined;
  },
  // There is no matcher for `Softmax`, because oneDNN's kernel for it drops NaNs.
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
