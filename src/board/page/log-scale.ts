// A logarithmic axis that suits any range. uPlot's own rounds out to whole decades, and labels each of them however
// many there are: it flattens a metric that hardly moves, and is unreadable once a loss has diverged.

const MOST_TICKS = 7;
/** The room left above and below the curves, as a share of their height. */
const MARGIN = 0.05;

export function logRange(min: number, max: number): [number, number] {
  if (!(min > 0)) return [1, 10];
  const factor = max > min ? (max / min) ** MARGIN : 2;
  return [min / factor, max * factor];
}

const multiples = (unit: number, from: number, to: number): number[] => {
  const first = Math.ceil(from / unit);
  return Array.from({ length: Math.floor(to / unit) - first + 1 }, (_, index) => (first + index) * unit);
};

/** Round numbers within the range: evenly spaced in a narrow one, then 1, 2 and 5 of each decade, then some decades. */
export function logTicks(min: number, max: number): number[] {
  const [low, high] = [Math.log10(min), Math.log10(max)];
  const roundNumbers = (from: number, to: number): number[] =>
    multiples(1, Math.floor(from), to).flatMap((power) => [1, 2, 5].map((digit) => digit * 10 ** power));
  if (high - low < 1) {
    const least = (max - min) / MOST_TICKS;
    const unit = roundNumbers(Math.log10(least), Math.log10(least) + 1).find((each) => each >= least);
    return multiples(unit!, min, max);
  }
  const fine = roundNumbers(low, high).filter((tick) => tick >= min && tick <= max);
  if (fine.length <= MOST_TICKS) return fine;
  return multiples(Math.ceil((high - low) / MOST_TICKS), low, high).map((power) => 10 ** power);
}
