// Turns the rows of a later table into what a trained model takes.
import { type Cell, Dataset, type TableRow } from '../index.js';
import { CategoryMatcher } from './categories.js';
import { UsageError } from './exit-status.js';
import type { TableFlags } from './flags.js';
import { warn } from './logging.js';
import { counted, quoted } from './output.js';
import type { Feature, Label, Recipe } from './recipe.js';
import { openTableFor } from './tables.js';

/** Columns in memory, ready for `Dataset.fromArrays`. */
export interface Examples {
  readonly features: Readonly<Record<string, Float32Array | string[]>>;
  readonly labels: Float32Array | string[];
}

const EVALUATION_BATCH_SIZE = 256;

export const inEvaluationBatches = (examples: Examples): Dataset =>
  Dataset.fromArrays(examples).batch(EVALUATION_BATCH_SIZE);

export const isGap = (cell: Cell): boolean => cell === '' || Number.isNaN(cell);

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
    cells: kind === 'numeric' ? new Float32Array(table.rowCount) : new Array<string>(table.rowCount),
  }));
  let count = 0;
  for await (const row of table) {
    row[label.name] = classes?.match(row[label.name]!) ?? checkRange(label.name, row[label.name] as number);
    if (isGap(row[label.name]!)) continue;
    reader.prepare(row);
    for (const { name, cells } of columns) (cells as Cell[])[count] = row[name]!;
    count++;
  }

  reader.report();
  classes?.warnOfUnseen('Those rows are left out of the scores.');
  if (count === 0) throw new UsageError(`${path}: no row has a ${quoted(label.name)} that the model can be scored on.`);
  const unlabelledCount = table.rowCount - count - (classes?.unseenCount ?? 0);
  if (unlabelledCount > 0)
    warn(`${quoted(label.name)} is missing in ${counted(unlabelledCount, 'row')}, left out of the scores.`);
  const [labels, ...others] = columns.map(
    ({ name, cells }) => [name, Array.isArray(cells) ? cells.slice(0, count) : cells.subarray(0, count)] as const,
  );
  return { examples: { features: Object.fromEntries(others), labels: labels![1] }, rowCount: table.rowCount };
}
