// Turns the rows that a predictor is given into columns of the types that its model was exported with.
import type { Column, Signature } from '../../data/batch.js';
import { DataError } from '../../runtime/errors.js';
import { ARRAY_OF, formatShape, type Shape, sizeOf } from '../../runtime/value.js';
import { describeValue, listNames } from '../../runtime/wording.js';
import { featureKeyOf } from '../features.js';

type CellType = Signature[string];
type Element = number | string;

/** What feature columns skip in a list. */
const PADDING = { string: '', float32: Number.NaN, int32: -1, bool: 0 } as const;

const isList = (cell: unknown): cell is ArrayLike<unknown> => Array.isArray(cell) || ArrayBuffer.isView(cell);

/** `undefined` for what the column cannot hold. `null` is a gap, which only text and floats have a value for. */
function toElement(cell: unknown, dtype: CellType['dtype']): Element | undefined {
  if (dtype === 'string') return cell === null ? '' : typeof cell === 'string' ? cell : undefined;
  if (cell === null) return dtype === 'float32' ? Number.NaN : undefined;
  if (typeof cell !== 'number' && typeof cell !== 'boolean') return undefined;
  const number = Number(cell);
  const fits = dtype === 'float32' || (dtype === 'int32' ? (number | 0) === number : number === 0 || number === 1);
  return fits ? number : undefined;
}

const ELEMENT_NAMES = { string: 'a string', float32: 'a number', int32: 'a 32-bit whole number', bool: 'a boolean' };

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

/** Some consecutive rows of a call, from `start` on, filled up to `size` by repeating the last. */
export class RowWindow {
  readonly #rows: readonly unknown[];

  constructor(
    rows: readonly unknown[],
    private readonly start: number,
    private readonly size: number,
  ) {
    this.#rows = rows;
  }

  /** How many of the rows are the caller's. */
  get count(): number {
    return this.#rows.length;
  }

  /** The column at `path`, in which each row has exactly `type`. */
  column(path: string, type: CellType): Column {
    return this.#gather(path, type, false);
  }

  /** Like `column`, for a feature column's use: lists may have any length, and are padded. */
  paddedColumn(path: string, type: CellType): Column {
    if (type.shape.length !== 1) return this.column(path, type);
    const lengths = this.#rows.map((_, row) => this.#cell(row, path)).map((cell) => (isList(cell) ? cell.length : 1));
    return this.#gather(path, { dtype: type.dtype, shape: [Math.max(type.shape[0]!, ...lengths)] }, true);
  }

  #cell(row: number, path: string): unknown {
    const key = featureKeyOf(path);
    const features = this.#rows[row];
    if (key === undefined) return features;
    if (typeof features === 'object' && features !== null) {
      return Object.hasOwn(features, key) ? (features as Record<string, unknown>)[key] : undefined;
    }
    throw new DataError(`Row ${this.start + row} must be an object of features, but is ${describeValue(features)}.`);
  }

  #gather(path: string, { shape, dtype }: CellType, pads: boolean): Column {
    const width = sizeOf(shape);
    const elements = new Array<Element>(this.size * width).fill(PADDING[dtype]);
    const write = (row: number, cell: unknown, cellShape: Shape, offset: number): void => {
      const [length, ...inner] = cellShape;
      if (length === undefined) {
        // A column of single values is often stored with a last axis of 1, and as often typed without it.
        const element = toElement(isList(cell) && cell.length === 1 ? cell[0] : cell, dtype);
        if (element === undefined) throw this.#refusal(row, path, ELEMENT_NAMES[dtype], cell);
        elements[offset] = element;
        return;
      }
      const list = isList(cell) ? cell : [cell];
      if (list.length !== length && !pads) throw this.#refusal(row, path, `lists of shape ${formatShape(shape)}`, cell);
      for (let place = 0; place < list.length; place++) write(row, list[place], inner, offset + place * sizeOf(inner));
    };
    for (let place = 0; place < this.size; place++) {
      const row = Math.min(place, this.count - 1);
      const cell = this.#cell(row, path);
      if (cell === undefined) throw this.#absence(row, path);
      write(row, cell, shape, place * width);
    }
    const batchShape = [this.size, ...shape];
    if (dtype === 'string') return { shape: batchShape, dtype, data: elements as string[] };
    return { shape: batchShape, dtype, data: new ARRAY_OF[dtype](elements as number[]) };
  }

  #refusal(row: number, path: string, expected: string, cell: unknown): DataError {
    const key = featureKeyOf(path);
    const subject = key === undefined ? `Row ${this.start + row}` : `"${key}" in row ${this.start + row}`;
    return new DataError(`${subject} must hold ${expected}, as in training, but has ${describeValue(cell)}.`);
  }

  #absence(row: number, path: string): DataError {
    const key = featureKeyOf(path);
    if (key === undefined) return new DataError(`Row ${this.start + row} is undefined.`);
    const hint = ` It has ${listNames(Object.keys(this.#rows[row] as object))}.`;
    return new DataError(
      `Row ${this.start + row} has no "${key}", which the model needs.${hint} For a gap, give null.`,
    );
  }
}
