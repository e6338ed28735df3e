// Decides from the label whether the task is classification or regression.

import { categoryMatcher } from '../../data/table/categories.js';
import { UsageError } from '../exit-status.js';
import { warn } from '../logging.js';
import { counted, quoted, shellWord, someOf } from '../output.js';
import type { Label, Recipe, Task } from '../recipe.js';
import {
  asCategories,
  type CategoryColumn,
  cellFormatOf,
  countCategories,
  hasCategories,
  type LoadedColumn,
  mergeSpellings,
  type NumberColumn,
  scaleOf,
  valuesAt,
} from './loaded-table.js';

/** Up to this many whole numbers are taken for classes, as digits and ratings are. */
const MOST_NUMBERED_CLASSES = 10;
const MOST_CLASSES = 1000;
/** Past this many, classes that average under two rows each are more likely names or amounts. */
const FEW_CLASSES = 20;
/** What R, pandas and spreadsheets write for a missing value. `None` is not among them: it is often a real class. */
const LIKELY_GAP = /^(NA|N\/A|#N\/A|NaN|null)$/i;

/** Returns the label as categories for classification, and as numbers for regression. */
export function settleTask(column: LoadedColumn, task: Task | undefined, isExact: boolean): LoadedColumn {
  const { name, type } = column.source;
  if (type === 'date') throw new UsageError(`The label ${quoted(name)} holds dates. Predict a number of days instead.`);
  const isRegression = !hasCategories(column) && (task ? task === 'regression' : !looksLikeClasses(column));
  const asClasses = () => (isExact ? asCategories(column) : mergeSpellings(asCategories(column)));
  const settled = isRegression ? column : asClasses();
  if (settled.values.every((value) => value === settled.values[0])) {
    throw new UsageError(`The label ${quoted(name)} is the same in every row, so there is nothing to learn.`);
  }
  if (hasCategories(settled)) {
    checkClassCount(settled, task !== undefined);
    warnOfOddClasses(settled);
  }
  return settled;
}

function checkClassCount({ source, categories, values }: CategoryColumn, areClassesWanted: boolean): void {
  const classCount = categories.length - 1;
  const has = `The label ${quoted(source.name)} has ${counted(classCount)} different values in ${counted(values.length, 'row')}`;
  const asAmounts = 'If they are amounts, pass --task regression';
  if (classCount > MOST_CLASSES) {
    throw new UsageError(`${has}, past the limit of ${counted(MOST_CLASSES)} classes. ${asAmounts}.`);
  }
  if (!areClassesWanted && classCount > Math.max(FEW_CLASSES, values.length / 2)) {
    throw new UsageError(`${has}, too many to learn. ${asAmounts}; to try them as classes, --task classification.`);
  }
}

function warnOfOddClasses(label: CategoryColumn): void {
  const counts = countCategories(label);
  const lone = label.categories.filter((_, id) => counts[id] === 1);
  if (lone.length > 0) {
    warn(`Only one row has the label ${someOf(lone)}, which is too few to learn from. Is it misspelt?`);
  }
  for (const [id, category] of label.categories.entries()) {
    if (!LIKELY_GAP.test(category)) continue;
    warn(
      `${quoted(category)}, the label of ${counted(counts[id]!, 'row')}, is taken as a class. ` +
        `If it marks a gap, pass --missing ${shellWord(category)}.`,
    );
  }
}

function looksLikeClasses({ values }: NumberColumn): boolean {
  const distinct = new Set<number>();
  for (const value of values) if (distinct.add(value).size > MOST_NUMBERED_CLASSES) return false;
  return distinct.size <= 2 || (distinct.size <= values.length / 3 && [...distinct].every(Number.isInteger));
}

export function describeLabel(column: LoadedColumn, trainRows: Int32Array, isExact: boolean): Label {
  const format = cellFormatOf(column.source);
  if (!hasCategories(column)) return { kind: 'numeric', ...format, ...scaleOf(valuesAt(column, trainRows)) };
  const vocabulary = column.categories
    .slice(1)
    .sort(format.cells === 'number' ? (a, b) => Number(a) - Number(b) : undefined);
  return { kind: 'categorical', ...format, vocabulary, isExact };
}

/**
 * Sets the positive class of a binary label: that of `--positive`, or else the run's existing one, or else the rarer.
 */
export function withPositive(
  label: Label,
  column: LoadedColumn,
  wanted: string | undefined,
  version: Recipe['version'],
): Label {
  const name = quoted(label.name);
  if (label.kind === 'numeric' || label.vocabulary.length !== 2) {
    if (wanted === undefined) return label;
    throw new UsageError(`--positive needs a label of two classes, which ${name} is not.`);
  }
  const { vocabulary, cells } = label;
  if (wanted === undefined) {
    return version === 1 || label.positive
      ? label
      : { ...label, positive: rarerOf(column as CategoryColumn, vocabulary) };
  }
  const positive = categoryMatcher(vocabulary, false)(cells === 'number' ? Number(wanted) : wanted.trim().normalize());
  if (positive) return { ...label, positive };
  throw new UsageError(
    `--positive ${shellWord(wanted)} is not a class of ${name}. Its classes are ${someOf(vocabulary)}.`,
  );
}

/** If the two classes are equally common, this returns the second. */
function rarerOf(column: CategoryColumn, classes: readonly string[]): string {
  const counts = countCategories(column);
  const [first, second] = classes.map((name) => counts[column.categories.indexOf(name)]!);
  return classes[first! < second! ? 0 : 1]!;
}
