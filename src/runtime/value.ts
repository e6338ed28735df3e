// Tensors as plain data. Modules exchange batches, fetched results and checkpoints in this form.

/** The element types of a graph. */
export type DType = 'float32' | 'int32' | 'bool';

/** The length of each axis. A scalar's is `[]`. */
export type Shape = readonly number[];

/** A tensor's elements in row-major order. `bool` is 0 or 1 in a `Uint8Array`, as in TF.js. */
export type TensorData = Float32Array | Int32Array | Uint8Array;

/** The shape and dtype of a tensor, which are known before it is computed. */
export interface TensorType {
  readonly shape: Shape;
  readonly dtype: DType;
}

/** A number, or lists of numbers to any depth. */
export type NestedNumbers = number | readonly NestedNumbers[];

export const ARRAY_OF = { float32: Float32Array, int32: Int32Array, bool: Uint8Array } as const;

export function sizeOf(shape: Shape): number {
  let size = 1;
  for (const length of shape) size *= length;
  return size;
}

/** A view of the same memory, not a copy. */
export function bytesOf({ buffer, byteOffset, byteLength }: ArrayBufferView): Uint8Array {
  return new Uint8Array(buffer, byteOffset, byteLength);
}

export function sameShape(a: Shape, b: Shape): boolean {
  if (a.length !== b.length) return false;
  for (let axis = 0; axis < a.length; axis++) if (a[axis] !== b[axis]) return false;
  return true;
}

/** Formats a shape as `[32, 10]`. */
export function formatShape(shape: readonly (number | null)[]): string {
  return `[${shape.map(String).join(', ')}]`;
}

/** A tensor's type, or that of a column of strings. */
type AnyType = { readonly shape: Shape; readonly dtype: string };

export function sameType(a: AnyType, b: AnyType): boolean {
  return a.dtype === b.dtype && sameShape(a.shape, b.shape);
}

/** Formats a type as `float32[32, 10]`. */
export function formatType({ dtype, shape }: AnyType): string {
  return dtype + formatShape(shape);
}

/** Row-major elements as lists nested to `shape`. */
export function nest<Element>(elements: ArrayLike<Element>, shape: Shape, offset = 0): unknown {
  const [length, ...inner] = shape;
  if (length === undefined) return elements[offset];
  const stride = sizeOf(inner);
  return Array.from({ length }, (_, index) => nest(elements, inner, offset + index * stride));
}

/** A tensor's contents as a plain typed array. It does not need to be disposed. */
export class Value implements TensorType {
  constructor(
    readonly shape: Shape,
    readonly dtype: DType,
    readonly data: TensorData,
  ) {}

  static zeros({ shape, dtype }: TensorType): Value {
    return new Value(shape, dtype, new ARRAY_OF[dtype](sizeOf(shape)));
  }

  static scalar(value: number, dtype: DType = 'float32'): Value {
    return new Value([], dtype, ARRAY_OF[dtype].of(value));
  }

  /** The elements as nested lists. */
  toArray(): NestedNumbers {
    return nest(this.data, this.shape) as NestedNumbers;
  }
}

/** A tensor that is fed to an engine. */
export interface Feed extends TensorType {
  readonly data: TensorData;
  /** Rows that are gathered on demand have this method, so that they reach the engine's memory in one copy. */
  copyTo?(target: TensorData): void;
}
