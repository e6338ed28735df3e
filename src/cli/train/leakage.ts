// Detects label leakage: a column that determines the label is often derived from it, and unknown when predicting.

import { meanOf } from '../../runtime/numbers.js';
import { warn } from '../logging.js';
import { quoted, shellWord } from '../output.js';
import { hasCategories, type LoadedColumn } from './loaded-table.js';

const SAMPLE_SIZE = 10_000;
/** A column gives the label away when it leaves less than this share of the difference between rows unexplained. */
const MOST_UNEXPLAINED = 0.04;
/** With fewer pairs of differing rows than this, a column could explain them by luck. */
const FEWEST_PAIRS = 20;

/** `rows` are in random order. */
export function warnIfLeaking(column: LoadedColumn, label: LoadedColumn, rows: Int32Array): void {
  if (!givesLabelAway(column, label, rows)) return;
  const { name } = column.source;
  warn(
    `${quoted(name)} gives the label away: it predicts ${quoted(label.source.name)} almost perfectly by itself. ` +
      `If it will not be known when you predict, that is a leak: pass --ignore ${shellWord(name)}.`,
  );
}

/** Compares the label differences between rows with similar values in the column to those between random rows. */
function givesLabelAway(column: LoadedColumn, label: LoadedColumn, rows: Int32Array): boolean {
  const { values } = column;
  const sample = rows.subarray(0, SAMPLE_SIZE).filter((row) => !Number.isNaN(values[row]));
  const differences = (order: Int32Array, arePaired: (a: number, b: number) => boolean) => {
    const pairs = Array.from(order.subarray(1), (row, index) => [order[index]!, row] as const);
    return pairs
      .filter(([a, b]) => arePaired(a, b))
      .map(([a, b]) => Math.abs(label.values[a]! - label.values[b]!))
      .map((difference) => (hasCategories(label) ? Math.sign(difference) : difference));
  };

  const amongAny = differences(sample, () => true);
  const amongAlike = differences(
    sample.toSorted((a, b) => values[a]! - values[b]!),
    (a, b) => !hasCategories(column) || values[a] === values[b],
  );
  const hasEvidence =
    amongAny.filter(Boolean).length >= FEWEST_PAIRS && amongAlike.length >= Math.min(rows.length, SAMPLE_SIZE) / 2;
  // Sorted by a number, the label must change once between each class and the next.
  const unavoidable =
    hasCategories(label) && !hasCategories(column) ? (label.categories.length - 2) / amongAlike.length : 0;
  return hasEvidence && meanOf(amongAlike) - unavoidable < MOST_UNEXPLAINED * meanOf(amongAny);
}
