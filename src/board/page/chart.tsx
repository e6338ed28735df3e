// One chart as a card: it asks for its lines while it is near the window, and names each of them in a legend.
import type { JSX } from 'preact';
import { useMemo, useRef } from 'preact/hooks';
import type { ChartData, Marker, Vital } from './api.js';
import { type Run, useDashboard } from './dashboard.js';
import { counted, formatCount, formatValue } from './format.js';
import { LineKey, type NamedLine, nameLines } from './lines.js';
import { useIsNearWindow } from './parts.js';
import { Plot } from './plot.js';
import { apiPath, useAnswer } from './requests.js';
import { selectionParameters } from './view.js';

const MOST_KEYS = 12;
const MOST_FAULTS = 2;

interface Props {
  readonly title: string;
  readonly subject: { readonly tag: string } | { readonly vital: Vital };
  readonly markers: readonly Marker[];
  /** The step under the cursor of any chart. */
  readonly pointedStep: number | undefined;
  onPoint(step: number | undefined): void;
}

export function ChartCard({ title, subject, ...shared }: Props): JSX.Element {
  const { view, runs, ticked, tickedRevision } = useDashboard();
  const card = useRef<HTMLElement>(null);
  const isVital = 'vital' in subject;
  const parameters = { ...subject, from: view.zoom?.[0], to: view.zoom?.[1], smoothing: isVital ? 0 : view.smoothing };
  const path = apiPath('chart', parameters, selectionParameters(view.selection));
  const data = useAnswer<ChartData>(useIsNearWindow(card) ? path : undefined, tickedRevision);
  const lines = useMemo(() => (data ? nameLines(data, ticked) : []), [data, tickedRevision]);
  const scale = isVital ? 'fromZero' : view.isLogScale ? 'log' : 'linear';
  const pointCount = lines.reduce((sum, { count }) => sum + count, 0);
  return (
    <section ref={card} class="card chart">
      <header>
        <h3>{title}</h3>
        <small>{data && counted(pointCount, 'point')}</small>
      </header>
      {data && <Faults data={data} runs={runs} />}
      <Plot title={title} lines={lines} scale={scale} {...shared} />
      {!isVital && <Legend lines={lines} />}
    </section>
  );
}

function Faults({ data, runs }: { data: ChartData; runs: ReadonlyMap<string, Run> }): JSX.Element | null {
  const notes = data.faults.slice(0, MOST_FAULTS).map(({ run, text }) => `${runs.get(run)?.label ?? run} ${text}.`);
  if (data.faults.length > MOST_FAULTS)
    notes.push(`${counted(data.faults.length - MOST_FAULTS, 'more run')} went wrong.`);
  if (data.omitted > 0) notes.push(`There is no room for ${counted(data.omitted, 'more line')}. Tick fewer runs.`);
  return notes.length > 0 ? <p class="fault">{notes.join(' ')}</p> : null;
}

function Legend({ lines }: { lines: readonly NamedLine[] }): JSX.Element {
  return (
    <div class="legend">
      {lines.slice(0, MOST_KEYS).map((line) => (
        <span key={line.id} class="entry">
          <LineKey line={line} />
          <b title="The last value, as it was logged">{line.count > 0 && formatValue(line.values.at(-1) ?? null)}</b>
        </span>
      ))}
      {lines.length > MOST_KEYS && <small>and {formatCount(lines.length - MOST_KEYS)} more</small>}
    </div>
  );
}
