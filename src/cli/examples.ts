// Stores examples in memory as a model takes them, and reads a table of examples for an existing model.
import { categoryMatcher, categoryOf } from '../data/table/categories.js';
import { type ColumnFormat, featureMaker } from '../data/table/row-format.js';
import { Dataset, type TableCell, type TableRow, type Value } from '../index.js';
import { UsageError } from './exit-status.js';
import type { TableFlags } from './flags.js';
import { warn } from './logging.js';
import { counted, quoted, someOf } from './output.js';
import type { Recipe } from './recipe.js';
import { namesOf, openTableFor, type TableFiles } from './tables.js';

/** Numbers, or indexes into `categories`. A million strings a column would take several times the memory. */
export interface StoredColumn {
  readonly values: Float32Array | Int32Array;
  readonly categories: readonly string[] | undefined;
  /** What the model takes for each of the `categories`: its spelling in the vocabulary, or a list of its terms. */
  readonly inputs?: readonly TableCell[] | undefined;
}

export interface Examples {
  readonly features: Readonly<Record<string, StoredColumn>>;
  readonly labels: StoredColumn;
}

export const countOf = ({ labels }: Examples): number => labels.values.length;

/** Assigns ids to categories in order of first appearance. 0 means missing. */
export class CategoryIds {
  readonly #ids = new Map([['', 0]]);

  get size(): number {
    return this.#ids.size;
  }

  of(category: string): number {
    const id = this.#ids.get(category) ?? this.#ids.size;
    if (id === this.#ids.size) this.#ids.set(category, id);
    return id;
  }

  list(): string[] {
    return [...this.#ids.keys()];
  }
}

const EVALUATION_BATCH_SIZE = 256;

function spellOut({ inputs = [] }: StoredColumn, { shape, data }: Value): object {
  const strings: unknown[] = [];
  for (const id of data) {
    const input = inputs[id];
    if (Array.isArray(input)) strings.push(...input);
    else strings.push(input);
  }
  return { shape: Array.isArray(inputs[0]) ? [...shape, inputs[0].length] : shape, dtype: 'string', data: strings };
}

/** With a seed, the batches are shuffled and never end. */
export function batchesOf({ features, labels }: Examples, size = EVALUATION_BATCH_SIZE, seed?: number): Dataset {
  const named = Object.entries(features);
  const rows = Dataset.fromArrays({
    labels: labels.values,
    features: Object.fromEntries(named.map(([name, { values }]) => [name, values])),
  });
  const categorical = named.filter(([, { categories }]) => categories);
  return (seed === undefined ? rows : rows.shuffle({ seed }).repeat()).batch(size).map((batch) => {
    const spelt: Record<string, unknown> = batch.features;
    for (const [name, column] of categorical) spelt[name] = spellOut(column, batch.features[name]!);
    return { features: spelt, labels: labels.categories ? spellOut(labels, batch.labels) : batch.labels };
  });
}

export const isGap = (cell: TableCell): boolean => cell === '' || Number.isNaN(cell);

export function checkRange(name: string, value: number): number {
  if (Math.abs(Math.fround(value)) !== Infinity) return value;
  throw new UsageError(`${quoted(name)} holds ${value}, and a model takes numbers up to 3e38. Use a larger unit.`);
}

const UNSEEN_EXAMPLES = 3;

/** Checks one column of a later table, and counts the cells that the model cannot use. */
export class ColumnCheck {
  gapCount = 0;
  unseenCount = 0;
  readonly #match: ((cell: TableCell) => string | undefined) | undefined;
  readonly #unseen = new Set<string>();

  constructor(readonly column: ColumnFormat) {
    if (column.kind === 'categorical') this.#match = categoryMatcher(column.vocabulary, column.isExact);
  }

  /** Returns the row's cell. A category is spelt as in training, and an unseen one is treated as missing. */
  cellOf(row: TableRow): TableCell {
    const { name, kind } = this.column;
    const cell = row[name]!;
    if (isGap(cell)) this.gapCount++;
    if (!this.#match) return kind === 'numeric' ? checkRange(name, cell as number) : cell;
    const category = this.#match(cell);
    if (category !== undefined) return category;
    this.unseenCount++;
    if (this.#unseen.size < UNSEEN_EXAMPLES) this.#unseen.add(categoryOf(cell));
    return '';
  }

  reportAsFeature(): void {
    const { name, kind } = this.column;
    this.#warnOfUnseen('It counts as a gap.');
    if (kind !== 'numeric' || this.gapCount === 0) return;
    warn(`${quoted(name)} is missing in ${counted(this.gapCount, 'row')}, where its mean is imputed.`);
  }

  reportAsLabel(): void {
    this.#warnOfUnseen('Those rows are left out of the scores.');
    if (this.gapCount === 0) return;
    warn(`${quoted(this.column.name)} is missing in ${counted(this.gapCount, 'row')}, left out of the scores.`);
  }

  #warnOfUnseen(consequence: string): void {
    if (this.unseenCount === 0) return;
    warn(
      `${quoted(this.column.name)} has a category that the model did not learn in ${counted(this.unseenCount, 'row')}, ` +
        `such as ${someOf([...this.#unseen])}. ${consequence}`,
    );
  }
}

/** Gathers the cells of one column as a model takes them. */
class ColumnStore extends ColumnCheck {
  readonly #ids = this.column.kind === 'numeric' ? undefined : new CategoryIds();
  readonly #toFeature = featureMaker(this.column);
  readonly #values: StoredColumn['values'];

  constructor(column: ColumnFormat, rowCount: number) {
    super(column);
    this.#values = new (this.#ids ? Int32Array : Float32Array)(rowCount);
  }

  set(index: number, cell: TableCell): void {
    this.#values[index] = this.#ids ? this.#ids.of(cell as string) : (this.#toFeature(cell) as number);
  }

  finish(count: number): StoredColumn {
    const categories = this.#ids?.list();
    return { values: this.#values.subarray(0, count), categories, inputs: categories?.map(this.#toFeature) };
  }
}

/** Reads a table with labels, to score a model on. */
export async function readExamples(
  { label, features, notation }: Recipe,
  files: TableFiles,
  flags: TableFlags,
): Promise<{ examples: Examples; rowCount: number }> {
  const table = await openTableFor(notation, [label, ...features], files, flags);
  const labels = new ColumnStore(label, table.rowCount);
  const stores = features.map((feature) => new ColumnStore(feature, table.rowCount));
  let count = 0;
  for await (const row of table) {
    const cell = labels.cellOf(row);
    if (isGap(cell)) continue;
    labels.set(count, cell);
    for (const store of stores) store.set(count, store.cellOf(row));
    count++;
  }

  for (const store of stores) store.reportAsFeature();
  labels.reportAsLabel();
  if (count === 0)
    throw new UsageError(`${namesOf(files)}: no row has a ${quoted(label.name)} that the model can be scored on.`);
  const stored = Object.fromEntries(stores.map((store) => [store.column.name, store.finish(count)]));
  return { examples: { features: stored, labels: labels.finish(count) }, rowCount: table.rowCount };
}
