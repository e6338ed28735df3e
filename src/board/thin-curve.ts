// Reduces a curve to a size that a page can draw, and smooths it.

import { roundToDigits } from '../runtime/numbers.js';
import { type Curve, countBelow } from '../sinks/run-log/series.js';
import type { ThinCurve } from './page/api.js';

/** A longer curve is smoothed as if it had this many points, so that the slider does as much for it as for a short one. */
const POINTS_AT_FULL_WEIGHT = 1000;

export interface ThinningOptions {
  readonly mostPoints: number;
  /** The steps to cover. The default is all of them. */
  readonly from?: number | undefined;
  readonly to?: number | undefined;
  /** The weight of the past in the moving average, from 0 up to 1. */
  readonly smoothing?: number | undefined;
}

/** Keeps the lowest and the highest point of each stretch of steps, so a spike and the best value are drawn as they are. */
export function thinCurve(curve: Curve, options: ThinningOptions): ThinCurve {
  const { steps, values } = curve;
  const { mostPoints, from = Number.NEGATIVE_INFINITY, to = Number.POSITIVE_INFINITY, smoothing = 0 } = options;
  const [firstInside, endInside] = [countBelow(steps, from), countBelow(steps, to + 1)];
  if (endInside === 0 || firstInside === steps.length) return { steps: [], values: [], count: 0 };
  // One point beyond each end lets the line run to the edge of the chart.
  const [first, end] = [Math.max(firstInside - 1, 0), Math.min(endInside + 1, steps.length)];
  const span = Math.min(steps[end - 1]!, to) - Math.max(steps[first]!, from) + 1;
  // A power of two, so that the stretches of a growing curve stay where they are.
  const width = end - first <= mostPoints ? 1 : 2 ** Math.ceil(Math.log2((2 * span) / mostPoints));
  const kept = extremesOf(curve, first, end, width);

  let nonFinite = first;
  while (nonFinite < end && Number.isFinite(values[nonFinite])) nonFinite++;
  return {
    steps: kept.map((index) => steps[index]!),
    values: kept.map((index) => shortened(values[index]!)),
    smoothed: smoothing > 0 ? movingAverageAt(values, kept, smoothing).map(shortened) : undefined,
    count: endInside - firstInside,
    firstNonFiniteStep: nonFinite < end ? steps[nonFinite] : undefined,
  };
}

/** Six digits are more than the page shows, and a third of what JSON would write. */
const shortened = (value: number): number => roundToDigits(value, 6);

/** In order, the indexes of each stretch's extremes, and of the first and last finite points. */
function extremesOf({ steps, values }: Curve, first: number, end: number, width: number): number[] {
  const kept: number[] = [];
  const keep = (index: number): unknown => index > (kept.at(-1) ?? -1) && kept.push(index);
  let last = -1;
  for (let index = first; index < end; ) {
    const limit = (Math.floor(steps[index]! / width) + 1) * width;
    let [low, high] = [-1, -1];
    do {
      const value = values[index]!;
      if (!Number.isFinite(value)) continue;
      if (last < 0) keep(index);
      if (low < 0 || value < values[low]!) low = index;
      if (high < 0 || value > values[high]!) high = index;
      last = index;
    } while (++index < end && steps[index]! < limit);
    keep(Math.min(low, high));
    keep(Math.max(low, high));
  }
  keep(last);
  return kept;
}

/**
 * An exponential moving average, corrected so that it does not start at zero. It always runs from the start of the
 * curve, so a step reads the same at every zoom.
 */
function movingAverageAt(values: readonly number[], indexes: readonly number[], smoothing: number): number[] {
  const weight = smoothing ** Math.min(POINTS_AT_FULL_WEIGHT / values.length, 1);
  let [sum, total, next] = [0, 0, 0];
  return indexes.map((index) => {
    for (; next <= index; next++) {
      if (!Number.isFinite(values[next])) continue;
      sum = weight * sum + values[next]!;
      total = weight * total + 1;
    }
    return sum / total;
  });
}
