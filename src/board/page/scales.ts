// The axes of a chart: where a value lies on one, and which round numbers label it. They suit any range, from a metric
// that hardly moves to a loss that has diverged.

const MOST_LOG_TICKS = 7;
/** The room left above and below the curves, as a share of their height. */
const MARGIN = 0.05;

export type ScaleKind = 'linear' | 'log' | 'fromZero';

interface Scale {
  /** From 0 at the low end of the axis to 1 at the high end. It is NaN for a value that a log scale cannot show. */
  shareOf(value: number): number;
  readonly ticks: readonly number[];
}

/** An axis that shows all values from `min` to `max`. */
export function valueScale(kind: ScaleKind, min: number, max: number): Scale {
  if (!(min <= max)) return valueScale(kind, 1, 10);
  if (kind === 'log') {
    const margin = max > min ? MARGIN * (Math.log10(max) - Math.log10(min)) : Math.log10(2);
    const [low, high] = [Math.log10(min) - margin, Math.log10(max) + margin];
    const shareOf = (value: number): number => (value > 0 ? (Math.log10(value) - low) / (high - low) : Number.NaN);
    return { shareOf, ticks: logTicks(low, high) };
  }
  const least = kind === 'fromZero' ? 0 : min;
  const margin = MARGIN * max - MARGIN * least || Math.abs(max) / 2 || 1;
  const [low, high] = [least >= 0 ? Math.max(least - margin, 0) : least - margin, max + margin];
  return { shareOf: (value) => (value - low) / (high - low), ticks: evenTicks(low, high, kind === 'fromZero' ? 4 : 6) };
}

const multiples = (unit: number, from: number, to: number): number[] => {
  const first = Math.ceil(from / unit);
  const length = Math.floor(to / unit) - first + 1;
  return Array.from({ length }, (_, index) => Number(((first + index) * unit).toPrecision(14)));
};

/** 1, 2 and 5 times each power of ten, from the one at or below `low` up to `high`. */
const roundNumbers = (low: number, high: number): number[] =>
  multiples(1, Math.floor(low), high).flatMap((power) => [1, 2, 5].map((digit) => Number(`${digit}e${power}`)));

/** Up to about `most` evenly spaced round numbers within the range, at least `leastUnit` apart. */
export function evenTicks(min: number, max: number, most: number, leastUnit = 0): number[] {
  const least = Math.max((max - min) / most, leastUnit);
  if (!(least > 0 && Number.isFinite(least))) return [];
  const unit = roundNumbers(Math.log10(least), Math.log10(least) + 1).find((each) => each >= least);
  return multiples(unit!, min, max);
}

/** Between two powers of ten: even ticks in a narrow range, then 1, 2 and 5 of each decade, then some decades. */
function logTicks(low: number, high: number): number[] {
  if (high - low < 1) return evenTicks(10 ** low, 10 ** high, MOST_LOG_TICKS);
  const fine = roundNumbers(low, high).filter((tick) => tick >= 10 ** low && tick <= 10 ** high);
  if (fine.length <= MOST_LOG_TICKS) return fine;
  return multiples(Math.ceil((high - low) / MOST_LOG_TICKS), low, high).map((power) => Number(`1e${power}`));
}
