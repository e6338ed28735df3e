// Distinguishes outliers from the tails of a column.

import { clamp } from '../../runtime/numbers.js';
import { warn } from '../logging.js';
import { counted, quoted, rounded } from '../output.js';
import type { NumberColumn } from './loaded-table.js';
import type { Split } from './split.js';

/** This share of the values at each end, or this many of them, may be outliers. */
const TAIL = { share: 0.01, fewest: 3, mostShare: 0.1 };
/** A label is isolated if it is this many times as far from the median as the next label towards the median. */
const ISOLATION_RATIO = 2;

export type Range = readonly [low: number, high: number];

const tailLengthOf = ({ length }: Float64Array): number =>
  Math.floor(clamp(TAIL.share * length, TAIL.fewest, TAIL.mostShare * length));

/** A value is an outlier when it lies past the start of a tail by more than the tails lie from the median. */
export function fencesOf(sorted: Float64Array): Range {
  const { length } = sorted;
  const tail = tailLengthOf(sorted);
  const [low, median, high] = [sorted[tail]!, sorted[length >> 1]!, sorted[length - 1 - tail]!];
  // In a column that is nearly constant, the few other values are all that there is to learn from.
  if (low === high) return [sorted[0]!, sorted[length - 1]!];
  const reach = Math.max(median - low, high - median);
  return [low - reach, high + reach];
}

/** The range of the values, without the few isolated ones. A long, continuous tail is kept whole. */
function mainRangeOf(sorted: Float64Array): Range {
  const median = sorted[sorted.length >> 1]!;
  const endOf = (outwards: Float64Array): number => {
    const distances = outwards.map((value) => Math.abs(value - median));
    const firstIsolated = distances.findIndex(
      (distance, index) => distances[index - 1]! > 0 && distance > ISOLATION_RATIO * distances[index - 1]!,
    );
    return outwards.at(firstIsolated < 0 ? -1 : firstIsolated - 1)!;
  };
  const count = tailLengthOf(sorted) + 1;
  const [low, high] = fencesOf(sorted);
  return [Math.min(low, endOf(sorted.slice(0, count).reverse())), Math.max(high, endOf(sorted.subarray(-count)))];
}

/**
 * With a squared error, one label that is a hundred times too large outweighs all the others, in training and in the
 * choice of the best model. So such labels are clipped, and their rows are trained on and not held out.
 */
export function clipLabel(label: NumberColumn, { trainRows, heldOutRows }: Split): Split & { label: NumberColumn } {
  const range = mainRangeOf(label.values.toSorted());
  const values = label.values.map((value) => clamp(value, ...range));
  const isOutlier = (row: number) => values[row] !== label.values[row];
  const outliers = [...trainRows.filter(isOutlier), ...heldOutRows.filter(isOutlier)];
  if (outliers.length === 0 || (heldOutRows.length > 0 && heldOutRows.every(isOutlier)))
    return { label, trainRows, heldOutRows };
  const [example = 0] = outliers;
  warn(
    `${quoted(label.source.name)} lies far from its other values in ${counted(outliers.length, 'row')}, which the held-out ` +
      `scores leave out. Training takes ${rounded(label.values[example]!)} as ${rounded(values[example]!)}.`,
  );
  return {
    label: { ...label, values },
    trainRows: Int32Array.from([...trainRows, ...heldOutRows.filter(isOutlier)]),
    heldOutRows: heldOutRows.filter((row) => !isOutlier(row)),
  };
}
