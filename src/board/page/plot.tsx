// The part of a chart that answers the pointer and the keys: the cursor, the markers of events, and zooming.
import type { JSX, RefObject } from 'preact';
import { useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import type { Marker } from './api.js';
import { colorOf, useDashboard } from './dashboard.js';
import { Drawing, layOut, PADDING, type Size } from './drawing.js';
import type { NamedLine } from './lines.js';
import { nearestIndex, pointsAt, stepAfterKey, zoomAround } from './reading.js';
import type { ScaleKind } from './scales.js';
import { Tooltip } from './tooltip.js';
import type { Zoom } from './view.js';

/** In pixels: a shorter drag is a click, and a marker this near to the cursor is read with it. */
const SHORTEST_DRAG = 5;
const MARKER_REACH = 5;
const ZOOM_FACTORS = new Map(Object.entries({ '+': 0.5, '=': 0.5, '-': 2, '0': Number.POSITIVE_INFINITY }));

interface Props {
  readonly title: string;
  readonly lines: readonly NamedLine[];
  readonly scale: ScaleKind;
  readonly markers: readonly Marker[];
  readonly pointedStep: number | undefined;
  onPoint(step: number | undefined): void;
}

/** A cursor that is moved with the keys has no `y`. */
interface Cursor {
  readonly step: number;
  readonly y?: number;
}

function useSize(element: RefObject<Element | null>): Size {
  const [size, setSize] = useState<Size>({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => setSize(entry!.contentRect));
    observer.observe(element.current!);
    return () => observer.disconnect();
  }, []);
  return size;
}

export function Plot({ title, lines, scale, markers: allMarkers, pointedStep, onPoint }: Props): JSX.Element {
  const { view, change, runs, ticked } = useDashboard();
  const area = useRef<HTMLDivElement>(null);
  const size = useSize(area);
  const [cursor, setCursor] = useState<Cursor>();
  const [drag, setDrag] = useState<{ readonly start: number; readonly end: number }>();

  const markers = allMarkers.filter(({ run }) => lines.some((line) => line.run === run));
  const markedSteps = markers.map(({ step }) => step);
  const lastStep = Math.max(1, ...ticked.map(({ globalStep }) => globalStep), ...markedSteps);
  const range: Zoom = view.zoom ?? [0, Math.max(lastStep, ...lines.map(({ steps }) => steps.at(-1) ?? 0))];
  const isInRange = (step: number): boolean => step >= range[0] && step <= range[1];
  const layout = useMemo(() => layOut(lines, scale, range, size), [lines, scale, size, ...range]);
  const drawing = useMemo(() => <Drawing lines={lines} layout={layout} />, [layout]);
  /** Where the cursor can rest. It includes the nearest points outside a zoom, from which the keys move the zoom on. */
  const stops = useMemo(
    () => [...new Set([...lines.flatMap(({ steps }) => steps), ...markedSteps])].sort((a, b) => a - b),
    [lines, allMarkers],
  );

  const point = (next: Cursor | undefined): void => {
    setCursor(next);
    onPoint(next?.step);
  };
  const positionOf = ({ clientX, clientY }: PointerEvent): { x: number; y: number } => {
    const { left, top } = area.current!.getBoundingClientRect();
    return { x: clientX - left, y: clientY - top };
  };
  const onPointerMove = (event: PointerEvent): void => {
    const { x, y } = positionOf(event);
    if (drag) setDrag({ ...drag, end: x });
    const visible = stops.filter(isInRange);
    const step = visible[nearestIndex(visible, layout.stepAt(x))];
    point(step === undefined ? undefined : { step, y });
  };
  const onPointerDown = (event: PointerEvent): void => {
    if (event.button !== 0) return;
    onPointerMove(event);
    area.current!.setPointerCapture(event.pointerId);
    setDrag({ start: positionOf(event).x, end: positionOf(event).x });
  };
  const onPointerUp = (event: PointerEvent): void => {
    setDrag(undefined);
    const ends = [drag?.start ?? Number.NaN, positionOf(event).x].sort((a, b) => a - b) as [number, number];
    const [from, to] = [Math.floor(layout.stepAt(ends[0])), Math.ceil(layout.stepAt(ends[1]))];
    if (ends[1] - ends[0] >= SHORTEST_DRAG && from < to) change({ zoom: [from, to] });
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    const current = cursor?.step ?? stops.findLast(isInRange);
    if (current === undefined || event.ctrlKey || event.metaKey || event.altKey) return;
    const factor = ZOOM_FACTORS.get(event.key);
    const step = factor ? current : stepAfterKey(event, stops, current);
    if (event.key === 'Escape') point(undefined);
    if (step === undefined) return;
    event.preventDefault();
    point({ step });
    if (factor || !isInRange(step)) change({ zoom: zoomAround(step, range, factor ?? 1, lastStep) });
  };

  const { xOf, yOf, width, height } = layout;
  const bottom = height - PADDING.bottom;
  const shown = cursor && isInRange(cursor.step) ? cursor : undefined;
  const points = shown ? pointsAt(lines, shown.step) : [];
  return (
    <div
      ref={area}
      class="plot"
      role="application"
      aria-label={`Chart of ${title}. The arrow keys read it, plus and minus zoom, and zero shows all steps.`}
      // biome-ignore lint/a11y/noNoninteractiveTabindex: it takes keys, as its role says
      tabIndex={0}
      {...{ onPointerMove, onPointerDown, onPointerUp, onKeyDown }}
      onPointerCancel={() => setDrag(undefined)}
      // Lifting a finger fires this event too, and its reading should stay.
      onPointerLeave={({ pointerType }) => pointerType !== 'touch' && point(undefined)}
      onBlur={() => point(undefined)}
      onDblClick={() => change({ zoom: undefined })}
    >
      {width > PADDING.left + PADDING.right && lines.length > 0 && (
        <svg width={width} height={height} aria-hidden="true">
          {drawing}
          {markers
            .filter(({ step }) => isInRange(step))
            .map(({ run, step, level, message }) => (
              <g
                key={[run, step, message].join()}
                class={`marker ${level}`}
                style={colorOf(runs.get(run) ?? { color: 0 })}
              >
                <line x1={xOf(step)} x2={xOf(step)} y1={7} y2={bottom} />
                <path d={`M${xOf(step) - 4} 1h8l-4 7z`} />
              </g>
            ))}
          {drag && (
            <rect
              class="drag"
              x={Math.min(drag.start, drag.end)}
              width={Math.abs(drag.end - drag.start)}
              height={bottom}
            />
          )}
          {pointedStep !== undefined && isInRange(pointedStep) && (
            <line class="cursor" x1={xOf(pointedStep)} x2={xOf(pointedStep)} y1={PADDING.top} y2={bottom} />
          )}
          {points.map(({ line, index }) => {
            const [step, y] = [line.steps[index]!, yOf((line.smoothed ?? line.values)[index]!)];
            return (
              isInRange(step) && y >= 0 && <circle key={line.id} style={line.style} cx={xOf(step)} cy={y} r="3.5" />
            );
          })}
        </svg>
      )}
      <div aria-live="polite">
        {shown && !drag && (
          <Tooltip
            step={shown.step}
            points={points}
            markers={markers.filter(({ step }) => Math.abs(xOf(step) - xOf(shown.step)) <= MARKER_REACH)}
            distanceTo={(value) => Math.abs(yOf(value) - (shown.y ?? 0))}
            anchor={{ area: area.current!, x: xOf(shown.step) }}
          />
        )}
      </div>
    </div>
  );
}
