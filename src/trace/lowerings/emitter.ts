// Adds primitives to a graph in their plainest form. TF.js wraps most kernels in reshapes, casts and tiles that change
// nothing; they vanish here, so that two spellings of one computation become the same nodes.
import type { Graph, Node } from '../../graph/graph.js';
import type { BinaryOp, ComparisonOp, Reduction, UnaryOp } from '../../graph/ops.js';
import { broadcastShapes } from '../../graph/shapes.js';
import { clamp } from '../../runtime/numbers.js';
import { type DType, type Shape, sameShape, sizeOf } from '../../runtime/value.js';
import { axisMove, collapsed } from './axes.js';

/** A number stands for a scalar of the other operand's dtype. */
export type Operand = Node | number;

const INT32_LIMIT = 2 ** 31;

// Gradient formulas do arithmetic on literals, such as an exponent less one, and `pow` wants to see the result.
const FOLDED: Partial<Record<BinaryOp | ComparisonOp, (a: number, b: number) => number>> = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
};

const beforeBroadcast = (node: Node): Node => (node.op === 'broadcast' ? node.inputs[0]! : node);

/** The number that fills the node, if that is known before it runs. */
export function literalOf(node: Node): number | undefined {
  const source = beforeBroadcast(node);
  return source.op === 'constant' && source.attrs.data.length === 1 ? source.attrs.data[0] : undefined;
}

export class Emitter {
  constructor(readonly graph: Graph) {}

  fill(value: number, shape: Shape, dtype: DType): Node {
    // An infinite bound on integers must stay a bound, and not wrap round to 0.
    const held = dtype === 'int32' ? clamp(value, -INT32_LIMIT, INT32_LIMIT - 1) : value;
    return this.broadcast(this.graph.scalar(dtype === 'bool' ? Number(held !== 0) : held, dtype), shape);
  }

  integers(values: readonly number[]): Node {
    return this.graph.constant({ shape: [values.length], dtype: 'int32', data: Int32Array.from(values) });
  }

  floats(values: readonly number[]): Node {
    return this.graph.constant({ shape: [values.length], dtype: 'float32', data: Float32Array.from(values) });
  }

  cast(x: Node, dtype: DType): Node {
    if (x.dtype === dtype) return x;
    const literal = literalOf(x);
    if (literal !== undefined) return this.fill(literal, x.shape, dtype);
    const isExactCopy = x.op === 'cast' && x.inputs[0]!.dtype === 'bool';
    if (isExactCopy) return this.cast(x.inputs[0]!, dtype);
    return this.#elementwise([x], (operands) => this.graph.add('cast', operands, { dtype }));
  }

  unary(op: UnaryOp | 'not', x: Node): Node {
    return this.#elementwise([x], (operands) => this.graph.add(op, operands));
  }

  binary(op: BinaryOp | ComparisonOp | 'and' | 'or', left: Operand, right: Operand): Node {
    return this.#elementwise(this.#typedAlike(left, right), (operands) => {
      const [a, b] = operands as [Node, Node];
      const [first, second] = [literalOf(a), literalOf(b)];
      const fold = FOLDED[op as BinaryOp];
      if (fold && first !== undefined && second !== undefined) return this.fill(fold(first, second), [], a.dtype);
      if ((op === 'mul' || op === 'div') && second === 1) return a;
      if (op === 'mul' && first === 1) return b;
      return this.graph.add(op, operands);
    });
  }

  add(a: Operand, b: Operand): Node {
    return this.binary('add', a, b);
  }

  sub(a: Operand, b: Operand): Node {
    return this.binary('sub', a, b);
  }

  mul(a: Operand, b: Operand): Node {
    return this.binary('mul', a, b);
  }

  div(a: Operand, b: Operand): Node {
    return this.binary('div', a, b);
  }

  less(a: Operand, b: Operand): Node {
    return this.binary('less', a, b);
  }

  select(condition: Node, ifTrue: Operand, ifFalse: Operand): Node {
    const operands = [condition, ...this.#typedAlike(ifTrue, ifFalse)];
    return this.#elementwise(operands, (plain) => this.graph.add('select', plain));
  }

  /** `axes` ascend. They stay, with length 1, if `keepDims`. */
  reduce(kind: Reduction, x: Node, axes: readonly number[], keepDims = false): Node {
    const isTrivial = axes.every((axis) => x.shape[axis] === 1);
    const reduced = isTrivial ? x : this.graph.add('reduce', [x], { kind, axes });
    const shape = keepDims ? collapsed(x.shape, axes) : x.shape.filter((_, axis) => !axes.includes(axis));
    return this.reshape(reduced, shape);
  }

  reshape(x: Node, shape: Shape): Node {
    const source = x.op === 'reshape' ? x.inputs[0]! : x;
    if (sameShape(source.shape, shape)) return source;
    const literal = literalOf(source);
    if (literal !== undefined && sizeOf(shape) === sizeOf(x.shape)) return this.fill(literal, shape, x.dtype);
    return this.graph.add('reshape', [source], { shape: [...shape] });
  }

  transpose(x: Node, permutation: readonly number[]): Node {
    if (x.op === 'transpose') {
      const combined = permutation.map((axis) => x.attrs.permutation[axis]!);
      return this.transpose(x.inputs[0]!, combined);
    }
    const moved = permutation.filter((axis) => x.shape[axis] !== 1);
    const keepsOrder = moved.every((axis, index) => index === 0 || axis > moved[index - 1]!);
    if (!keepsOrder) return this.graph.add('transpose', [x], { permutation: [...permutation] });
    const shape = permutation.map((axis) => x.shape[axis]!);
    return this.reshape(x, shape);
  }

  moveAxis(x: Node, from: number, to: number): Node {
    return this.transpose(x, axisMove(x.shape.length, from, to));
  }

  broadcast(x: Node, shape: Shape): Node {
    if (sameShape(x.shape, shape)) return x;
    return this.graph.add('broadcast', [beforeBroadcast(x)], { shape: [...shape] });
  }

  slice(x: Node, begin: readonly number[], shape: Shape, strides: readonly number[] = begin.map(() => 1)): Node {
    const isWhole = sameShape(x.shape, shape) && begin.every((start) => start === 0);
    return isWhole ? x : this.graph.add('slice', [x], { begin: [...begin], strides: [...strides], shape: [...shape] });
  }

  /** `length` elements of one axis, and all of the others. */
  sliceAxis(x: Node, axis: number, start: number, length: number, stride = 1): Node {
    const begin = x.shape.map((_, each) => (each === axis ? start : 0));
    const strides = x.shape.map((_, each) => (each === axis ? stride : 1));
    return this.slice(x, begin, x.shape.with(axis, length), strides);
  }

  pad(x: Node, padding: readonly (readonly number[])[]): Node {
    if (padding.flat().every((count) => count === 0)) return x;
    return this.graph.add('pad', [x], { padding: padding.map(([before, after]) => [before!, after!] as const) });
  }

  concat(parts: readonly Node[], axis: number): Node {
    const filled = parts.filter(({ shape }) => shape[axis] !== 0);
    return filled.length > 1 ? this.graph.add('concat', filled, { axis }) : (filled[0] ?? parts[0]!);
  }

  /** Computes on the operands as they were before any broadcast, and broadcasts the result instead. */
  #elementwise(operands: readonly Node[], compute: (operands: Node[]) => Node): Node {
    const result = compute(operands.map(beforeBroadcast));
    const shape = broadcastShapes(...operands.map((operand) => operand.shape));
    // Shapes that do not broadcast go to the graph as they came, for its error.
    return shape ? this.broadcast(result, shape) : compute([...operands]);
  }

  #typedAlike(...operands: Operand[]): Node[] {
    const dtype = operands.find((operand) => typeof operand !== 'number')?.dtype ?? 'float32';
    return operands.map((operand) => (typeof operand === 'number' ? this.fill(operand, [], dtype) : operand));
  }
}
