// Draws the axes and lines of a chart as SVG, which the style sheet colours. It knows nothing of the cursor.
import type { JSX } from 'preact';
import { formatCount, formatTick } from './format.js';
import { type NamedLine, pathThrough } from './lines.js';
import { evenTicks, type ScaleKind, valueScale } from './scales.js';
import type { Zoom } from './view.js';

export const PADDING = { top: 12, right: 14, bottom: 22, left: 50 } as const;
const PIXELS_FOR_STEP_LABEL = 70;
/** Beyond this many, the dots of an evaluation would merge into a thick line. */
const MOST_DOTS = 40;
/** Beyond this many lines, the raw values behind the smoothed ones would only clutter the chart. */
const MOST_LINES_WITH_RAW = 24;
const MOST_FLATTENING = 10;
/** In heights of the chart. A browser does not draw a line towards a point that is much further out. */
const FARTHEST = 100;

export interface Size {
  readonly width: number;
  readonly height: number;
}

/** Where steps and values lie in a chart, in pixels. */
export interface Layout extends Size {
  readonly range: Zoom;
  readonly valueTicks: readonly number[];
  xOf(step: number): number;
  yOf(value: number): number;
  stepAt(x: number): number;
}

function extentOf(lines: readonly NamedLine[], kind: ScaleKind): [min: number, max: number] {
  let [min, max] = [Number.POSITIVE_INFINITY, Number.NEGATIVE_INFINITY];
  for (const { values, smoothed = [] } of lines) {
    for (const value of [...values, ...smoothed]) {
      if (kind === 'log' && value <= 0) continue;
      [min, max] = [Math.min(min, value), Math.max(max, value)];
    }
  }
  return [min, max];
}

/** On a linear scale a diverged run would flatten all the others, so it is left to run off the chart. */
function shownExtent(lines: readonly NamedLine[], kind: ScaleKind): [min: number, max: number] {
  const whole = extentOf(lines, kind);
  const [min, max] = extentOf(
    lines.filter(({ hasFault }) => !hasFault),
    kind,
  );
  return kind !== 'log' && min < max && whole[1] - whole[0] > MOST_FLATTENING * (max - min) ? [min, max] : whole;
}

export function layOut(lines: readonly NamedLine[], kind: ScaleKind, range: Zoom, { width, height }: Size): Layout {
  const [from, to] = range;
  const { shareOf, ticks } = valueScale(kind, ...shownExtent(lines, kind));
  const [innerWidth, innerHeight] = [width - PADDING.left - PADDING.right, height - PADDING.top - PADDING.bottom];
  return {
    width,
    height,
    range,
    valueTicks: ticks,
    xOf: (step) => PADDING.left + (innerWidth * (step - from)) / (to - from),
    yOf: (value) => PADDING.top + innerHeight * (1 - Math.min(Math.max(shareOf(value), -FARTHEST), FARTHEST)),
    stepAt: (x) => from + (to - from) * Math.min(Math.max((x - PADDING.left) / innerWidth, 0), 1),
  };
}

export function Drawing({ lines, layout }: { lines: readonly NamedLine[]; layout: Layout }): JSX.Element {
  const { width, height, range, valueTicks, xOf, yOf } = layout;
  const [from, to] = range;
  const innerWidth = width - PADDING.left - PADDING.right;
  const stepTicks = evenTicks(from, to, innerWidth / PIXELS_FOR_STEP_LABEL, 1);
  // In a narrow zoom, 10.25k and 10.3k are harder to read than the whole numbers.
  const formatStep = to - from < to / 10 ? formatCount : formatTick;
  const showsRaw = lines.length <= MOST_LINES_WITH_RAW;
  const pathOf = (steps: readonly number[], values: readonly number[]): string =>
    pathThrough(steps.map(xOf), values.map(yOf));
  // The inner picture cuts the lines off at the edges of a zoom. It has a little room for the dots there.
  const clip = { x: PADDING.left - 3, y: 0, width: innerWidth + 6, height };
  return (
    <>
      <g class="value-axis">
        {valueTicks.map((tick) => (
          <g key={tick}>
            <line x1={PADDING.left} x2={width - PADDING.right} y1={yOf(tick)} y2={yOf(tick)} />
            <text x={PADDING.left - 8} y={yOf(tick)}>
              {formatTick(tick)}
            </text>
          </g>
        ))}
      </g>
      <g class="step-axis">
        {stepTicks.map((tick) => (
          <text key={tick} x={xOf(tick)} y={height - 4}>
            {formatStep(tick)}
          </text>
        ))}
      </g>
      <svg {...clip} viewBox={Object.values(clip).join(' ')} aria-hidden="true">
        {lines.map(
          ({ id, style, steps, values, smoothed }) =>
            smoothed && showsRaw && <path key={id} class="raw" style={style} d={pathOf(steps, values)} />,
        )}
        {lines.map(({ id, style, pattern, evaluation, steps, values, smoothed }) => (
          <g key={id} style={style}>
            <path class={`line ${pattern}`} d={pathOf(steps, smoothed ?? values)} />
            {steps.length <= (evaluation && showsRaw ? MOST_DOTS : 1) && (
              <path class="dots" d={steps.map((step, index) => pathOf([step], [values[index]!])).join('')} />
            )}
          </g>
        ))}
      </svg>
    </>
  );
}
