// Builds a recipe and its examples from a table and the flags. It writes nothing, so bad input leaves no folder behind.

import * as v from 'valibot';
import { DEFAULT_FIRST_YEAR } from '../../data/table/dates.js';
import { CLOCK_UNITS } from '../../data/table/numbers.js';
import { type Table, type TableColumn, TableError } from '../../index.js';
import { type Examples, readExamples } from '../examples.js';
import { UsageError } from '../exit-status.js';
import type { TrainFlags } from '../flags.js';
import { quoted } from '../output.js';
import { type Feature, RECIPE_VERSION, type Recipe, RecipeSchema } from '../recipe.js';
import { columnNamesIn, openTable, type TableFiles, withFiles } from '../tables.js';
import { type EarlierRun, withEarlierFeatures } from './earlier-recipe.js';
import { chooseEncodings, type Encodings } from './encodings.js';
import { judgeColumn, type Verdict, warnIfUnread } from './features.js';
import { describeLabel, settleTask, withPositive } from './label.js';
import { warnIfLeaking } from './leakage.js';
import { gatherer, hasCategories, type LoadedColumn, loadColumns } from './loaded-table.js';
import { clipLabel } from './outliers.js';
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

export async function prepare(
  files: TableFiles,
  givenFlags: TrainFlags,
  earlier: EarlierRun | undefined,
): Promise<Prepared> {
  const version = earlier?.version ?? RECIPE_VERSION;
  const flags = { ...givenFlags, firstYear: givenFlags.firstYear ?? (version === 1 ? DEFAULT_FIRST_YEAR : undefined) };
  const { table, declared } = await openWithColumnFlags(files, flags, earlier);
  const labelSource = table.column(flags.label);
  if (labelSource.type === 'list') throw new UsageError(`The label ${quoted(labelSource.name)} holds lists.`);
  const loaded = await loadColumns(table, labelSource, declared);
  const isExactLabel = declared.has(labelSource);
  const given = settleTask(loaded.find(({ source }) => source === labelSource)!, flags.task, isExactLabel);
  const { evalData, evalFraction = evalData ? 0 : defaultFraction(given.values.length), seed } = flags;
  const split = await splitRows(given, evalFraction, seed, version);
  const { label, trainRows, heldOutRows } =
    hasCategories(given) || version === 1 ? { label: given, ...split } : clipLabel(given, split);

  const candidates = loaded.filter(({ source }) => source !== labelSource);
  for (const column of candidates) if (!declared.has(column.source)) warnIfUnread(column);
  // A table of x and y is a curve to fit, even where x runs 1, 2, 3 as a row id does.
  const isLoneNumber = (column: LoadedColumn) => candidates.length === 1 && !hasCategories(column);
  const judge = (column: LoadedColumn) =>
    judgeColumn(column, trainRows, declared.has(column.source) || isLoneNumber(column), earlier);
  const verdicts = new Map(candidates.map((column) => [column.source.name, judge(column)]));
  const usable = [...verdicts.values()]
    .filter((verdict) => 'feature' in verdict)
    .sort((a, b) => (a.feature.key < b.feature.key ? -1 : 1));
  checkFeatures(reportsOn(table, labelSource, verdicts));

  const { encoded, uninformative, noiseShare }: Encodings =
    version === 1
      ? { encoded: usable, uninformative: new Set() }
      : chooseEncodings(usable, label, trainRows, flags.model === 'linear');
  const used = encoded.filter(
    ({ column, feature }) => !uninformative.has(column) || earlier?.keys.includes(feature.key),
  );
  for (const { column } of used) warnIfLeaking(column, label, trainRows);
  const freshFeatures = used.map(({ feature }) => feature);
  const settings = settingsFor(flags, freshFeatures, trainRows.length, noiseShare);
  const fresh: Recipe = {
    version,
    label: describeLabel(label, trainRows, isExactLabel),
    features: freshFeatures,
    model: settings.model,
    notation: {
      missing: [...(flags.missing ?? [])],
      decimal: flags.decimal ?? table.columns.find(({ decimal }) => decimal)?.decimal ?? null,
      dateOrder: flags.dateOrder ?? table.columns.find(({ dateOrder }) => dateOrder)?.dateOrder ?? null,
      firstYear: flags.firstYear,
    },
  };
  const kept = earlier?.recipe ? withEarlierFeatures(fresh, earlier.recipe, flags.ifChanged === 'continue') : fresh;
  // Parsing orders the keys as in a recipe from a checkpoint, so that a resumed run writes the same files.
  const recipe = v.parse(RecipeSchema, { ...kept, label: withPositive(kept.label, label, flags.positive, version) });
  const { features } = recipe;
  for (const { source } of uninformative)
    verdicts.set(source.name, { source, leftOutAs: 'text that says nothing about the label' });
  for (const [index, { column }] of used.entries()) {
    verdicts.set(column.source.name, { source: column.source, column, feature: features[index]! });
  }
  const columns = reportsOn(table, labelSource, verdicts);

  const gatherers = features.map((feature, index) => [feature.name, gatherer(used[index]!.column, feature)] as const);
  const examplesAt = (rows: Int32Array): Examples => ({
    features: Object.fromEntries(gatherers.map(([name, gather]) => [name, gather(rows)])),
    labels: gatherer(label, recipe.label)(rows),
  });
  const heldOut = evalData ? await readEvalData(recipe, evalData, flags) : examplesAt(heldOutRows);
  return { rowCount: table.rowCount, columns, recipe, settings, training: examplesAt(trainRows), heldOut };
}

/** Flags that name lines apply only to the training file. */
const NO_LINE_FLAGS = { headerLine: undefined, skipLines: undefined, keepLines: undefined };

async function readEvalData(recipe: Recipe, path: string, flags: TrainFlags): Promise<Examples> {
  try {
    return (await withFiles([path], (files) => readExamples(recipe, files, { ...flags, ...NO_LINE_FLAGS }))).examples;
  } catch (cause) {
    if (!(cause instanceof TableError && cause.options.some((option) => option in NO_LINE_FLAGS))) throw cause;
    throw new UsageError(`${cause.message} Flags that name lines do not reach --eval-data, so edit that file.`, {
      cause,
    });
  }
}

type ColumnType = readonly [name: string, type: TableColumn['type']];

/** Returns the table, and the columns whose type a flag has fixed. */
async function openWithColumnFlags(
  files: TableFiles,
  flags: TrainFlags,
  earlier: EarlierRun | undefined,
): Promise<{ table: Table; declared: Set<TableColumn> }> {
  const { ignore = [], numeric = [], categorical = [], date = [] } = flags;
  const hasCommas = [ignore, numeric, categorical, date].flat().some((text) => text.includes(','));
  const { header = [] } = hasCommas ? await openTable(files, flags, { columns: [], inferRows: 1 }) : {};
  const typed = (texts: readonly string[], type: TableColumn['type']) =>
    columnNamesIn(texts, header).map((name) => [name, type] as const);

  const types = [...typed(numeric, 'number'), ...typed(categorical, 'text'), ...typed(date, 'date')];
  const labelType = flags.task === 'regression' ? [[flags.label, 'number'] as const] : [];
  const open = (more: readonly ColumnType[]) =>
    openTable(files, flags, {
      ignore: columnNamesIn(ignore, header),
      types: Object.fromEntries([...types, ...labelType, ...more]),
    });
  let table = await open([]);
  const retyped = earlier?.version === 1 ? table.columns.flatMap((column) => typeInFirstVersion(column, earlier)) : [];
  if (retyped.length > 0) table = await open(retyped);
  return { table, declared: new Set(types.map(([name]) => table.column(name))) };
}

/** Version 1 read some dates and amounts, such as 14:30, as another type. Returns that type, if it differs. */
function typeInFirstVersion({ name, key, type, unit }: TableColumn, { recipe }: EarlierRun): ColumnType[] {
  if (CLOCK_UNITS.includes(unit)) return [[name, 'text']];
  const { cells = type } = recipe?.features.find((feature) => feature.key === key) ?? {};
  return cells !== type && (type === 'date' || unit !== '') ? [[name, cells]] : [];
}

const reportsOn = (table: Table, label: TableColumn, verdicts: ReadonlyMap<string, Verdict>): ColumnReport[] =>
  table.header.filter((name) => name !== label.name).map((name) => reportOn(name, table, verdicts.get(name)));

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
