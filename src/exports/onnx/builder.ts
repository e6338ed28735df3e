// Assembles an ONNX graph. A tensor is referred to by its name, as in the file.
import { InvalidArgumentError } from '../../runtime/errors.js';
import { ARRAY_OF, bytesOf, type Feed, type Shape } from '../../runtime/value.js';
import type { Length } from '../free-batch.js';
import { ATTRIBUTE_TYPES, DATA_TYPES, type DataType, type Message } from './schema.js';

/** The name of a tensor in the graph. */
export type Tensor = string;

/** A number is an integer, and an object is a subgraph. */
type Attribute = number | string | readonly number[] | readonly string[] | Message<'Graph'>;

/** The domain of `LabelEncoder`. */
export const ML_DOMAIN = 'ai.onnx.ml';

export function cannotExpress(what: string, remedy: string): InvalidArgumentError {
  return new InvalidArgumentError(`The model cannot be saved as ONNX, which cannot express ${what}. ${remedy}`);
}

/** An input or output of an ONNX model. */
export interface OnnxPort {
  readonly name: string;
  readonly dtype: DataType;
  /** A string names a free axis. */
  readonly shape: readonly (number | string)[];
}

export function valueInfo({ name, dtype, shape }: OnnxPort): Message<'ValueInfo'> {
  const dim = shape.map((length) => (typeof length === 'string' ? { dimParam: length } : { dimValue: length }));
  return { name, type: { tensorType: { elemType: DATA_TYPES[dtype], shape: { dim } } } };
}

function describeAttribute([name, value]: [string, Attribute]): Message<'Attribute'> {
  const listField = Array.isArray(value) && (typeof value[0] === 'string' ? 'strings' : 'ints');
  const field = listField || (typeof value === 'number' ? 'i' : typeof value === 'string' ? 's' : 'g');
  return { name, type: ATTRIBUTE_TYPES[field], [field]: value };
}

export class Builder {
  nodes: Message<'Node'>[] = [];
  /** The graph's constants, which are visible in subgraphs too. */
  readonly initializers: Message<'Tensor'>[] = [];
  readonly #names = new Set<string>();
  readonly #counts = new Map<string, number>();
  readonly #constants = new Map<unknown, Tensor>();
  #batchSize: Tensor | undefined;

  /** `anyInput` gives a tensor whose first axis is the batch. It is called only if the batch size is needed. */
  constructor(private readonly anyInput: () => Tensor) {}

  /** Returns `wanted` if no tensor has that name, and otherwise appends a number. */
  uniqueName(wanted: string): Tensor {
    let name = wanted;
    while (this.#names.has(name)) {
      this.#counts.set(wanted, (this.#counts.get(wanted) ?? 0) + 1);
      name = `${wanted}_${this.#counts.get(wanted)}`;
    }
    this.#names.add(name);
    return name;
  }

  /** Adds an operator with one result. */
  op(opType: string, inputs: readonly Tensor[], attributes: Record<string, Attribute> = {}): Tensor {
    const output = this.uniqueName(opType);
    this.node(opType, inputs, [output], attributes);
    return output;
  }

  node(
    opType: string,
    input: readonly Tensor[],
    output: readonly Tensor[],
    attributes: Record<string, Attribute> = {},
  ): void {
    const domain = opType === 'LabelEncoder' ? { domain: ML_DOMAIN } : {};
    this.nodes.push({ opType, input, output, attribute: Object.entries(attributes).map(describeAttribute), ...domain });
  }

  /** The nodes that `build` adds, taken out of this graph for a subgraph. */
  capture<Result>(build: () => Result): [Message<'Node'>[], Result] {
    const outer = this.nodes;
    this.nodes = [];
    const result = build();
    const inner = this.nodes;
    this.nodes = outer;
    return [inner, result];
  }

  weights(name: string, { shape, dtype, data }: Feed): Tensor {
    return this.#initializer(data, name, () => ({ dims: shape, dataType: DATA_TYPES[dtype], rawData: bytesOf(data) }));
  }

  constant(dtype: Exclude<DataType, 'string'>, values: readonly number[], dims: Shape = [values.length]): Tensor {
    return this.#initializer(`${dtype} ${dims} ${values}`, 'constant', () => {
      const array = dtype === 'float64' ? Float64Array : dtype !== 'int64' && ARRAY_OF[dtype];
      const { buffer } = array ? new array(values) : BigInt64Array.from(values, BigInt);
      return { dims, dataType: DATA_TYPES[dtype], rawData: new Uint8Array(buffer) };
    });
  }

  scalar(dtype: Exclude<DataType, 'string'>, value: number): Tensor {
    return this.constant(dtype, [value], []);
  }

  /** Axes, shapes and the like, which ONNX takes as int64 tensors. */
  integers(values: readonly number[]): Tensor {
    return this.constant('int64', values);
  }

  strings(stringData: readonly string[]): Tensor {
    const tensor = { dims: [stringData.length], dataType: DATA_TYPES.string, stringData };
    return this.#initializer(stringData, 'strings', () => tensor);
  }

  /** Like `integers`, for lengths that may depend on the batch size. */
  lengths(lengths: readonly Length[]): Tensor {
    const fixed = this.integers(lengths.map((length) => length.fixed));
    if (lengths.every(({ perRow }) => perRow === 0)) return fixed;
    this.#batchSize ??= this.op('Shape', [this.anyInput()], { end: 1 });
    const perRow = this.integers(lengths.map((length) => length.perRow));
    return this.op('Add', [fixed, this.op('Mul', [perRow, this.#batchSize])]);
  }

  /** The shape `[batch size, ...rest]`. */
  batchShape(rest: Shape): Tensor {
    return this.lengths([{ fixed: 0, perRow: 1 }, ...rest.map((fixed) => ({ fixed, perRow: 0 }))]);
  }

  cast(x: Tensor, dtype: DataType): Tensor {
    return this.op('Cast', [x], { to: DATA_TYPES[dtype] });
  }

  transpose(x: Tensor, perm: readonly number[]): Tensor {
    return this.op('Transpose', [x], { perm });
  }

  /** One length may be -1. */
  reshape(x: Tensor, shape: Shape): Tensor {
    return this.op('Reshape', [x, this.integers(shape)]);
  }

  where(condition: Tensor, ifTrue: Tensor, ifFalse: Tensor): Tensor {
    return this.op('Where', [condition, ifTrue, ifFalse]);
  }

  #initializer(key: unknown, name: string, describe: () => Message<'Tensor'>): Tensor {
    if (!this.#constants.has(key)) {
      this.#constants.set(key, this.uniqueName(name));
      this.initializers.push({ ...describe(), name: this.#constants.get(key)! });
    }
    return this.#constants.get(key)!;
  }
}
