// Columns in memory. Stages pass row indices along, and the rows themselves are copied only once, into the engine.
import { DataError } from '../runtime/errors.js';
import {
  ARRAY_OF,
  type DType,
  type Feed,
  type NestedNumbers,
  nest,
  type Shape,
  sizeOf,
  type TensorData,
  type Value,
} from '../runtime/value.js';
import { type Cells, type ColumnDType, castCells, RaggedError, TextValue, toCells } from './columns.js';
import { digestOfData } from './fingerprint.js';
import { type Source, sequence } from './source.js';
import { type BatchOptions, checkColumnNames, settingFor, stackColumn } from './stack.js';
import { labelOf, leavesOf, structureMaker } from './structure.js';

/** From about this many elements in a row, a view and a block copy beat a loop. */
const WIDE_ROW = 48;

/** Some rows of a column, copied only when they are asked for. */
class GatheredRows implements Feed, Value {
  readonly shape: Shape;
  readonly dtype: DType;
  readonly #source: TensorData;
  readonly #width: number;
  readonly #rows: readonly number[];
  #data: TensorData | undefined;

  constructor(column: Value, shape: Shape, width: number, rows: readonly number[]) {
    this.shape = shape;
    this.dtype = column.dtype;
    this.#source = column.data;
    this.#width = width;
    this.#rows = rows;
  }

  get data(): TensorData {
    if (!this.#data) {
      const data = new ARRAY_OF[this.dtype](this.#rows.length * this.#width);
      this.copyTo(data);
      this.#data = data;
    }
    return this.#data;
  }

  copyTo(target: TensorData): void {
    // A caller that has read the data may have changed it.
    if (this.#data) {
      target.set(this.#data);
      return;
    }
    const source = this.#source;
    const rows = this.#rows;
    const width = this.#width;
    for (let index = 0; index < rows.length; index++) {
      const from = rows[index]! * width;
      const to = index * width;
      if (width >= WIDE_ROW) target.set(source.subarray(from, from + width), to);
      else for (let offset = 0; offset < width; offset++) target[to + offset] = source[from + offset]!;
    }
  }

  toArray(): NestedNumbers {
    return nest(this.data, this.shape) as NestedNumbers;
  }
}

/** One column in its original form, and also as flat cells unless its rows differ in shape. */
class ArrayColumn {
  readonly rowCount: number;
  readonly cells: Cells | undefined;
  readonly #given: unknown;
  readonly #label: string;
  readonly #casts = new Map<ColumnDType, Value | TextValue>();

  constructor(given: unknown, path: string) {
    this.#given = given;
    this.#label = labelOf(path);
    try {
      this.cells = toCells(given, this.#label);
    } catch (error) {
      if (!(error instanceof RaggedError)) throw error;
    }
    const rowCount = this.cells ? this.cells.shape[0] : (given as unknown[]).length;
    if (rowCount === undefined) throw new DataError(`${this.#label} is one value, where a list of rows was expected.`);
    this.rowCount = rowCount;
  }

  /** The row in the form it was given in: a plain value or list, or a `Value` where the column has a dtype. */
  row(index: number): unknown {
    if (Array.isArray(this.#given)) return this.#given[index];
    const { shape, dtype, data } = this.cells!;
    if (shape.length === 1) return dtype === 'bool' ? data[index] === 1 : data[index];
    const width = sizeOf(shape.slice(1));
    const row = (data as TensorData | string[]).slice(index * width, (index + 1) * width);
    return castCells({ shape: shape.slice(1), dtype, data: row }, this.#label);
  }

  gatherer(batchSize: number, dtype = this.cells!.dtype): (rows: readonly number[]) => unknown {
    const column = this.#casts.get(dtype) ?? castCells(this.cells!, this.#label, dtype);
    this.#casts.set(dtype, column);
    const fullShape = column.shape.with(0, batchSize);
    const width = sizeOf(column.shape.slice(1));
    const shapeOf = ({ length }: readonly number[]) => (length === batchSize ? fullShape : fullShape.with(0, length));
    if (!(column instanceof TextValue)) return (rows) => new GatheredRows(column, shapeOf(rows), width, rows);
    return (rows) => {
      const strings: string[] = [];
      for (const row of rows) for (let at = row * width; at < (row + 1) * width; at++) strings.push(column.data[at]!);
      return new TextValue(shapeOf(rows), strings);
    };
  }

  get contents(): unknown {
    return this.cells ?? this.#given;
  }
}

/** A structure whose leaves all have one entry for each row. */
export class ArrayTable {
  readonly rowNumbers: Source<number>;
  /** One row, in the structure of the whole. */
  readonly row: (index: number) => unknown;
  readonly #structure: unknown;
  readonly #columns: ReadonlyMap<string, ArrayColumn>;
  #digest: string | undefined;

  constructor(structure: unknown) {
    this.#structure = structure;
    this.#columns = new Map(leavesOf(structure).map(({ path, value }) => [path, new ArrayColumn(value, path)]));
    const [first, ...others] = this.#columns;
    if (!first) throw new DataError('Dataset.fromArrays was given no columns.');
    const expected = first[1].rowCount;
    for (const [path, { rowCount }] of others) {
      if (rowCount === expected) continue;
      throw new DataError(
        `Dataset.fromArrays: "${path}" has ${rowCount} rows, but "${first[0]}" has ${expected}. ` +
          'Every column needs one entry for each example.',
      );
    }
    this.rowNumbers = sequence(expected, (index) => index);
    this.row = structureMaker(structure, (path) => {
      const column = this.#columns.get(path)!;
      return (index: number) => column.row(index);
    });
  }

  /** Returns a function that builds a batch from row indices. */
  batcher(batchSize: number, options: BatchOptions): (rows: number[]) => unknown {
    checkColumnNames(options, this.#structure);
    return structureMaker(this.#structure, (path) => {
      const column = this.#columns.get(path)!;
      const dtype = settingFor(path, options.dtypes);
      const padding = settingFor(path, options.pad);
      if (column.cells && !padding) return column.gatherer(batchSize, dtype);
      const cellsOf = (rows: number[]) => rows.map((row) => column.row(row));
      return (rows: number[]) => stackColumn(cellsOf(rows), path, padding, dtype);
    });
  }

  digest(): string {
    this.#digest ??= digestOfData([...this.#columns].map(([path, { contents }]) => [path, contents]));
    return this.#digest;
  }
}
