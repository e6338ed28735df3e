// Decides from the label whether the task is classification or regression.
import { UsageError } from '../exit-status.js';
import type { TrainFlags } from '../flags.js';
import { warn } from '../logging.js';
import { counted, quoted, shellWord, someOf } from '../output.js';
import type { Label } from '../recipe.js';
import { scaleOf } from './features.js';
import {
  asCategories,
  countCategories,
  hasCategories,
  type LoadedColumn,
  mergeSpellings,
  type NumberColumn,
} from './loaded-table.js';

/** Up to this many whole numbers are taken for classes, as digits and ratings are. */
const MOST_NUMBERED_CLASSES = 10;
const MOST_CLASSES = 1000;
/** What R, pandas and spreadsheets write for a gap. `None` is not among them: it is often a real class. */
const LIKELY_GAP = /^(NA|N\/A|#N\/A|NaN|null)$/i;

/** Gives the label as categories for classification, and as numbers for regression. */
export function settleTask(column: LoadedColumn, task: TrainFlags['task'], isExact: boolean): LoadedColumn {
  const { name, type } = column.source;
  if (type === 'date') throw new UsageError(`The label ${quoted(name)} holds dates. Predict a number of days instead.`);
  const isRegression = !hasCategories(column) && (task ? task === 'regression' : !looksLikeClasses(column));
  const settled = isRegression ? column : isExact ? asCategories(column) : mergeSpellings(asCategories(column));
  if (settled.values.every((value) => value === settled.values[0])) {
    throw new UsageError(`The label ${quoted(name)} is the same in every row, so there is nothing to learn.`);
  }
  if (!hasCategories(settled)) return settled;

  const classCount = settled.categories.length - 1;
  if (classCount > MOST_CLASSES || (!task && classCount > Math.max(20, settled.values.length / 2))) {
    throw new UsageError(
      `The label ${quoted(name)} has ${counted(classCount)} different values in ${counted(settled.values.length, 'row')}, ` +
        `too many to learn as classes (the limit is ${counted(MOST_CLASSES)}). If they are amounts, pass --task regression.`,
    );
  }
  const counts = countCategories(settled);
  const lone = settled.categories.filter((_, id) => counts[id] === 1);
  if (lone.length > 0)
    warn(`Only one row has the label ${someOf(lone)}, which is too few to learn from. Is it misspelt?`);
  const gap = settled.categories.findIndex((category) => LIKELY_GAP.test(category));
  if (gap >= 0) {
    const category = settled.categories[gap]!;
    warn(
      `${quoted(category)}, the label of ${counted(counts[gap]!, 'row')}, is taken as a class. ` +
        `If it marks a gap, pass --missing ${shellWord(category)}.`,
    );
  }
  return settled;
}

function looksLikeClasses({ values }: NumberColumn): boolean {
  const distinct = new Set<number>();
  for (const value of values) if (distinct.add(value).size > MOST_NUMBERED_CLASSES) return false;
  return distinct.size <= 2 || (distinct.size <= values.length / 3 && [...distinct].every(Number.isInteger));
}

export function describeLabel(column: LoadedColumn, trainRows: Int32Array, isExact: boolean): Label {
  const { name, key, type } = column.source;
  const cells = type === 'text' ? type : 'number';
  if (!hasCategories(column)) return { kind: 'numeric', name, key, cells, ...scaleOf(column, trainRows) };
  const vocabulary = column.categories.slice(1).sort(cells === 'number' ? (a, b) => Number(a) - Number(b) : undefined);
  return { kind: 'categorical', name, key, cells, vocabulary, isExact };
}
