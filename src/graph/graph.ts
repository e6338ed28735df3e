// A graph is a list of nodes that only grows. A node comes after its operands, so passes are loops, never recursion:
// an unrolled recurrent layer is tens of thousands of nodes deep.
import { bytesOf, type DType, type Shape, sizeOf, type TensorType, Value } from '../runtime/value.js';
import type { OpAttrs, OpName } from './ops.js';
import { inferType } from './types.js';

export interface NodeOf<Op extends OpName> {
  /** The node's index in its graph. */
  readonly id: number;
  readonly op: Op;
  readonly inputs: readonly Node[];
  readonly attrs: OpAttrs[Op];
  readonly shape: Shape;
  readonly dtype: DType;
}

/** One operation and the one tensor that it yields. Testing `op` narrows `attrs`. */
export type Node = { [Op in OpName]: NodeOf<Op> }[OpName];

/** The attributes may be left out for an op that has none. */
type AttrsArgument<Op extends OpName> = keyof OpAttrs[Op] extends never ? [attrs?: OpAttrs[Op]] : [attrs: OpAttrs[Op]];

// Comparing constants takes time in proportion to their length, and only small ones tend to repeat.
const LARGEST_SHARED_CONSTANT = 16;

export class Graph {
  readonly #nodes: Node[] = [];
  readonly #byDefinition = new Map<string, Node>();

  get nodes(): readonly Node[] {
    return this.#nodes;
  }

  /** Adds a node after checking its operands. Asking for the same thing twice gives the same node. */
  add<Op extends OpName>(op: Op, inputs: readonly Node[], ...[given]: AttrsArgument<Op>): Node {
    const attrs = (given ?? {}) as OpAttrs[Op];
    const definition = `${op} ${inputs.map(({ id }) => id)} ${this.#describeAttrs(op, attrs)}`;
    let node = this.#byDefinition.get(definition);
    if (!node) {
      const { shape, dtype } = inferType(op, inputs, attrs);
      node = { id: this.#nodes.length, op, inputs, attrs, shape, dtype } as Node;
      this.#nodes.push(node);
      this.#byDefinition.set(definition, node);
    }
    return node;
  }

  /** The graph keeps `data`, which must not change afterwards. */
  constant({ shape, dtype, data }: Pick<Value, 'shape' | 'dtype' | 'data'>): Node {
    return this.add('constant', [], { shape, dtype, data });
  }

  scalar(value: number, dtype: DType = 'float32'): Node {
    return this.constant(Value.scalar(value, dtype));
  }

  input(name: string, { shape, dtype }: TensorType): Node {
    return this.add('input', [], { name, shape, dtype });
  }

  variable(name: string, { shape, dtype }: TensorType): Node {
    return this.add('variable', [], { name, shape, dtype });
  }

  #describeAttrs(op: OpName, attrs: OpAttrs[OpName]): string {
    if (op !== 'constant') return JSON.stringify(attrs);
    const { shape, dtype, data } = attrs as OpAttrs['constant'];
    if (sizeOf(shape) > LARGEST_SHARED_CONSTANT) return `#${this.#nodes.length}`;
    // Compare the bytes, because -0 prints as 0.
    return `${dtype} ${shape} ${bytesOf(data)}`;
  }
}

/** Returns `outputs` and every node that they depend on, in graph order. */
export function prune(outputs: Iterable<Node>): Node[] {
  const needed = new Set(outputs);
  // A set's iterator also visits what is added on the way.
  for (const node of needed) for (const input of node.inputs) needed.add(input);
  return [...needed].sort((a, b) => a.id - b.id);
}

/** Whether the node changes a variable. */
export function isAssignment(node: Node): node is NodeOf<'assign'> | NodeOf<'assignRows'> {
  return node.op === 'assign' || node.op === 'assignRows';
}
