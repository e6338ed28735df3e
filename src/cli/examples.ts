// Examples in memory, and how the rows of a later table become what a trained model takes.
import { Dataset, type TableCell, type TableRow, type Value } from '../index.js';
import { CategoryIds, CategoryMatcher } from './categories.js';
import { UsageError } from './exit-status.js';
import type { TableFlags } from './flags.js';
import { warn } from './logging.js';
import { counted, quoted } from './output.js';
import type { Feature, Label, Recipe } from './recipe.js';
import { openTableFor } from './tables.js';

/** Numbers, or places in `categories`. A million strings a column would take several times the memory. */
export interface StoredColumn {
  readonly values: Float32Array | Int32Array;
  readonly categories: readonly string[] | undefined;
}

export interface Examples {
  readonly features: Readonly<Record<string, StoredColumn>>;
  readonly labels: StoredColumn;
}

export const countOf = ({ labels }: Examples): number => labels.values.length;

const EVALUATION_BATCH_SIZE = 256;

/** With a seed, the batches are shuffled and never end. */
export function batchesOf({ features, labels }: Examples, size = EVALUATION_BATCH_SIZE, seed?: number): Dataset {
  const named = Object.entries(features);
  const rows = Dataset.fromArrays({
    labels: labels.values,
    features: Object.fromEntries(named.map(([name, { values }]) => [name, values])),
  });
  const categorical = named.filter(([, { categories }]) => categories);
  const spellOut = ({ categories }: StoredColumn, { shape, data }: Value) => {
    const strings = new Array<string>(data.length);
    for (let row = 0; row < data.length; row++) strings[row] = categories![data[row]!]!;
    return { shape, dtype: 'string', data: strings };
  };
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

export class FeatureReader {
  readonly #features: readonly {
    readonly name: string;
    readonly matcher: CategoryMatcher | undefined;
    gapCount: number;
  }[];

  constructor(features: readonly Feature[]) {
    this.#features = features.map((feature) => ({ name: feature.name, matcher: matcherOf(feature), gapCount: 0 }));
  }

  /** Changes the row in place, and gives it. */
  prepare(row: TableRow): TableRow {
    for (const feature of this.#features) {
      const { name, matcher } = feature;
      if (matcher) row[name] = matcher.match(row[name]!);
      else if (Number.isNaN(checkRange(name, row[name] as number))) feature.gapCount++;
    }
    return row;
  }

  report(): void {
    for (const { name, matcher, gapCount } of this.#features) {
      matcher?.warnOfUnseen('It counts as a gap.');
      if (gapCount > 0) warn(`${quoted(name)} is missing in ${counted(gapCount, 'row')}, where its mean is imputed.`);
    }
  }
}

const matcherOf = (column: Feature | Label) =>
  column.kind === 'categorical' ? new CategoryMatcher(column) : undefined;

/** Reads a table with labels, to score a model on. */
export async function readExamples(
  recipe: Recipe,
  path: string,
  flags: TableFlags,
): Promise<{ examples: Examples; rowCount: number }> {
  const { label, features } = recipe;
  const table = await openTableFor(recipe.notation, [label, ...features], path, flags);
  const reader = new FeatureReader(features);
  const classes = matcherOf(label);
  const columns = [label, ...features].map(({ name, kind }) => ({
    name,
    ids: kind === 'numeric' ? undefined : new CategoryIds(),
    values: new (kind === 'numeric' ? Float32Array : Int32Array)(table.rowCount),
  }));
  let count = 0;
  for await (const row of table) {
    row[label.name] = classes?.match(row[label.name]!) ?? checkRange(label.name, row[label.name] as number);
    if (isGap(row[label.name]!)) continue;
    reader.prepare(row);
    for (const { name, ids, values } of columns) {
      values[count] = ids ? ids.of(row[name] as string) : (row[name] as number);
    }
    count++;
  }

  reader.report();
  classes?.warnOfUnseen('Those rows are left out of the scores.');
  if (count === 0) throw new UsageError(`${path}: no row has a ${quoted(label.name)} that the model can be scored on.`);
  const unlabelledCount = table.rowCount - count - (classes?.unseenCount ?? 0);
  if (unlabelledCount > 0) {
    warn(`${quoted(label.name)} is missing in ${counted(unlabelledCount, 'row')}, left out of the scores.`);
  }
  const [labels, ...others] = columns.map(
    ({ name, ids, values }) => [name, { values: values.subarray(0, count), categories: ids?.list() }] as const,
  );
  return { examples: { features: Object.fromEntries(others), labels: labels![1] }, rowCount: table.rowCount };
}
