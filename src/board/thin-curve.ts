import { type Curve, countBelow } from '../sinks/run-log/series.js';
import type { ThinCurve } from './page/api.js';

/** About one for each pixel of a chart. */
const MOST_STRETCHES = 800;

export interface StepRange {
  readonly from: number;
  readonly to: number;
}

/** Reduces the part of a curve within `range` to a size that a page can draw. A spike of one point stays visible. */
export function thinCurve({ steps, values }: Curve, { from, to }: StepRange): ThinCurve {
  // One point beyond each end lets the line run to the edge of the chart.
  const first = Math.max(countBelow(steps, from) - 1, 0);
  const end = Math.min(countBelow(steps, to) + 1, steps.length);
  // A power of two, so that the stretches of a growing curve stay where they are.
  const span = Math.min(steps[end - 1] ?? 0, to) - Math.max(steps[first] ?? 0, from);
  const width = end - first <= MOST_STRETCHES ? 1 : 2 ** Math.ceil(Math.log2((span + 1) / MOST_STRETCHES));

  const thin = { steps: [] as number[], means: [] as number[], lows: [] as number[], highs: [] as number[] };
  let firstNonFiniteStep: number | undefined;
  for (let index = first; index < end; ) {
    const limit = (Math.floor(steps[index]! / width) + 1) * width;
    let [count, sum, low, high, lastStep] = [0, 0, Number.POSITIVE_INFINITY, Number.NEGATIVE_INFINITY, 0];
    do {
      const value = values[index]!;
      if (Number.isFinite(value)) {
        count++;
        sum += value;
        if (value < low) low = value;
        if (value > high) high = value;
        lastStep = steps[index]!;
      } else firstNonFiniteStep ??= steps[index];
    } while (++index < end && steps[index]! < limit);
    if (count === 0) continue;
    thin.steps.push(lastStep);
    thin.means.push(sum / count);
    thin.lows.push(low);
    thin.highs.push(high);
  }
  return { ...thin, count: end - first, firstNonFiniteStep };
}
