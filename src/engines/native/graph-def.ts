// Writes a TensorFlow GraphDef, one op at a time. Field numbers are those of tensorflow/core/framework/*.proto.
import { bytesOf, type Shape, Value } from '../../runtime/value.js';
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

const shapeMessage = (shape: Shape): Message => ({ 2: shape.map((length) => ({ 1: length })) });

export const attr = {
  type: (dtype: DataType): Message => ({ 6: DATA_TYPES[dtype] }),
  float: (value: number): Message => ({ 4: Float32Array.of(value) }),
  shape: (shape: Shape): Message => ({ 7: shapeMessage(shape) }),
};

function attrMessage(value: Attr): Message {
  if (typeof value === 'string') return { 2: value };
  if (typeof value === 'number') return { 3: value };
  if (typeof value === 'boolean') return { 5: value };
  return Array.isArray(value) ? { 1: { 3: value } } : (value as Message);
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
        1: op,
        2: type,
        3: [...operands.map((each) => `${each.op}:${each.index}`), ...new Set(after.map((each) => `^${each.op}`))],
        4: device ?? this.device,
        5: Object.entries(attrs).map(([name, value]) => ({ 1: name, 2: attrMessage(value) })),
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
    const bytes = bytesOf(data);
    const value = { 8: { 1: DATA_TYPES[dtype], 2: shapeMessage(shape), 4: bytes } };
    return this.add('Const', [], { dtype, attrs: { dtype: attr.type(dtype), value } });
  }

  scalar(value: number, dtype: Value['dtype'] = 'int32'): Output {
    return this.#literal(Value.scalar(value, dtype));
  }

  integers(values: readonly number[], shape: Shape = [values.length]): Output {
    return this.#literal(new Value(shape, 'int32', Int32Array.from(values)));
  }

  toBytes(): Uint8Array {
    return encode({ 1: this.#nodes, 4: { 1: GRAPH_VERSION } });
  }

  #literal(value: Value): Output {
    const key = `${value.dtype} [${value.shape}] ${value.data}`;
    if (!this.#literals.has(key)) this.#literals.set(key, this.constant(value));
    return this.#literals.get(key)!;
  }
}
