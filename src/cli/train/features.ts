// Decides what the model makes of each column. Scales and vocabularies come from the training rows alone.
import type { TableColumn } from '../../index.js';
import type { Feature } from '../recipe.js';
import {
  asCategories,
  type CategoryColumn,
  countCategories,
  hasCategories,
  ID_SHARE,
  type LoadedColumn,
  mergeSpellings,
  type NumberColumn,
} from './loaded-table.js';

/** A column that the model uses, or the reason why it does not. */
export type Verdict =
  | { readonly source: TableColumn; readonly feature: Feature; readonly column: LoadedColumn }
  | { readonly source: TableColumn; readonly leftOutAs: string };

/** The commonest categories are kept. The rest share the place of a gap, as unseen ones do later. */
const MOST_CATEGORIES = 20_000;
const MOST_LONE_CATEGORIES = 10;
/** With fewer rows, values that all differ or run in sequence say little. */
const FEWEST_ROWS_FOR_IDS = 20;
/** Years run in sequence as row numbers do, but not from about 0, and not for longer than this. */
const MOST_YEARS = 500;

const ID_NAME = /(?:^|[^\p{L}])(?:id|uid|index|key|row|rownames|serial|unnamed|no|nr)(?:$|[^\p{L}]+\d*$)/iu;
const CODE_NAME = /(?:^|[^\p{L}])(?:id|code|zip|zipcode|postcode|sku)$/iu;

const inWords = (name: string): string => name.replace(/(?<=\p{Ll})(?=\p{Lu})/gu, ' ');

/** A column whose type the user has given is used unless it is constant. */
export function judgeColumn(column: LoadedColumn, trainRows: Int32Array, isDeclared: boolean): Verdict {
  const { source } = column;
  if (column.values.every((value) => Number.isNaN(value) || (value === 0 && hasCategories(column)))) {
    return { source, leftOutAs: 'empty' };
  }
  const first = column.values[trainRows[0]!];
  if (trainRows.every((row) => Object.is(column.values[row], first))) return { source, leftOutAs: 'constant' };
  if (!isDeclared && isRowId(column)) return { source, leftOutAs: 'a row id' };
  if (hasCategories(column)) {
    return judgeCategories(isDeclared ? column : mergeSpellings(column), trainRows, isDeclared);
  }

  const { name, key, type } = source;
  const holdsCodes = type === 'number' && CODE_NAME.test(inWords(name)) && column.values.every((value) => !(value % 1));
  if (holdsCodes && !isDeclared) return judgeCategories(asCategories(column), trainRows, false);
  const hasGaps = trainRows.some((row) => Number.isNaN(column.values[row]));
  const scale = scaleOf(column, trainRows);
  const cells = type === 'date' ? type : 'number';
  return { source, column, feature: { kind: 'numeric', name, key, cells, ...scale, hasGaps } };
}

function isRowId(column: LoadedColumn): boolean {
  const { values, source } = column;
  if (values.length < FEWEST_ROWS_FOR_IDS || source.type === 'date') return false;
  if (hasCategories(column)) return column.categories.length > ID_SHARE * values.length;
  if (!values.every(Number.isInteger)) return false;
  const sorted = values.toSorted();
  if (sorted.some((value, index) => value === sorted[index - 1])) return false;
  if (ID_NAME.test(inWords(source.name))) return true;
  // A few numbers may be absent, as where rows had no label.
  const isSequence = sorted.at(-1)! - sorted[0]! < 1.1 * sorted.length;
  const mayBeYears = Math.abs(sorted[0]!) > 2 && sorted.length <= MOST_YEARS;
  return isSequence && !mayBeYears;
}

function judgeCategories(column: CategoryColumn, trainRows: Int32Array, isDeclared: boolean): Verdict {
  const { source, categories } = column;
  const counts = countCategories(column, trainRows);
  const seen = [...categories.keys()].filter((id) => id > 0 && counts[id]! > 0);
  // Many values that each come once are names or notes, and would be learnt by heart.
  const repeated = seen.filter((id) => counts[id]! > 1);
  const kept = seen.length - repeated.length > MOST_LONE_CATEGORIES && !isDeclared ? repeated : seen;
  if (kept.length === 0) return { source, leftOutAs: 'different in every row' };
  const vocabulary = kept
    .sort((a, b) => counts[b]! - counts[a]!)
    .slice(0, MOST_CATEGORIES)
    .map((id) => categories[id]!)
    .sort();
  const { name, key, type } = source;
  const cells = type === 'text' ? type : 'number';
  return { source, column, feature: { kind: 'categorical', name, key, cells, vocabulary, isExact: isDeclared } };
}

/** By Welford's method. Numbers that do not vary get a deviation of 1. */
export function scaleOf({ values }: NumberColumn, rows: Int32Array): { mean: number; std: number } {
  let count = 0;
  let mean = 0;
  let squares = 0;
  for (const row of rows) {
    const value = values[row]!;
    if (Number.isNaN(value)) continue;
    const offset = value - mean;
    mean += offset / ++count;
    squares += offset * (value - mean);
  }
  return { mean, std: Math.fround(Math.sqrt(squares / count)) || 1 };
}
