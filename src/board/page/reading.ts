// Reading a chart: which points belong to a step, and where the keys move the cursor and the zoom.
import type { ThinCurve } from './api.js';
import type { Zoom } from './view.js';

const POINTS_IN_LONG_MOVE = 10;
const NARROWEST_ZOOM = 4;

/** The index of the step that is nearest to `step`, or -1 if there is none. */
export function nearestIndex(steps: readonly number[], step: number): number {
  const after = steps.findIndex((each) => each >= step);
  if (after === -1) return steps.length - 1;
  return after > 0 && step - steps[after - 1]! < steps[after]! - step ? after - 1 : after;
}

/** The point of each line that is nearest to `step`. A line that had ended or not yet begun there has none. */
export function pointsAt<Line extends ThinCurve>(
  lines: readonly Line[],
  step: number,
): { line: Line; index: number }[] {
  return lines
    .filter(({ steps }) => steps[0]! <= step && step <= steps.at(-1)!)
    .map((line) => ({ line, index: nearestIndex(line.steps, step) }));
}

/** The step that a key moves the cursor to, among the ascending `steps`. It is undefined for any other key. */
export function stepAfterKey(
  { key, shiftKey }: Pick<KeyboardEvent, 'key' | 'shiftKey'>,
  steps: readonly number[],
  current: number,
): number | undefined {
  const distance = shiftKey ? POINTS_IN_LONG_MOVE : 1;
  const moves = { ArrowLeft: -distance, ArrowRight: distance, Home: -steps.length, End: steps.length };
  if (!Object.hasOwn(moves, key)) return undefined;
  const index = nearestIndex(steps, current) + moves[key as keyof typeof moves];
  return steps[Math.min(Math.max(index, 0), steps.length - 1)];
}

/** The range that is `factor` times as wide, with `center` in the middle. It is undefined if it holds all the steps. */
export function zoomAround(center: number, [from, to]: Zoom, factor: number, lastStep: number): Zoom | undefined {
  const span = Math.max(Math.round(factor * (to - from)), NARROWEST_ZOOM);
  if (span >= lastStep) return undefined;
  const start = Math.min(Math.max(Math.round(center - span / 2), 0), lastStep - span);
  return [start, start + span];
}
