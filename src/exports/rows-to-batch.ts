// Turns the rows that a predictor is given into columns of the types that its model was exported with.

import type { HostFeature } from '../columns/column.js';
import { featureKeyOf } from '../columns/features.js';
import type { Column, Signature } from '../data/batch.js';
import { isList } from '../data/columns.js';
import { DataError } from '../runtime/errors.js';
import { ownValue } from '../runtime/records.js';
import { ARRAY_OF, formatShape, sizeOf } from '../runtime/value.js';
import { describeValue, listNames } from '../runtime/wording.js';

type CellType = Signature[string];
type Element = number | string;

/** What feature columns skip in a list. */
const PADDING = { string: '', float32: Number.NaN, int32: -1, bool: 0 } as const;

const asList = (cell: unknown): ArrayLike<unknown> => (isList(cell) ? cell : [cell]);

/** Accepts whole numbers, because training rows may have held a code as a number that batching turned into text. */
function toText(cell: unknown): string | undefined {
  if (typeof cell === 'string') return cell;
  if (cell === null) return '';
  return typeof cell === 'bigint' || Number.isSafeInteger(cell) ? String(cell) : undefined;
}

/** Returns `undefined` for a value that the column cannot hold. Only text and floats can represent `null`. */
function toElement(cell: unknown, dtype: CellType['dtype']): Element | undefined {
  if (dtype === 'string') return toText(cell);
  if (cell === null) return dtype === 'float32' ? Number.NaN : undefined;
  if (typeof cell !== 'number' && typeof cell !== 'boolean' && typeof cell !== 'bigint') return undefined;
  const number = Number(cell);
  const fits = dtype === 'float32' || (dtype === 'int32' ? (number | 0) === number : number === 0 || number === 1);
  return fits ? number : undefined;
}

const ELEMENT_NAMES = { string: 'a string', float32: 'a number', int32: 'a 32-bit whole number', bool: 'a boolean' };

/** A row of a model with several inputs may be a list, in the order of the inputs. */
export function withNames(row: unknown, inputOrder: readonly string[] | undefined): unknown {
  if (!Array.isArray(row) || row.length !== inputOrder?.length) return row;
  return Object.fromEntries(inputOrder.map((key, index) => [key, row[index]]));
}

/** Whether the row has a list that is longer than those of training. */
export function hasLongerList(row: unknown, features: Signature): boolean {
  for (const path in features) {
    const { shape } = features[path]!;
    if (shape.length !== 1) continue;
    const key = featureKeyOf(path);
    const cell = key === undefined ? row : (row as Record<string, unknown> | null | undefined)?.[key];
    if (isList(cell) && cell.length > shape[0]!) return true;
  }
  return false;
}

/** The consecutive rows of a call that begin at index `start`, padded to `size` by repeating the last one. */
export class RowWindow {
  constructor(
    private readonly rows: readonly unknown[],
    private readonly start: number,
    private readonly size: number,
  ) {}

  /** How many of the rows are the caller's. */
  get count(): number {
    return this.rows.length;
  }

  /** The column at `path`, in which each row has exactly `type`. */
  column(path: string, type: CellType): Column {
    const key = featureKeyOf(path);
    return this.#gather(key, this.#cells(key), type);
  }

  /** Like `column`, for a feature column's use: lists may have any length, and are padded. */
  paddedColumn(path: string, { shape, dtype }: CellType): HostFeature {
    if (shape.length !== 1) return this.column(path, { shape, dtype });
    const key = featureKeyOf(path);
    const cells = this.#cells(key);
    const lists = cells.map(asList);
    const longest = Math.max(shape[0]!, ...lists.map(({ length }) => length));
    const padded = lists.map((list) =>
      Array.from({ length: longest }, (_, position) => (position < list.length ? list[position] : PADDING[dtype])),
    );
    const isPadded = lists.some((list, row) => list.length < longest && cells[row] !== null);
    return { ...this.#gather(key, padded, { dtype, shape: [longest] }), isPadded };
  }

  /** One feature of each row. Without a `key`, the row is the feature. */
  #cells(key: string | undefined): unknown[] {
    return this.rows.map((features, row) => {
      const number = this.start + row;
      if (key === undefined && features !== undefined) return features;
      if (key === undefined) throw new DataError(`Row ${number} is undefined.`);
      if (typeof features !== 'object' || features === null) {
        throw new DataError(`Row ${number} must be an object of features, but is ${describeValue(features)}.`);
      }
      const cell = ownValue(features as Record<string, unknown>, key);
      if (cell !== undefined) return cell;
      throw new DataError(
        `Row ${number} has no "${key}", which the model needs. It has ${listNames(Object.keys(features))}. ` +
          'For a gap, give null.',
      );
    });
  }

  #gather(key: string | undefined, cells: readonly unknown[], { shape, dtype }: CellType): Column {
    const rowSize = sizeOf(shape);
    const data = dtype === 'string' ? new Array<string>(this.size * rowSize) : new ARRAY_OF[dtype](this.size * rowSize);
    let end = 0;
    const add = (row: number, cell: unknown, axis: number): void => {
      if (axis < shape.length) {
        const list = asList(cell);
        // A typed array may hold all the remaining axes in row-major order, as an image decoder gives them.
        const isFlat = ArrayBuffer.isView(list) && list.length === sizeOf(shape.slice(axis));
        if (!isFlat && list.length !== shape[axis]) {
          throw this.#refusal(row, key, `lists of shape ${formatShape(shape)}`, cell);
        }
        if (isFlat && data instanceof Float32Array && typeof list[0] === 'number') {
          data.set(list as ArrayLike<number>, end);
          end += list.length;
          return;
        }
        for (let index = 0; index < list.length; index++) add(row, list[index], isFlat ? shape.length : axis + 1);
        return;
      }
      // A single value may come with or without a last axis of length 1.
      const element = toElement(isList(cell) && cell.length === 1 ? cell[0] : cell, dtype);
      if (element === undefined) throw this.#refusal(row, key, ELEMENT_NAMES[dtype], cell);
      data[end++] = element;
    };
    for (const [row, cell] of cells.entries()) add(row, cell, 0);
    for (let row = this.count; row < this.size; row++) data.copyWithin(row * rowSize, end - rowSize, end);
    return { shape: [this.size, ...shape], dtype, data } as Column;
  }

  #refusal(row: number, key: string | undefined, expected: string, cell: unknown): DataError {
    const subject = key === undefined ? `Row ${this.start + row}` : `"${key}" in row ${this.start + row}`;
    const actual = ArrayBuffer.isView(cell) && isList(cell) ? `a typed array of ${cell.length}` : describeValue(cell);
    return new DataError(`${subject} must hold ${expected}, as in training, but has ${actual}.`);
  }
}
