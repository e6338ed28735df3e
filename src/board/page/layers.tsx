// The view of one run's layers: what HealthHook warned of, and each statistic's latest value beside its trend.
import type { JSX } from 'preact';
import type { EventSummary, Health, HealthRow, ThinCurve } from './api.js';
import { colorOf, type Run, useDashboard } from './dashboard.js';
import { counted, formatValue, inWords, NOTHING } from './format.js';
import { pathThrough } from './lines.js';
import { Empty, EventList, NoMatch, Omitted } from './parts.js';
import { apiPath, useAnswer } from './requests.js';
import { valueScale } from './scales.js';

const TREND = { width: 84, height: 22 } as const;

export function LayersTab({ run }: { run: Run }): JSX.Element | null {
  const { view } = useDashboard();
  const health = useAnswer<Health>(apiPath('layers', { run: run.name, filter: view.filter }), run.revision);
  if (!health) return null;
  const { findings, layers, variables, omitted } = health;
  const hasRows = layers.length + variables.length > 0;
  return (
    <>
      {findings.length > 0 && (
        <section class="card">
          <h3>{counted(findings.length, 'warning')}</h3>
          <div class="rows">
            <EventList events={findings} />
          </div>
        </section>
      )}
      {findings.length === 0 && hasRows && <p class="all-well">HealthHook has warned of nothing in this run.</p>}
      {!hasRows && view.filter && <NoMatch noun="layer" />}
      {!hasRows && !view.filter && (
        <Empty title="This run logs no statistics of its layers">
          Add <code>new HealthHook()</code> to its hooks or callbacks to see each layer's output and gradients here.
        </Empty>
      )}
      <div class="cards health">
        <HealthTable title="Layer outputs" subject="Layer" rows={layers} {...{ run, findings }} />
        <HealthTable title="Gradients and updates" subject="Variable" rows={variables} {...{ run, findings }} />
      </div>
      <Omitted count={omitted} />
    </>
  );
}

interface TableProps {
  readonly title: string;
  readonly subject: string;
  readonly rows: readonly HealthRow[];
  readonly findings: readonly EventSummary[];
  readonly run: Run;
}

function HealthTable({ title, subject, rows, findings, run }: TableProps): JSX.Element | null {
  const { change } = useDashboard();
  if (rows.length === 0) return null;
  const columns = [...new Set(rows.flatMap(({ statistics }) => statistics.map(({ name }) => name)))];
  const cellOf = ({ name, statistics }: HealthRow, column: string): JSX.Element | string => {
    const statistic = statistics.find((each) => each.name === column);
    if (!statistic) return NOTHING;
    const { value } = statistic.latest;
    const isShare = column.endsWith('_share');
    const showCurve = (): void => change({ tab: 'curves', filter: `health/${name}/${column}` });
    return (
      <button type="button" class="trend" title="Show its curve" onClick={showCurve}>
        {isShare && value !== null ? `${Math.round(100 * value)}%` : formatValue(value)}
        <Trend curve={statistic.trend} isShare={isShare} />
      </button>
    );
  };
  return (
    <section class="card" style={colorOf(run)}>
      <h3>{title}</h3>
      <div class="wide">
        <table>
          <tr>
            <th>{subject}</th>
            {columns.map((column) => (
              <th key={column}>{inWords(column)}</th>
            ))}
          </tr>
          {rows.map((row) => {
            const kinds = findings.filter(({ name }) => name === row.name).map(({ kind }) => inWords(kind));
            return (
              <tr key={row.name} class={kinds.length > 0 ? 'flagged' : undefined}>
                <td>
                  {row.name} {kinds.length > 0 && <b class="badge">{[...new Set(kinds)].join(', ')}</b>}
                </td>
                {columns.map((column) => (
                  <td key={column}>{cellOf(row, column)}</td>
                ))}
              </tr>
            );
          })}
        </table>
      </div>
    </section>
  );
}

/** A share is drawn from 0 to 1, so that a few dead units look like few. Norms span decades, so they get a log scale. */
function Trend({ curve: { steps, values }, isShare }: { curve: ThinCurve; isShare: boolean }): JSX.Element {
  const [min, max] = isShare ? [0, 1] : [Math.min(...values), Math.max(...values)];
  const { shareOf } = valueScale(min > 0 ? 'log' : 'linear', min, max);
  const xs = steps.map((step) => (TREND.width * (step - steps[0]!)) / (steps.at(-1)! - steps[0]! || 1));
  const ys = values.map((value) => TREND.height * (1 - shareOf(value)));
  return (
    <svg {...TREND} viewBox={`0 0 ${TREND.width} ${TREND.height}`} aria-hidden="true">
      <path class="line" d={pathThrough(xs, ys)} />
    </svg>
  );
}
