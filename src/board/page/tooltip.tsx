// The box that gives the values under a chart's cursor. It always lies within the window.
import type { JSX } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import type { Marker } from './api.js';
import { useDashboard } from './dashboard.js';
import { formatCount, formatValue } from './format.js';
import { LineKey, type NamedLine } from './lines.js';

const MOST_ROWS = 10;
const MOST_MARKERS = 4;
/** In pixels, from the cursor and from the edges of the window. */
const GAP = 14;
const EDGE = 8;

interface Point {
  readonly line: NamedLine;
  readonly index: number;
}

interface Props {
  readonly step: number;
  readonly points: readonly Point[];
  readonly markers: readonly Marker[];
  /** How far a value is from the pointer. Of many lines, the nearest are listed. */
  distanceTo(value: number): number;
  readonly anchor: { readonly area: Element; readonly x: number };
}

const drawnValue = ({ line, index }: Point): number => (line.smoothed ?? line.values)[index]!;

export function Tooltip({ step, points, markers, distanceTo, anchor }: Props): JSX.Element {
  const { runs, ticked } = useDashboard();
  const box = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const { offsetWidth, offsetHeight, style } = box.current!;
    const { clientWidth, clientHeight } = document.documentElement;
    const area = anchor.area.getBoundingClientRect();
    const left = area.left + (anchor.x > area.width / 2 ? anchor.x - offsetWidth - GAP : anchor.x + GAP);
    const within = (wanted: number, room: number): number => Math.max(Math.min(wanted, room - EDGE), EDGE);
    style.left = `${within(left, clientWidth - offsetWidth) - area.left}px`;
    style.top = `${within(area.top + GAP, clientHeight - offsetHeight) - area.top}px`;
  });
  const rows = points
    .toSorted((a, b) => distanceTo(drawnValue(a)) - distanceTo(drawnValue(b)))
    .slice(0, MOST_ROWS)
    .sort((a, b) => drawnValue(b) - drawnValue(a));
  const hasSmoothed = rows.some(({ line }) => line.smoothed);
  const hasOtherSteps = rows.some(({ line, index }) => line.steps[index] !== step);
  return (
    <div ref={box} class="tooltip">
      <table>
        <tr>
          <th>Step {formatCount(step)}</th>
          {hasSmoothed && <th>Smoothed</th>}
          {rows.length > 0 && <th>Value</th>}
          {hasOtherSteps && <th>At step</th>}
        </tr>
        {rows.map(({ line, index }) => (
          <tr key={line.id}>
            <td>
              <LineKey line={line} />
            </td>
            {hasSmoothed && <td>{line.smoothed && formatValue(line.smoothed[index]!)}</td>}
            <td>{formatValue(line.values[index]!)}</td>
            {hasOtherSteps && <td class="hint">{formatCount(line.steps[index]!)}</td>}
          </tr>
        ))}
      </table>
      {points.length > rows.length && <p class="hint">and {formatCount(points.length - rows.length)} more</p>}
      {markers.slice(-MOST_MARKERS).map(({ run, step: marked, level, message }) => (
        <p key={[run, marked, message].join()} class={`happening ${level}`}>
          <small>
            {ticked.length > 1 && `${runs.get(run)?.label}, `}step {formatCount(marked)}:
          </small>{' '}
          {message}
        </p>
      ))}
    </div>
  );
}
