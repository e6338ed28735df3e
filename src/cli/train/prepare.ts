// From a file and flags to a recipe and its examples. Nothing is written, so bad input leaves no folder behind.
import { type Table, type TableColumn, TableError } from '../../index.js';
import { type Examples, readExamples } from '../examples.js';
import { UsageError } from '../exit-status.js';
import type { TrainFlags } from '../flags.js';
import { quoted } from '../output.js';
import { type Feature, RECIPE_VERSION, type Recipe } from '../recipe.js';
import { announceIfLarge, openTable } from '../tables.js';
import { judgeColumn, type Verdict } from './features.js';
import { describeLabel, settleTask } from './label.js';
import { warnIfLeaking } from './leakage.js';
import { gather, hasCategories, type LoadedColumn, loadColumns } from './loaded-table.js';
import { type Settings, settingsFor } from './settings.js';
import { defaultFraction, splitRows } from './split.js';

export type ColumnReport =
  | { readonly name: string; readonly feature: Feature; readonly gapCount: number }
  | { readonly name: string; readonly leftOutAs: string };

export interface Prepared {
  /** The rows of data in the file. */
  readonly rowCount: number;
  /** Every column but the label, in the file's order. */
  readonly columns: readonly ColumnReport[];
  readonly recipe: Recipe;
  readonly settings: Settings;
  readonly training: Examples;
  readonly heldOut: Examples;
}

export async function prepare(path: string, flags: TrainFlags): Promise<Prepared> {
  announceIfLarge(path);
  const { table, declared } = await openWithColumnFlags(path, flags);
  const labelSource = table.column(flags.label);
  if (labelSource.type === 'list') throw new UsageError(`The label ${quoted(labelSource.name)} holds lists.`);
  const loaded = await loadColumns(table, labelSource, declared);
  const isExactLabel = declared.has(labelSource);
  const label = settleTask(loaded.find(({ source }) => source === labelSource)!, flags.task, isExactLabel);
  const { evalData, evalFraction = evalData ? 0 : defaultFraction(label.values.length), seed } = flags;
  const { trainRows, heldOutRows } = await splitRows(label, evalFraction, seed);

  const candidates = loaded.filter(({ source }) => source !== labelSource);
  // A table of x and y is a curve to fit, even where x runs 1, 2, 3 as a row id does.
  const isLoneNumber = (column: LoadedColumn) => candidates.length === 1 && !hasCategories(column);
  const judge = (column: LoadedColumn) =>
    judgeColumn(column, trainRows, declared.has(column.source) || isLoneNumber(column));
  const verdicts = new Map(candidates.map((column) => [column.source.name, judge(column)]));
  const used = [...verdicts.values()]
    .filter((verdict) => 'feature' in verdict)
    .sort((a, b) => (a.feature.key < b.feature.key ? -1 : 1));
  const columns = table.header
    .filter((name) => name !== labelSource.name)
    .map((name) => reportOn(name, table, verdicts.get(name)));
  checkFeatures(columns);
  for (const { column } of used) warnIfLeaking(column, label, trainRows);

  const features = used.map(({ feature }) => feature);
  const settings = settingsFor(flags, features, trainRows.length);
  const recipe: Recipe = {
    version: RECIPE_VERSION,
    label: describeLabel(label, trainRows, isExactLabel),
    features,
    model: settings.model,
    notation: {
      missing: [...(flags.missing ?? [])],
      decimal: flags.decimal ?? table.columns.find(({ decimal }) => decimal)?.decimal ?? null,
      dateOrder: flags.dateOrder ?? table.columns.find(({ dateOrder }) => dateOrder)?.dateOrder ?? null,
    },
  };
  const examplesAt = (rows: Int32Array): Examples => ({
    features: Object.fromEntries(used.map(({ source, column }) => [source.name, gather(column, rows)])),
    labels: gather(label, rows),
  });
  const heldOut = evalData ? await readEvalData(recipe, evalData, flags) : examplesAt(heldOutRows);
  return { rowCount: table.rowCount, columns, recipe, settings, training: examplesAt(trainRows), heldOut };
}

/** The flags that name lines mean those of the training file. */
const NO_LINE_FLAGS = { headerLine: undefined, skipLines: undefined, keepLines: undefined };

async function readEvalData(recipe: Recipe, path: string, flags: TrainFlags): Promise<Examples> {
  try {
    return (await readExamples(recipe, path, { ...flags, ...NO_LINE_FLAGS })).examples;
  } catch (cause) {
    if (!(cause instanceof TableError && cause.options.some((option) => option in NO_LINE_FLAGS))) throw cause;
    throw new UsageError(`${cause.message} Flags that name lines do not reach --eval-data, so edit that file.`, {
      cause,
    });
  }
}

/** Gives the table, and the columns whose type a flag has fixed. */
async function openWithColumnFlags(
  path: string,
  flags: TrainFlags,
): Promise<{ table: Table; declared: Set<TableColumn> }> {
  const { ignore = [], numeric = [], categorical = [], date = [] } = flags;
  // A comma separates names, unless it is part of one.
  const hasCommas = [ignore, numeric, categorical, date].flat().some((text) => text.includes(','));
  const { header = [] } = hasCommas ? await openTable(path, flags, { columns: [], inferRows: 1 }) : {};
  const wholeNames = new Set(header.map((name) => name.toLowerCase()));
  const namesIn = (texts: readonly string[]) =>
    texts
      .flatMap((text) => (wholeNames.has(text.trim().toLowerCase()) ? text : text.split(',')))
      .map((name) => name.trim())
      .filter(Boolean);
  const typed = (texts: readonly string[], type: TableColumn['type']) =>
    namesIn(texts).map((name) => [name, type] as const);

  const types = [...typed(numeric, 'number'), ...typed(categorical, 'text'), ...typed(date, 'date')];
  const labelType = flags.task === 'regression' ? [[flags.label, 'number'] as const] : [];
  const table = await openTable(path, flags, {
    ignore: namesIn(ignore),
    types: Object.fromEntries([...types, ...labelType]),
  });
  return { table, declared: new Set(types.map(([name]) => table.column(name))) };
}

function reportOn(name: string, table: Table, verdict: Verdict | undefined): ColumnReport {
  if (!verdict) {
    const unloaded = table.columns.find((column) => column.name === name);
    if (!unloaded) return { name, leftOutAs: 'as asked' };
    return { name, leftOutAs: unloaded.type === 'list' ? 'holds lists' : 'a row id' };
  }
  if ('leftOutAs' in verdict) return { name, leftOutAs: verdict.leftOutAs };
  return { name, feature: verdict.feature, gapCount: verdict.source.missingCount };
}

function checkFeatures(columns: readonly ColumnReport[]): void {
  const leftOut = columns.filter((column) => 'leftOutAs' in column);
  if (leftOut.length < columns.length) return;
  const reasons = leftOut.slice(0, 10).map(({ name, leftOutAs }) => ` ${quoted(name)} is left out (${leftOutAs}).`);
  throw new UsageError(`There is no column to learn from besides the label.${reasons.join('')}`);
}
