// Follows one axis of an operand, such as the examples of a batch, through an op.
import type { Node, NodeOf } from './graph.js';
import { isElementwise } from './ops.js';
import { stridesOf } from './shapes.js';

/**
 * The position of the followed axis. If a reshape has fused it with others, its index advances once every `step`
 * elements.
 */
export interface AxisPosition {
  readonly axis: number;
  readonly step: number;
  readonly length: number;
}

/** `'merged'` if the op combines the entries along the axis, and `'lost'` if the axis cannot be followed. */
export type AxisOutcome = AxisPosition | 'merged' | 'lost';

/** Where the axis at `position` in operand number `operand` ends up in the result of `node`. */
export function followAxis(node: Node, operand: number, position: AxisPosition): AxisOutcome {
  const { axis } = position;
  const period = position.step * position.length;
  const { shape } = node.inputs[operand]!;
  const keptIf = (isKept: boolean): AxisOutcome => (isKept ? position : 'lost');
  if (isElementwise(node.op) || node.op === 'broadcast')
    return { ...position, axis: axis + node.shape.length - shape.length };
  switch (node.op) {
    case 'reduce':
    case 'argMax': {
      const dropped = node.op === 'reduce' ? node.attrs.axes : [node.attrs.axis];
      return dropped.includes(axis) ? 'merged' : { ...position, axis: axis - dropped.filter((at) => at < axis).length };
    }
    case 'reshape':
      return afterReshape(node, position);
    case 'transpose':
      return { ...position, axis: node.attrs.permutation.indexOf(axis) };
    case 'slice': {
      const { begin, strides } = node.attrs;
      return keptIf(strides[axis] === 1 && begin[axis]! % period === 0 && node.shape[axis]! % period === 0);
    }
    case 'pad':
      return keptIf(node.shape[axis] === shape[axis]);
    case 'concat':
      return keptIf(node.inputs.every((part) => part.shape[axis]! % period === 0));
    case 'gather':
      return keptIf(operand === 1 || axis > 0);
    case 'matMul':
      return afterProduct(node, operand, position);
    case 'conv':
    case 'convInputGrad':
    case 'depthwiseConv':
    case 'maxPool':
    case 'avgPool':
      return keptIf(operand === 0 && axis === 0);
    default:
      return 'lost';
  }
}

function afterReshape({ inputs, shape }: NodeOf<'reshape'>, { axis: before, step, length }: AxisPosition): AxisOutcome {
  const stride = step * stridesOf(inputs[0]!.shape)[before]!;
  const strides = stridesOf(shape);
  const axis = strides.findIndex((own, at) => stride % own === 0 && (own * shape[at]!) % (stride * length) === 0);
  return axis < 0 ? 'lost' : { axis, step: stride / strides[axis]!, length };
}

function afterProduct({ attrs, shape }: NodeOf<'matMul'>, operand: number, position: AxisPosition): AxisOutcome {
  const rowsAxis = shape.length - 2;
  if (position.axis < rowsAxis) return position;
  const isSummedOverRows = operand === 0 ? attrs.transposeA : !attrs.transposeB;
  return (position.axis === rowsAxis) === isSummedOverRows ? 'merged' : { ...position, axis: rowsAxis + operand };
}
