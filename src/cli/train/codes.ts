// Recognizes whole numbers that stand for categories, from the label alone. Neighbouring amounts have similar effects
// on it, and neighbouring codes have unrelated ones.
import { meanOf } from '../../runtime/numbers.js';

/** Numbers are treated as codes only if each occurs in this many rows on average. */
export const FEWEST_ROWS_FOR_CODE = 3;
/** With fewer distinct values than this, the piecewise-linear encoding can already fit each one. */
const FEWEST_CODES = 6;
/** One sharp step, or one wild label, counts for no more than this many times the noise. */
const MOST_SURPRISE = 9;
/** The mean surprise has to lie this many of its deviations above that of noise. */
const SIGNIFICANCE = 3.5;
/** Codes have a roughness of about 1, and a smooth curve of about 0. */
const LEAST_ROUGHNESS = 0.25;

/** The rows of each common value, in ascending order. `undefined` unless the values are whole numbers that repeat. */
export function groupsOf(values: Float64Array): number[][] | undefined {
  const groups = new Map<number, number[]>();
  let count = 0;
  for (const [row, value] of values.entries()) {
    if (Number.isNaN(value)) continue;
    if (!Number.isInteger(value)) return undefined;
    if (!groups.has(value)) groups.set(value, []);
    groups.get(value)!.push(row);
    count++;
  }
  const common = [...groups].filter(([, rows]) => rows.length >= FEWEST_ROWS_FOR_CODE);
  if (common.length < FEWEST_CODES || groups.size > count / FEWEST_ROWS_FOR_CODE) return undefined;
  return common.sort(([a], [b]) => a - b).map(([, rows]) => rows);
}

/**
 * Whether the mean of `target` jumps about from each group to the next: by more than noise would make it, and by a good
 * part of all that the groups differ by.
 */
export function isJagged(groups: readonly (readonly number[])[], target: (row: number) => number): boolean {
  const means = groups.map((rows) => meanOf(rows.map(target)));
  const variances = groups.map(
    (rows, index) => (meanOf(rows.map((row) => (target(row) - means[index]!) ** 2)) * rows.length) / (rows.length - 1),
  );
  // A small group may be quiet by chance, and quiet groups must not hide the noise of the others.
  const usual = meanOf(variances) + 1e-9;
  const noises = groups.map(({ length }, index) => Math.max(variances[index]!, usual) / length);
  // A second difference is 0 along a line. Of unrelated values, it has 1 + 4 + 1 times their variance.
  const bends = means.slice(2).map((next, index) => ({
    square: (means[index]! - 2 * means[index + 1]! + next) ** 2 / 6,
    noise: (noises[index]! + 4 * noises[index + 1]! + noises[index + 2]!) / 6,
  }));
  const surprise = meanOf(bends.map(({ square, noise }) => Math.min(square / noise, MOST_SURPRISE)));
  // Under noise alone, a surprise has a mean of 1 and a variance of 2, which the overlap of the bends doubles.
  if (surprise < 1 + SIGNIFICANCE * Math.sqrt(4 / bends.length)) return false;
  const center = meanOf(means);
  const spread = meanOf(means.map((mean) => (mean - center) ** 2)) - meanOf(noises);
  return meanOf(bends.map(({ square, noise }) => square - noise)) > LEAST_ROUGHNESS * spread;
}
