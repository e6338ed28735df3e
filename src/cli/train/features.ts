// Decides which feature, if any, each column becomes. Scales and vocabularies come from the training rows alone.

import { ROW_NAMES } from '../../data/table/records.js';
import type { TableColumn } from '../../index.js';
import { warn } from '../logging.js';
import { quoted } from '../output.js';
import { FEWEST_ROWS_FOR_CODE } from './codes.js';
import type { EarlierRun } from './earlier-recipe.js';
import { isFreeText, wordsFeatureOf } from './free-text.js';
import {
  asCategories,
  type CategoryColumn,
  cellFormatOf,
  countCategories,
  hasCategories,
  ID_SHARE,
  type LoadedColumn,
  mergeSpellings,
  type NumberColumn,
  scaleOf,
  type UsedColumn,
  valuesAt,
} from './loaded-table.js';

/** A column that the model uses, or the reason why it does not. */
export type Verdict =
  ({ readonly source: TableColumn } & UsedColumn) | { readonly source: TableColumn; readonly leftOutAs: string };

/** The commonest categories are kept. The rest count as missing, as unseen ones do later. */
const MOST_CATEGORIES = 20_000;
const MOST_LONE_CATEGORIES = 10;
/** With fewer rows, values may all differ or run in sequence by chance. */
const FEWEST_ROWS_FOR_IDS = 20;
/** Years run in sequence as row numbers do, but not from about 0, and not for longer than this. */
const MOST_YEARS = 500;

const ID_NAME = /(?:^|[^\p{L}])(?:id|uid|index|key|row|rownames|serial|unnamed|no|nr)(?:$|[^\p{L}]+\d*$)/iu;
const CODE_NAME = /(?:^|[^\p{L}])(?:id|code|zip|zipcode|postcode|sku)$/iu;

/** A `price_index` is an amount. A `row_index` is still found, because it runs in sequence. */
const NAMED_INDEX = /\p{L}[^\p{L}]+index$/iu;
/** A count of days or weeks runs in sequence as row numbers do, but the label may depend on it. */
const TIME_NAME = /^(?:second|minute|hour|day|week|month|quarter|year|time)s?(?:$|[^\p{L}])(?!.*id$)/iu;
/** A name such as `lines_of_code` is an amount, although it ends like a code's. */
const AMOUNT_OF_CODE = /[^\p{L}]of[^\p{L}]+\p{L}+$/iu;

const inWords = (name: string): string => name.replace(/(?<=\p{Ll})(?=\p{Lu})/gu, ' ');

/** A column whose type the user has given is used unless it is constant. */
export function judgeColumn(
  column: LoadedColumn,
  trainRows: Int32Array,
  isDeclared: boolean,
  earlier: EarlierRun | undefined,
): Verdict {
  const { source } = column;
  if (column.values.every((value) => Number.isNaN(value) || (value === 0 && hasCategories(column)))) {
    return { source, leftOutAs: 'empty' };
  }
  const first = column.values[trainRows[0]!];
  if (trainRows.every((row) => Object.is(column.values[row], first))) return { source, leftOutAs: 'constant' };
  const isFirstVersion = earlier?.version === 1;
  // Version 1 did not read the fields of inner objects, or every form of date and unit.
  const mayBeNew = source.name.includes('.') || source.type === 'date' || source.unit !== '';
  if (isFirstVersion && mayBeNew && !earlier.keys.includes(source.key)) {
    return { source, leftOutAs: 'not used when the run began' };
  }
  if (
    hasCategories(column) &&
    !isDeclared &&
    !isFirstVersion &&
    source.name !== ROW_NAMES &&
    isFreeText(column, trainRows)
  ) {
    const feature = wordsFeatureOf(column, trainRows);
    if (feature) return { source, column, feature };
  }
  if (!isDeclared && isRowId(column, isFirstVersion)) return { source, leftOutAs: 'a row id' };
  if (hasCategories(column)) {
    return judgeCategories(isDeclared ? column : mergeSpellings(column), trainRows, isDeclared);
  }

  if (!isDeclared && isNamedLikeCodes(column)) {
    const codes = asCategories(column);
    const doRepeat = codes.categories.length <= column.values.length / FEWEST_ROWS_FOR_CODE;
    if (isFirstVersion || (doRepeat && !AMOUNT_OF_CODE.test(inWords(source.name)))) {
      return judgeCategories(codes, trainRows, false);
    }
  }
  const values = valuesAt(column, trainRows);
  const scale = scaleOf(isFirstVersion ? values.map(Math.fround) : values);
  return {
    source,
    column,
    feature: { kind: 'numeric', ...cellFormatOf(source), ...scale, hasGaps: values.includes(Number.NaN) },
  };
}

/** Digits around punctuation or a space, as in `5'11"`. Ids use hyphens, if anything. */
const LIKE_A_QUANTITY = /\d[:/.,'] ?\d|\d \d|\d["'‰]$|\d,-$/;

/** Text with many different values may be numbers or dates in a form that the table reader does not know. */
export function warnIfUnread(column: LoadedColumn): void {
  if (!hasCategories(column) || column.categories.length <= FEWEST_ROWS_FOR_IDS) return;
  const sample = column.categories.slice(1, 100);
  const quantities = sample.filter((cell) => cell.length <= 40 && LIKE_A_QUANTITY.test(cell));
  if (quantities.length <= sample.length / 2) return;
  warn(
    `${quoted(column.source.name)} has cells such as ${quoted(quantities[0]!)}, which are read as text. ` +
      'If they are amounts or dates, write them as plain numbers or as 2024-01-31 10:00:00.',
  );
}

function isNamedLikeCodes({ source, values }: NumberColumn): boolean {
  return source.type === 'number' && CODE_NAME.test(inWords(source.name)) && values.every((value) => !(value % 1));
}

function isRowId(column: LoadedColumn, isFirstVersion: boolean): boolean {
  const { values, source } = column;
  if (source.name === ROW_NAMES && !isFirstVersion) return true;
  if (values.length < FEWEST_ROWS_FOR_IDS || source.type === 'date') return false;
  if (hasCategories(column)) return column.categories.length > ID_SHARE * values.length;
  if (!values.every(Number.isInteger)) return false;
  const sorted = values.toSorted();
  if (sorted.some((value, index) => value === sorted[index - 1])) return false;
  const name = inWords(source.name);
  if (!isFirstVersion && TIME_NAME.test(name)) return false;
  if (ID_NAME.test(name) && (isFirstVersion || !NAMED_INDEX.test(name))) return true;
  // A few numbers may be absent, as where rows had no label.
  const isSequence = sorted.at(-1)! - sorted[0]! < 1.1 * sorted.length;
  const mayBeYears = Math.abs(sorted[0]!) > 2 && sorted.length <= MOST_YEARS;
  return isSequence && !mayBeYears;
}

function judgeCategories(column: CategoryColumn, trainRows: Int32Array, isDeclared: boolean): Verdict {
  const { source, categories } = column;
  const counts = countCategories(column, trainRows);
  const seen = [...categories.keys()].filter((id) => id > 0 && counts[id]! > 0);
  // Many values that each occur once are names or notes, and would be memorized.
  const repeated = seen.filter((id) => counts[id]! > 1);
  const kept = seen.length - repeated.length > MOST_LONE_CATEGORIES && !isDeclared ? repeated : seen;
  if (kept.length === 0) return { source, leftOutAs: 'different in every row' };
  const vocabulary = kept
    .sort((a, b) => counts[b]! - counts[a]!)
    .slice(0, MOST_CATEGORIES)
    .map((id) => categories[id]!)
    .sort();
  return { source, column, feature: { kind: 'categorical', ...cellFormatOf(source), vocabulary, isExact: isDeclared } };
}
