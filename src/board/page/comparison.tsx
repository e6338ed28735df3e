// A table of the ticked runs: the parameters in which they differ, and the best value of each metric.
import type { JSX } from 'preact';
import type { Cell, Comparison } from './api.js';
import { colorOf, type Run, useDashboard } from './dashboard.js';
import { formatCount, formatValue, NOTHING } from './format.js';
import { NoRunTicked, StatusPill } from './parts.js';
import { apiPath, useAnswer } from './requests.js';
import { selectionParameters } from './view.js';

type Column = Pick<Comparison['columns'][number], 'key' | 'title' | 'direction'> & { readonly group: string };

interface Row {
  readonly run: Run;
  readonly cells: readonly (Cell | null)[];
}

const OWN_COLUMNS: readonly Column[] = ['Run', 'Status', 'Step'].map((title) => ({
  key: title.toLowerCase(),
  title,
  group: '',
}));

const collator = new Intl.Collator('en', { numeric: true });

/** Rows without a value come last in either order. */
function sortRows(rows: readonly Row[], column: number, isDescending: boolean): Row[] {
  return rows.toSorted((one, other) => {
    const [a = null, b = null] = [one.cells[column]?.value, other.cells[column]?.value];
    if (a === null || b === null) return Number(a === null) - Number(b === null);
    const order = typeof a === 'number' && typeof b === 'number' ? a - b : collator.compare(`${a}`, `${b}`);
    return isDescending ? -order : order;
  });
}

export function ComparisonTab({ focused }: { focused: Run }): JSX.Element | null {
  const { view, change, runs, ticked, tickedRevision } = useDashboard();
  const answer = useAnswer<Comparison>(apiPath('comparison', {}, selectionParameters(view.selection)), tickedRevision);
  if (ticked.length === 0) return <NoRunTicked />;
  if (!answer) return null;
  const columns = [...OWN_COLUMNS, ...answer.columns];
  const rows = answer.rows.flatMap(({ run: name, cells }): Row[] => {
    const run = runs.get(name);
    return run
      ? [{ run, cells: [{ value: run.label }, { value: run.status }, { value: run.globalStep }, ...cells] }]
      : [];
  });
  const sorted = sortRows(
    rows,
    columns.findIndex(({ key }) => key === view.sort?.key),
    view.sort?.isDescending ?? false,
  );
  const bestValues = columns.map(({ direction }, index) =>
    direction && rows.length > 1 ? sortRows(rows, index, direction === 'increase')[0]!.cells[index]?.value : undefined,
  );
  return (
    <section class="card comparison">
      <div class="wide">
        <table>
          <thead>
            <tr>
              {columns.map((column) => (
                <ColumnHeading key={column.key} column={column} />
              ))}
            </tr>
          </thead>
          <tbody>
            {sorted.map(({ run, cells }) => (
              <tr key={run.name} class={run === focused ? 'focused' : undefined}>
                <td>
                  <button type="button" class="run" style={colorOf(run)} onClick={() => change({ run: run.name })}>
                    {run.label}
                  </button>
                </td>
                <td>
                  <StatusPill status={run.status} />
                </td>
                {columns.map(
                  ({ key, group }, index) =>
                    index > 1 && <ValueCell key={key} group={group} cell={cells[index]} best={bestValues[index]} />,
                )}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      {rows.length > 1 && !columns.some(({ group }) => group === 'parameter') && (
        <p class="hint">
          These runs logged no parameter that differs. A hook logs them with <code>writer.params</code>.
        </p>
      )}
    </section>
  );
}

/** The first click puts the best run on top. */
function ColumnHeading({ column: { key, title, group, direction } }: { column: Column }): JSX.Element {
  const { view, change } = useDashboard();
  const sort = view.sort?.key === key ? view.sort : undefined;
  const isDescending = sort ? !sort.isDescending : direction === 'increase';
  return (
    <th aria-sort={sort && (sort.isDescending ? 'descending' : 'ascending')}>
      <button type="button" onClick={() => change({ sort: { key, isDescending } })}>
        <small>{group}</small> <span>{title}</span>
      </button>
    </th>
  );
}

function ValueCell({
  group,
  cell,
  best,
}: {
  group: string;
  cell: Cell | null | undefined;
  best: unknown;
}): JSX.Element {
  if (!cell) return <td>{NOTHING}</td>;
  const { value, step } = cell;
  // A parameter is shown exactly, since two runs may differ only in a late digit.
  const text = typeof value === 'string' || group === 'parameter' ? `${value}` : formatValue(value);
  return (
    <td class={value !== null && value === best ? 'best' : undefined}>
      {text}
      {step !== undefined && <small>at {formatCount(step)}</small>}
    </td>
  );
}
