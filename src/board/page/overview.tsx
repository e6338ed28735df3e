// What the page says about the focused run in words and figures.
import type { JSX } from 'preact';
import type { Diagnosis, Reading, RunDetails } from './api.js';
import { colorOf, type Run } from './dashboard.js';
import { formatBytes, formatCount, formatDuration, formatValue, NOTHING } from './format.js';
import { EventList, StatusPill } from './parts.js';

const COLOR_OF_PART = new Map([
  ['engine', 0],
  ['input', 2],
]);
const COLOR_OF_HOOKS = 1;

interface Props {
  readonly run: Run;
  /** Absent while it loads. */
  readonly details: RunDetails | undefined;
}

export function Heading({ run, details }: Props): JSX.Element {
  return (
    <>
      <div class="heading" style={colorOf(run)}>
        <h1>{run.label}</h1>
        <StatusPill status={run.status} />
        {!details?.diagnosis && <span class="reason">{details?.message}</span>}
      </div>
      {details?.problem && <p class="notice">{details.problem}</p>}
    </>
  );
}

export function DiagnosisCard({ diagnosis: { message, facts } }: { diagnosis: Diagnosis }): JSX.Element {
  return (
    <section class="card diagnosis">
      <h3>Why it diverged</h3>
      <dl>
        {facts.map(([label, text]) => (
          <div key={label}>
            <dt>{label}</dt>
            <dd>{text}</dd>
          </div>
        ))}
      </dl>
      <p>{message}</p>
    </section>
  );
}

const atStep = ({ step }: Reading): string => `at step ${formatCount(step)}`;

export function Tiles({ run, details }: Props): JSX.Element {
  const { resumedAt, loss, metrics = [], stepsPerSec, memoryBytes } = details ?? {};
  const headline = metrics.find((each) => each.metric === 'loss') ?? metrics.find((each) => each.best);
  const { best, evaluation = 'eval', metric = 'loss' } = headline ?? {};
  const tiles = [
    ['Step', formatCount(run.globalStep), resumedAt ? `resumed at ${formatCount(resumedAt)}` : 'since the start'],
    ['Training loss', loss && formatValue(loss.value), loss && atStep(loss)],
    [`Best ${evaluation} ${metric}`, best && formatValue(best.value), best ? atStep(best) : 'no evaluation yet'],
    [
      'Steps per second',
      stepsPerSec && formatValue(stepsPerSec),
      stepsPerSec && `${formatDuration(1000 / stepsPerSec)} a step`,
    ],
    ['Memory', memoryBytes && formatBytes(memoryBytes), 'resident'],
  ];
  return (
    <div class="cards tiles">
      {tiles.map(([label, value, detail]) => (
        <div key={label} class="card">
          <h2>{label}</h2>
          <strong>{value || NOTHING}</strong>
          <small>{detail}</small>
        </div>
      ))}
    </div>
  );
}

/** The cards below the charts. One that would be empty is left out. */
export function DetailCards({ details }: { details: RunDetails }): JSX.Element {
  const { events, timeSpent, metrics, files, params, loggedOnce } = details;
  const hasSeveral = new Set(metrics.map(({ evaluation }) => evaluation)).size > 1;
  const evaluations = metrics.map(({ evaluation, metric, latest, best }) => [
    hasSeveral ? `${evaluation}/${metric}` : metric,
    formatValue(latest.value),
    best ? formatValue(best.value) : NOTHING,
    best ? formatCount(best.step) : NOTHING,
  ]);
  const saved = files.map(({ path, step }) => [path, formatCount(step)]);
  const singles = loggedOnce.map(([tag, value]) => [tag, formatValue(value)]);
  return (
    <div class="grid narrow">
      {events.length > 0 && (
        <RowsCard title="Commands and events">
          <EventList events={events} />
        </RowsCard>
      )}
      <Table title="Evaluations" columns={['Metric', 'Latest', 'Best', 'At step']} rows={evaluations} />
      {timeSpent.length > 0 && <TimeSpent timeSpent={timeSpent} />}
      <Table title="Checkpoints and exports" columns={['Path', 'Step']} rows={saved} />
      <Table title="Parameters" columns={['Name', 'Value']} rows={params} />
      <Table title="Logged once" columns={['Tag', 'Value']} rows={singles} />
    </div>
  );
}

function RowsCard({ title, children }: { title: string; children: JSX.Element | JSX.Element[] }): JSX.Element {
  return (
    <section class="card">
      <h3>{title}</h3>
      <div class="rows">{children}</div>
    </section>
  );
}

function TimeSpent({ timeSpent }: Pick<RunDetails, 'timeSpent'>): JSX.Element {
  const total = timeSpent.reduce((sum, { ms }) => sum + ms, 0) || 1;
  return (
    <RowsCard title="Where a step's time goes">
      {timeSpent.map(({ part, ms }) => {
        const percent = `${Math.round((100 * ms) / total)}%`;
        const color = colorOf({ color: COLOR_OF_PART.get(part) ?? COLOR_OF_HOOKS });
        return (
          <div key={part} class="share" style={{ ...color, '--filled': percent }}>
            <span>{part.replace(/^hook:/, '')}</span>
            <i />
            <small>{formatDuration(ms)}</small>
            <b>{percent}</b>
          </div>
        );
      })}
    </RowsCard>
  );
}

interface TableProps {
  readonly title: string;
  readonly columns: readonly string[];
  readonly rows: readonly (readonly string[])[];
}

function Table({ title, columns, rows }: TableProps): JSX.Element | null {
  if (rows.length === 0) return null;
  return (
    <RowsCard title={title}>
      <table>
        <tr>
          {columns.map((column) => (
            <th key={column}>{column}</th>
          ))}
        </tr>
        {rows.map((cells) => (
          <tr key={cells[0]}>
            {columns.map((column, index) => (
              <td key={column}>{cells[index]}</td>
            ))}
          </tr>
        ))}
      </table>
    </RowsCard>
  );
}
