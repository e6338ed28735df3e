// TensorFlow runs each op as a pass over memory of its own. So the commonest chains are recognised, and given to the
// kernels that it has for them. What a chain's inner nodes compute is left in the graph, and runs only if it is needed.
import type { Node, NodeOf } from '../../graph/graph.js';
import type { OpName } from '../../graph/ops.js';
import { sameShape } from '../../runtime/value.js';

const operandsOf = (node: Node | undefined, op: OpName): readonly Node[] => (node?.op === op ? node.inputs : []);

const literal = (node: Node | undefined): number | undefined =>
  node?.op === 'constant' && node.shape.length === 0 ? node.attrs.data[0] : undefined;

const isRelu = (node: Node | undefined): boolean => literal(operandsOf(node, 'max')[1]) === 0;

/** A TensorFlow op, with its operands, that gives what the node does for less. */
export function fasterForm(node: Node): { readonly type: string; readonly operands: readonly Node[] } | undefined {
  if (node.dtype !== 'float32') return undefined;
  const [first, second, third] = node.inputs;
  if (isRelu(node)) return { type: 'Relu', operands: [first!] };
  const isBias = node.op === 'add' && first!.shape.length > 1 && sameShape(second!.shape, first!.shape.slice(-1));
  if (isBias) return { type: 'BiasAdd', operands: node.inputs };
  // The slope of a relu, from its result: 1 where that is above 0, and otherwise the result, which is 0 or NaN.
  const [zero, compared] = operandsOf(first, 'less');
  const isSlope = node.op === 'select' && literal(zero) === 0 && literal(second) === 1 && compared === third;
  return isSlope && isRelu(third) ? { type: 'Sign', operands: [third!] } : undefined;
}

/** The assignments to a weight and its slots, as one of TensorFlow's optimizer kernels. */
export interface FusedUpdate {
  readonly kernel: 'ResourceApplyAdam' | 'ResourceApplyAdagradV2';
  /** The weight's first. */
  readonly assignments: readonly NodeOf<'assign'>[];
  /** The kernel's scalars, and last the gradient. */
  readonly operands: readonly Node[];
}

const isVariable = (node: Node | undefined, { attrs }: NodeOf<'assign'>): boolean =>
  node?.op === 'variable' && node.attrs.name === attrs.name;

/** `variable × decay + sample × (1 − decay)`, assigned to that variable. */
function movingAverage(assignment: NodeOf<'assign'> | undefined) {
  const [kept, added] = operandsOf(assignment?.inputs[0], 'add');
  const [[old, decay], [sample, rest]] = [operandsOf(kept, 'mul'), operandsOf(added, 'mul')];
  const isBlend = assignment && isVariable(old, assignment) && Math.abs(literal(decay)! + literal(rest)! - 1) < 1e-7;
  return isBlend ? { assignment, decay: decay!, sample: sample! } : undefined;
}

export function findAdamUpdates(nodes: readonly Node[]): FusedUpdate[] {
  const assignments = nodes.filter((node) => node.op === 'assign');
  const byValue = new Map<Node | undefined, NodeOf<'assign'>>(assignments.map((node) => [node.inputs[0], node]));
  return assignments.flatMap((assignment) => {
    // weight − rate × mean / (√meanSquare + epsilon)
    const [weight, move] = operandsOf(assignment.inputs[0], 'sub');
    const [numerator, denominator] = operandsOf(move, 'div');
    const [[rate, meanValue], [root, epsilon]] = [operandsOf(numerator, 'mul'), operandsOf(denominator, 'add')];
    const [mean, meanSquare] = [meanValue, operandsOf(root, 'sqrt')[0]].map((value) =>
      movingAverage(byValue.get(value)),
    );
    if (!mean || !meanSquare || !isVariable(weight, assignment)) return [];
    const gradient = mean.sample;
    const squared = operandsOf(meanSquare.sample, 'mul');
    const updated = [assignment, mean.assignment, meanSquare.assignment];
    const isAdam =
      squared[0] === gradient &&
      squared[1] === gradient &&
      [rate!, epsilon!].every(({ shape }) => shape.length === 0) &&
      updated.every(({ shape }) => sameShape(shape, gradient.shape));
    return isAdam
      ? {
          kernel: 'ResourceApplyAdam' as const,
          assignments: updated,
          operands: [rate!, mean.decay, meanSquare.decay, epsilon!, gradient],
        }
      : [];
  });
}

// Beside a sum of squares this many times as large, epsilon changes the root by less than a millionth.
const DWARFS_EPSILON = 2 ** 19;

/**
 * TensorFlow's kernel adds epsilon outside the root, and our rule inside it. They agree to rounding when the sums of
 * squares, which only grow, are far above epsilon already. With the default initial value they are.
 */
export function findAdagradUpdates(nodes: readonly Node[], lowestIn: (variable: string) => number): FusedUpdate[] {
  const assignments = nodes.filter((node) => node.op === 'assign');
  const byValue = new Map<Node | undefined, NodeOf<'assign'>>(assignments.map((node) => [node.inputs[0], node]));
  return assignments.flatMap((assignment): FusedUpdate[] => {
    // weight − rate × gradient / √(squares + epsilon)
    const [weight, move] = operandsOf(assignment.inputs[0], 'sub');
    const [numerator, denominator] = operandsOf(move, 'div');
    const [rate, gradient] = operandsOf(numerator, 'mul');
    const [squaresValue, epsilon] = operandsOf(operandsOf(denominator, 'sqrt')[0], 'add');
    const squares = byValue.get(squaresValue);
    if (!squares || !gradient || !isVariable(weight, assignment)) return [];
    const [old, added] = operandsOf(squaresValue, 'add');
    const squared = operandsOf(added, 'mul');
    const isAdagrad =
      isVariable(old, squares) &&
      squared[0] === gradient &&
      squared[1] === gradient &&
      rate!.shape.length === 0 &&
      [assignment, squares].every(({ shape }) => sameShape(shape, gradient.shape)) &&
      lowestIn(squares.attrs.name) >= DWARFS_EPSILON * (literal(epsilon) ?? Number.NaN);
    if (!isAdagrad) return [];
    return [
      { kernel: 'ResourceApplyAdagradV2', assignments: [assignment, squares], operands: [rate!, epsilon!, gradient] },
    ];
  });
}
