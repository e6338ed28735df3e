// Recognises the updates of Adam and Adagrad, for each of which TensorFlow has one kernel that works in place.
import type { Node, NodeOf } from '../../graph/graph.js';
import { sameShape } from '../../runtime/value.js';
import { literal, operandsOf } from './patterns.js';

/** The assignments to a weight and its slots, as one of TensorFlow's optimizer kernels. */
export interface FusedUpdate {
  readonly kernel: 'ResourceApplyAdam' | 'ResourceApplyAdagradV2';
  /** The weight's assignment comes first. */
  readonly assignments: readonly NodeOf<'assign'>[];
  /** The kernel's scalar operands, followed by the gradient. */
  readonly operands: readonly Node[];
}

const isVariable = (node: Node | undefined, { attrs }: NodeOf<'assign'>): boolean =>
  node?.op === 'variable' && node.attrs.name === attrs.name;

/** Matches `variable × decay + sample × (1 − decay)`, assigned to that variable. */
function movingAverage(assignment: NodeOf<'assign'> | undefined) {
  const [kept, added] = operandsOf(assignment?.inputs[0], 'add');
  const [[old, decay], [sample, rest]] = [operandsOf(kept, 'mul'), operandsOf(added, 'mul')];
  const isBlend = assignment && isVariable(old, assignment) && Math.abs(literal(decay)! + literal(rest)! - 1) < 1e-7;
  return isBlend ? { assignment, decay: decay!, sample: sample! } : undefined;
}

/** An assignment of `weight − rate × direction / scale`, which is the form of both kernels. */
interface Descent {
  readonly weight: NodeOf<'assign'>;
  readonly rate: Node;
  readonly direction: Node;
  readonly scale: Node;
}

/** Finds the assignment that stores a value, if there is one. */
type Storing = (value: Node | undefined) => NodeOf<'assign'> | undefined;

function asDescent(weight: NodeOf<'assign'>): Descent | undefined {
  const [old, move] = operandsOf(weight.inputs[0], 'sub');
  const [numerator, scale] = operandsOf(move, 'div');
  const [rate, direction] = operandsOf(numerator, 'mul');
  const isDescent = isVariable(old, weight) && rate?.shape.length === 0;
  return isDescent ? { weight, rate, direction: direction!, scale: scale! } : undefined;
}

function isSquareOf(gradient: Node, node: Node | undefined): boolean {
  const [first, second] = operandsOf(node, 'mul');
  return first === gradient && second === gradient;
}

/** In Adam, the direction is the mean gradient, and the scale is `√meanSquare + epsilon`. */
function asAdam({ weight, rate, direction, scale }: Descent, storing: Storing): FusedUpdate | undefined {
  const [root, epsilon] = operandsOf(scale, 'add');
  const [mean, meanSquare] = [direction, operandsOf(root, 'sqrt')[0]].map((value) => movingAverage(storing(value)));
  if (!mean || !meanSquare || !isSquareOf(mean.sample, meanSquare.sample) || epsilon!.shape.length > 0)
    return undefined;
  return {
    kernel: 'ResourceApplyAdam',
    assignments: [weight, mean.assignment, meanSquare.assignment],
    operands: [rate, mean.decay, meanSquare.decay, epsilon!, mean.sample],
  };
}

// If the sum of squares is this many times epsilon, epsilon changes the root by less than a millionth.
const DWARFS_EPSILON = 2 ** 19;

/**
 * In Adagrad, the direction is the gradient, and the scale is `√(squares + epsilon)`. TensorFlow's kernel adds epsilon
 * outside the root. The two agree to rounding if the sums of squares, which only grow, are already far above epsilon,
 * as they are with the default initial value.
 */
function asAdagrad(
  { weight, rate, direction: gradient, scale }: Descent,
  storing: Storing,
  lowestIn: (variable: string) => number,
): FusedUpdate | undefined {
  const [sum, epsilon] = operandsOf(operandsOf(scale, 'sqrt')[0], 'add');
  const squares = storing(sum);
  const [old, added] = operandsOf(sum, 'add');
  if (!squares || !isVariable(old, squares) || !isSquareOf(gradient, added)) return undefined;
  const agrees = lowestIn(squares.attrs.name) >= DWARFS_EPSILON * (literal(epsilon) ?? Number.NaN);
  if (!agrees) return undefined;
  return { kernel: 'ResourceApplyAdagradV2', assignments: [weight, squares], operands: [rate, epsilon!, gradient] };
}

export function findFusedUpdates(nodes: readonly Node[], lowestIn: (variable: string) => number): FusedUpdate[] {
  const assignments = nodes.filter((node) => node.op === 'assign');
  const byValue = new Map<Node | undefined, NodeOf<'assign'>>(assignments.map((node) => [node.inputs[0], node]));
  const storing: Storing = (value) => byValue.get(value);
  return assignments
    .flatMap((assignment) => asDescent(assignment) ?? [])
    .flatMap((descent) => asAdam(descent, storing) ?? asAdagrad(descent, storing, lowestIn) ?? [])
    .filter((update) => update.assignments.every(({ shape }) => sameShape(shape, update.operands.at(-1)!.shape)));
}
