// Turns data as users write it into columns: one flat array, a shape and a dtype.
import * as tf from '@tensorflow/tfjs';
import { DataError } from '../runtime/errors.js';
import { ARRAY_OF, type DType, formatShape, nest, type Shape, sameShape, sizeOf, Value } from '../runtime/value.js';
import { describeValue } from '../runtime/wording.js';
import type { Column, TextColumn } from './batch.js';

/** A column's element type. */
export type ColumnDType = DType | 'string';

/** A tensor of strings as plain data. It is the counterpart of `Value` for text. */
export class TextValue implements TextColumn {
  readonly dtype = 'string';

  constructor(
    readonly shape: Shape,
    readonly data: readonly string[],
  ) {}

  /** The strings as nested lists. */
  toArray(): NestedStrings {
    return nest(this.data, this.shape) as NestedStrings;
  }
}

type NestedStrings = string | readonly NestedStrings[];

/**
 * A column before its dtype is final. Numbers are still exact, so a large id can still be converted to int32 without
 * loss.
 */
export interface Cells {
  readonly shape: Shape;
  /** The default dtype of the cells. */
  readonly dtype: ColumnDType;
  readonly data: ArrayLike<unknown>;
}

/** Thrown when lists that should have the same length do not. */
export class RaggedError extends DataError {}

/** True for a `Value` and anything of its form, strings included. */
export function isColumn(value: unknown): value is Column {
  const candidate = value as Partial<Column> | null;
  // `in` does not trigger the copy that a lazy column makes when its data is read.
  return (
    typeof candidate?.dtype === 'string' && Array.isArray(candidate.shape) && 'data' in candidate && !isTensor(value)
  );
}

export function isTensor(value: unknown): value is tf.Tensor {
  return typeof (value as Partial<tf.Tensor> | null)?.dataSync === 'function' && value instanceof tf.Tensor;
}

export function isList(value: unknown): value is ArrayLike<unknown> {
  return Array.isArray(value) || (ArrayBuffer.isView(value) && !(value instanceof DataView));
}

/**
 * Reads a number, boolean or string, nested lists of them, a typed array, a `Value` or a tensor. Plain numbers become
 * float32 unless `dtype` says otherwise. Data of the right type is shared, not copied. `label` names it in errors.
 */
export function toColumn(value: unknown, label: string, dtype?: ColumnDType): Column {
  if (isColumn(value) && (dtype === undefined || dtype === value.dtype)) return value;
  return castCells(toCells(value, label), label, dtype);
}

export function toCells(value: unknown, label: string): Cells {
  if (isTensor(value)) {
    if (value.dtype === 'complex64') throw new DataError(`${label} is complex. Split it with tf.real and tf.imag.`);
    const data: ArrayLike<unknown> = value.dataSync();
    return { shape: value.shape, dtype: value.dtype, data };
  }
  if (isColumn(value)) {
    if (value.data.length === sizeOf(value.shape)) return value;
    throw new DataError(`${label} has ${value.data.length} values, which do not fill ${formatShape(value.shape)}.`);
  }
  if (isListOfStrings(value)) return { shape: [value.length], dtype: 'string', data: value };
  if (Array.isArray(value)) return flattenLists(value, label);
  if (isList(value)) return { shape: [value.length], dtype: isFloatArray(value) ? 'float32' : 'int32', data: value };
  return { shape: [], dtype: dtypeOfCell(value, label), data: [value] };
}

/** `every` would skip the holes of a sparse list. */
const isListOfStrings = (list: unknown): list is string[] =>
  Array.isArray(list) && list.length > 0 && list.findIndex((cell) => typeof cell !== 'string') < 0;

const isFloatArray = (list: unknown): boolean => list instanceof Float32Array || list instanceof Float64Array;

function dtypeOfCell(cell: unknown, label: string): ColumnDType {
  if (typeof cell === 'number') return 'float32';
  if (typeof cell === 'string') return 'string';
  if (typeof cell === 'boolean') return 'bool';
  if (typeof cell === 'bigint') return 'int32';
  throw new DataError(
    `${label} holds ${describeValue(cell)}. Give numbers, booleans, strings, lists of them, typed arrays or tensors.` +
      (typeof cell === 'object' ? ' For a list of rows that are objects, use Dataset.fromIterable.' : ''),
  );
}

/** `null` stands for a missing cell among numbers or strings. */
function flattenLists(lists: readonly unknown[], label: string): Cells {
  const shape: number[] = [];
  let first: unknown = lists;
  for (; Array.isArray(first); first = first[0]) shape.push(first.length);
  const depth = shape.length;
  const innerShape = typeof first === 'object' && first !== null ? toCells(first, label).shape : [];

  const data: unknown[] = [];
  let dtype: ColumnDType | undefined;
  const admit = (found: ColumnDType): void => {
    if (dtype !== undefined && (found === 'string') !== (dtype === 'string')) {
      throw new DataError(`${label} mixes strings with numbers. Make all its cells one or the other.`);
    }
    dtype = dtype === undefined || dtype === found ? found : 'float32';
  };
  const refuse = (expected: Shape, found: Shape): never => {
    throw new RaggedError(
      `${label} is ragged: one entry has the shape ${formatShape(expected)} and another ${formatShape(found)}. ` +
        'Give its lists one length, or let Dataset.batch pad them with its "pad" option.',
    );
  };
  const visit = (item: unknown, axis: number): void => {
    if (axis < depth && Array.isArray(item)) {
      if (item.length !== shape[axis]) refuse([shape[axis]!], [item.length]);
      for (const inner of item) visit(inner, axis + 1);
    } else if (axis === depth && innerShape.length === 0 && (typeof item !== 'object' || item === null)) {
      if (item !== null) admit(dtypeOfCell(item, label));
      data.push(item);
    } else {
      const cells = toCells(item, label);
      const expected = [...shape.slice(axis), ...innerShape];
      if (!sameShape(cells.shape, expected)) refuse(expected, cells.shape);
      admit(cells.dtype);
      for (let index = 0; index < cells.data.length; index++) data.push(cells.data[index]);
    }
  };
  visit(lists, 0);
  return { shape: [...shape, ...innerShape], dtype: dtype ?? 'float32', data };
}

/** Throws for a value that the dtype cannot hold. */
export function castCells(cells: Cells, label: string, dtype = cells.dtype): Value | TextValue {
  const { shape, data } = cells;
  if (dtype === 'string') {
    return new TextValue(shape, isListOfStrings(data) ? data : Array.from(data, (cell) => String(cell ?? '')));
  }
  if (cells.dtype === 'string' && data.length > 0) {
    throw new DataError(`${label} holds strings, such as ${describeValue(data[0])}, so it cannot be ${dtype}.`);
  }
  if (data instanceof ARRAY_OF[dtype] && dtype === cells.dtype) return new Value(shape, dtype, data);

  const converted = new ARRAY_OF[dtype](data.length);
  for (let index = 0; index < data.length; index++) {
    const number = Number(data[index] ?? Number.NaN);
    converted[index] = number;
    if (dtype === 'float32' || (converted[index] === number && (dtype === 'int32' || number <= 1))) continue;
    const allowed = dtype === 'int32' ? 'whole numbers of 32 bits' : 'true, false, 0 and 1';
    throw new DataError(`${label} holds ${String(data[index])}, but ${dtype} takes only ${allowed}.`);
  }
  return new Value(shape, dtype, converted);
}
