// Writes a TensorFlow GraphDef, one op at a time.

import { bytesOf, type Shape, Value } from '../../runtime/value.js';
import { ATTR, ATTR_LIST, DIMENSION, GRAPH, MAP_ENTRY, NODE, SHAPE, TENSOR, VERSIONS } from './fields.js';
import { encode, type Message } from './protobuf.js';

/** TensorFlow's number for each element type. */
export const DATA_TYPES = { float32: 1, float64: 2, int32: 3, bool: 10 } as const;

export type DataType = keyof typeof DATA_TYPES;

/** One result of an op. A variable's handle has the variable's dtype. */
export interface Output {
  readonly op: string;
  readonly index: number;
  readonly dtype: DataType;
}

/** A number is an integer attribute. Use {@link attr} for a float, a type or a shape. */
type Attr = string | number | boolean | readonly number[] | Message;

const shapeMessage = (shape: Shape): Message => ({
  [SHAPE.dimension]: shape.map((length) => ({ [DIMENSION.size]: length })),
});

export const attr = {
  type: (dtype: DataType): Message => ({ [ATTR.type]: DATA_TYPES[dtype] }),
  float: (value: number): Message => ({ [ATTR.float]: Float32Array.of(value) }),
  shape: (shape: Shape): Message => ({ [ATTR.shape]: shapeMessage(shape) }),
};

function attrMessage(value: Attr): Message {
  if (typeof value === 'string') return { [ATTR.string]: value };
  if (typeof value === 'number') return { [ATTR.integer]: value };
  if (typeof value === 'boolean') return { [ATTR.bool]: value };
  return Array.isArray(value) ? { [ATTR.list]: { [ATTR_LIST.integer]: value } } : (value as Message);
}

export interface OpOptions {
  readonly attrs?: Readonly<Record<string, Attr>>;
  /** The dtype of the result. The default is the first operand's. */
  readonly dtype?: DataType;
  /** Ops that must finish first. */
  readonly after?: readonly Output[];
  readonly device?: string;
}

// Any version since TensorFlow 2 reads these ops the same way.
const GRAPH_VERSION = 1000;

export class GraphDef {
  readonly #nodes: Uint8Array[] = [];
  readonly #literals = new Map<string, Output>();

  /** Ops are named under `scope`, and run on `device` unless their options name another. */
  constructor(
    readonly scope: string,
    readonly device: string,
  ) {}

  /** Adds an op with just the attributes given. */
  add(type: string, operands: readonly Output[], { attrs = {}, dtype, after = [], device }: OpOptions = {}): Output {
    const op = `${this.scope}/${this.#nodes.length}/${type}`;
    this.#nodes.push(
      encode({
        [NODE.name]: op,
        [NODE.op]: type,
        [NODE.input]: [
          ...operands.map((each) => `${each.op}:${each.index}`),
          ...new Set(after.map((each) => `^${each.op}`)),
        ],
        [NODE.device]: device ?? this.device,
        [NODE.attr]: Object.entries(attrs).map(([name, value]) => ({
          [MAP_ENTRY.key]: name,
          [MAP_ENTRY.value]: attrMessage(value),
        })),
      }),
    );
    return { op, index: 0, dtype: dtype ?? operands[0]?.dtype ?? 'float32' };
  }

  /** Adds an op whose attribute `T` is the type of its result, which is true of most ops. */
  op(type: string, operands: readonly Output[], attrs: OpOptions['attrs'] = {}, dtype = operands[0]!.dtype): Output {
    return this.add(type, operands, { attrs: { T: attr.type(dtype), ...attrs }, dtype });
  }

  /** Without `shape`, the placeholder accepts any shape. */
  placeholder(dtype: DataType, shape?: Shape): Output {
    return this.add('Placeholder', [], {
      dtype,
      attrs: { dtype: attr.type(dtype), ...(shape && { shape: attr.shape(shape) }) },
    });
  }

  constant({ shape, dtype, data }: Pick<Value, 'shape' | 'dtype' | 'data'>): Output {
    const tensor = {
      [TENSOR.dtype]: DATA_TYPES[dtype],
      [TENSOR.shape]: shapeMessage(shape),
      [TENSOR.content]: bytesOf(data),
    };
    const value = { [ATTR.tensor]: tensor };
    return this.add('Const', [], { dtype, attrs: { dtype: attr.type(dtype), value } });
  }

  scalar(value: number, dtype: Value['dtype'] = 'int32'): Output {
    return this.#literal(Value.scalar(value, dtype));
  }

  integers(values: readonly number[], shape: Shape = [values.length]): Output {
    return this.#literal(new Value(shape, 'int32', Int32Array.from(values)));
  }

  toBytes(): Uint8Array {
    return encode({ [GRAPH.node]: this.#nodes, [GRAPH.versions]: { [VERSIONS.producer]: GRAPH_VERSION } });
  }

  #literal(value: Value): Output {
    const key = `${value.dtype} [${value.shape}] ${value.data}`;
    if (!this.#literals.has(key)) this.#literals.set(key, this.constant(value));
    return this.#literals.get(key)!;
  }
}
