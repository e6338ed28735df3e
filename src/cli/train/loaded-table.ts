// A training table in memory, a column at a time: 8 bytes for a number, and 4 for a category.
import type { Table, TableColumn } from '../../index.js';
import { categoryOf, spellingKey } from '../categories.js';
import { checkRange, isGap } from '../examples.js';
import { UsageError } from '../exit-status.js';
import { warn } from '../logging.js';
import { counted, quoted, shellWord } from '../output.js';

export interface NumberColumn {
  readonly source: TableColumn;
  /** `NaN` is a gap. */
  readonly values: Float64Array;
}

export interface CategoryColumn {
  readonly source: TableColumn;
  /** Places in `categories`. */
  readonly values: Int32Array;
  /** The first is `''`, a gap. */
  readonly categories: readonly string[];
}

export type LoadedColumn = NumberColumn | CategoryColumn;

export const hasCategories = (column: LoadedColumn): column is CategoryColumn => 'categories' in column;

class CategoryIds {
  readonly #ids = new Map([['', 0]]);

  of(category: string): number {
    let id = this.#ids.get(category);
    if (id === undefined) {
      id = this.#ids.size;
      this.#ids.set(category, id);
    }
    return id;
  }

  list(): string[] {
    return [...this.#ids.keys()];
  }
}

/** Reads the rows that have a label. */
export async function loadColumns(table: Table, label: TableColumn): Promise<LoadedColumn[]> {
  const count = table.rowCount - label.missingCount;
  if (count === 0) throw new UsageError(`The label column ${quoted(label.name)} is empty in every row.`);
  if (label.missingCount > 0)
    warn(`${quoted(label.name)} is missing in ${counted(label.missingCount, 'row')}, left out of training.`);
  const columns = table.columns
    .filter(({ type }) => type !== 'list')
    .map((source) => {
      const ids = source.type === 'text' ? new CategoryIds() : undefined;
      return { source, ids, values: ids ? new Int32Array(count) : new Float64Array(count) };
    });
  let index = 0;
  for await (const row of table) {
    if (isGap(row[label.name]!)) continue;
    for (const {
      source: { name },
      ids,
      values,
    } of columns) {
      values[index] = ids ? ids.of(row[name] as string) : checkRange(name, row[name] as number);
    }
    index++;
  }
  if (index !== count) throw new UsageError('The table changed while it was being read. Try again.');
  return columns.map(
    ({ source, ids, values }) =>
      (ids ? { source, values, categories: ids.list() } : { source, values }) as LoadedColumn,
  );
}

export function asCategories(column: LoadedColumn): CategoryColumn {
  if (hasCategories(column)) return column;
  const ids = new CategoryIds();
  const values = Int32Array.from(column.values, (value) => ids.of(categoryOf(value)));
  return { source: column.source, values, categories: ids.list() };
}

/** How often each category comes in these rows, or in all. */
export function countCategories({ values, categories }: CategoryColumn, rows?: Int32Array): Int32Array {
  const counts = new Int32Array(categories.length);
  for (let index = 0; index < (rows ?? values).length; index++) counts[values[rows ? rows[index]! : index]!]!++;
  return counts;
}

/** Gives the spellings of one word the most frequent of them. */
export function mergeSpellings(column: CategoryColumn): CategoryColumn {
  const { source, values, categories } = column;
  const counts = countCategories(column);
  const keys = categories.map(spellingKey);
  const usual = new Map<string, number>();
  for (const [id, key] of keys.entries()) if (counts[id]! > (counts[usual.get(key) ?? -1] ?? -1)) usual.set(key, id);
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

/** Some rows of a column, as a model takes them. */
export function gather(column: LoadedColumn, rows: Int32Array): Float32Array | string[] {
  if (hasCategories(column)) return Array.from(rows, (row) => column.categories[column.values[row]!]!);
  const gathered = new Float32Array(rows.length);
  for (let index = 0; index < rows.length; index++) gathered[index] = column.values[rows[index]!]!;
  return gathered;
}
