// Holds a training table in memory by column: numbers as doubles, and text as indexes.

import { categoryOf, spellingKey } from '../../data/table/categories.js';
import { featureMaker } from '../../data/table/row-format.js';
import type { Table, TableCell, TableColumn } from '../../index.js';
import { CategoryIds, checkRange, isGap, type StoredColumn } from '../examples.js';
import { UsageError } from '../exit-status.js';
import { warn } from '../logging.js';
import { counted, quoted, shellWord } from '../output.js';
import type { Feature, Label } from '../recipe.js';

export interface NumberColumn {
  readonly source: TableColumn;
  /** `NaN` means missing. */
  readonly values: Float64Array;
}

export interface CategoryColumn {
  readonly source: TableColumn;
  /** Indexes into `categories`. */
  readonly values: Int32Array;
  /** The first is `''`, which means missing. */
  readonly categories: readonly string[];
}

export type LoadedColumn = NumberColumn | CategoryColumn;

/** A column that the model uses. */
export interface UsedColumn {
  readonly column: LoadedColumn;
  readonly feature: Feature;
}

export const hasCategories = (column: LoadedColumn): column is CategoryColumn => 'categories' in column;

/** Text that differs in this share of the rows is an id. */
export const ID_SHARE = 0.95;
/** An id column is recognized at this row, so that the rest of its values need not be stored. */
const ID_PROBE_ROW = 50_000;

/** A column is `declared` when a flag has fixed its type. */
type Role = 'label' | 'declared' | 'inferred';

class ColumnLoader {
  /** True once the column is known to be an id. Its remaining cells are then skipped. */
  isId = false;
  /** Free text differs in every row as an id does, but has spaces or other separators. */
  #spacedCount = 0;
  readonly #values: LoadedColumn['values'];
  readonly #ids: CategoryIds | undefined;

  constructor(
    readonly source: TableColumn,
    rowCount: number,
    private readonly role: Role,
  ) {
    this.#ids = source.type === 'text' ? new CategoryIds() : undefined;
    this.#values = this.#ids ? new Int32Array(rowCount) : new Float64Array(rowCount);
  }

  set(row: number, cell: TableCell): void {
    if (this.isId) return;
    if (this.#ids) {
      this.#values[row] = this.#ids.of(cell as string);
      if (row < ID_PROBE_ROW && /[ ,;|]/.test(cell as string)) this.#spacedCount++;
      const isUnique = this.#ids.size > ID_SHARE * row && this.#spacedCount < row / 2;
      this.isId = row === ID_PROBE_ROW && this.role === 'inferred' && isUnique;
      return;
    }
    this.#values[row] = checkRange(this.source.name, cell as number);
  }

  finish(): LoadedColumn {
    const { source } = this;
    const values = this.#values;
    return values instanceof Int32Array ? { source, values, categories: this.#ids!.list() } : { source, values };
  }
}

/**
 * Reads the rows that have a label. Columns of lists, and those of a large table that are plainly ids, are left out.
 */
export async function loadColumns(
  table: Table,
  label: TableColumn,
  declared: ReadonlySet<TableColumn>,
): Promise<LoadedColumn[]> {
  const count = table.rowCount - label.missingCount;
  if (count === 0) throw new UsageError(`The label column ${quoted(label.name)} is empty in every row.`);
  if (label.missingCount > 0) {
    warn(`${quoted(label.name)} is missing in ${counted(label.missingCount, 'row')}, left out of training.`);
  }
  const roleOf = (source: TableColumn): Role => {
    if (source === label) return 'label';
    return declared.has(source) ? 'declared' : 'inferred';
  };
  const loaders = table.columns
    .filter(({ type }) => type !== 'list')
    .map((source) => new ColumnLoader(source, count, roleOf(source)));
  let index = 0;
  for await (const row of table) {
    if (isGap(row[label.name]!)) continue;
    for (const loader of loaders) loader.set(index, row[loader.source.name]!);
    index++;
  }
  if (index !== count) throw new UsageError('The table changed while it was being read. Try again.');
  return loaders.filter(({ isId }) => !isId).map((loader) => loader.finish());
}

export function asCategories(column: LoadedColumn): CategoryColumn {
  if (hasCategories(column)) return column;
  const ids = new CategoryIds();
  const values = new Int32Array(column.values.length).map((_, row) => ids.of(categoryOf(column.values[row]!)));
  return { source: column.source, values, categories: ids.list() };
}

/** Counts each category in `rows`, or in all rows. */
export function countCategories({ values, categories }: CategoryColumn, rows?: Int32Array): Int32Array {
  const counts = new Int32Array(categories.length);
  for (const id of rows ? rows.map((row) => values[row]!) : values) counts[id]!++;
  return counts;
}

/** Replaces all spellings of one word with the most frequent spelling. */
export function mergeSpellings(column: CategoryColumn): CategoryColumn {
  const { source, values, categories } = column;
  const counts = countCategories(column);
  const keys = categories.map(spellingKey);
  const usual = new Map<string, number>();
  for (const [id, key] of keys.entries()) {
    const leader = usual.get(key);
    if (leader === undefined || counts[id]! > counts[leader]!) usual.set(key, id);
  }
  const odd = keys.findIndex((key, id) => usual.get(key) !== id);
  if (odd < 0) return column;

  const others = keys.length - usual.size - 1;
  warn(
    `In ${quoted(source.name)}, ${quoted(categories[odd]!)} is merged with ${quoted(categories[usual.get(keys[odd]!)!]!)}` +
      `${others > 0 ? `, and likewise ${counted(others, 'other spelling')}` : ''}. ` +
      `To keep them apart, pass --categorical ${shellWord(source.name)}.`,
  );
  const ids = new CategoryIds();
  const merged = keys.map((key) => ids.of(categories[usual.get(key)!]!));
  return { source, values: values.map((id) => merged[id]!), categories: ids.list() };
}

/**
 * The mean and deviation of the values that are not missing, by Welford's method. Equal values get a deviation of 1.
 */
export function scaleOf(values: Float64Array): { mean: number; std: number } {
  let count = 0;
  let mean = 0;
  let squares = 0;
  for (const value of values) {
    if (Number.isNaN(value)) continue;
    const offset = value - mean;
    mean += offset / ++count;
    squares += offset * (value - mean);
  }
  return { mean, std: Math.fround(Math.sqrt(squares / count)) || 1 };
}

export const valuesAt = ({ values }: LoadedColumn, rows: Int32Array): Float64Array =>
  new Float64Array(rows.length).map((_, index) => values[rows[index]!]!);

/** Describes how a column's cells were read. Later tables and rows must match it. */
export function cellFormatOf({ name, key, type, unit, decimal, dateOrder }: TableColumn) {
  if (type === 'number') return { name, key, cells: type, unit, decimal };
  return type === 'date' ? { name, key, cells: type, dateOrder } : { name, key, cells: 'text' as const };
}

/** Returns a function that stores some rows of a column as the model takes them. */
export function gatherer(column: LoadedColumn, format: Feature | Label): (rows: Int32Array) => StoredColumn {
  const toFeature = featureMaker(format);
  if (hasCategories(column)) {
    const { values, categories } = column;
    const inputs = categories.map(toFeature);
    return (rows) => ({ values: rows.map((row) => values[row]!), categories, inputs });
  }
  return (rows) => ({
    values: new Float32Array(rows.length).map((_, index) => toFeature(column.values[rows[index]!]!) as number),
    categories: undefined,
  });
}
