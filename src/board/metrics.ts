// The latest and the best value of each metric, for one run and as a table that compares several.
import { isBetter, ownDirectionOf } from '../hooks/stopping/metric-watch.js';
import type { Direction } from '../metrics/metric.js';
import { ownValue } from '../runtime/records.js';
import type { RunHistory } from '../sinks/run-log/run-history.js';
import type { Curve } from '../sinks/run-log/series.js';
import { evaluationLabel } from '../sinks/sink.js';
import type { Cell, Comparison, MetricSummary, Reading } from './page/api.js';
import type { WatchedRun } from './watched-runs.js';

export const latestOf = ({ steps, values }: Curve): Reading => ({ step: steps.at(-1)!, value: values.at(-1)! });

export function summarizeMetrics({ evaluations, evaluationScalars }: RunHistory): MetricSummary[] {
  const latestByName = new Map(evaluations.map((evaluation) => [evaluation.name, evaluation]));
  return [...latestByName.values()].flatMap(({ name, metrics, directions }) => {
    const onDemandSteps = new Set(
      evaluations.flatMap((each) => (each.isOnDemand && each.name === name ? each.globalStep : [])),
    );
    return Object.keys(metrics).map((metric) => {
      const curve = evaluationScalars.get(name)!.get(metric)!;
      const direction = ownDirectionOf(metric, directions);
      const best = direction && bestOf(curve, direction, onDemandSteps);
      return { evaluation: evaluationLabel(name), metric, latest: latestOf(curve), direction, best };
    });
  });
}

/** On a tie, the first value is the best. NaN and the result of an `evaluate` command are never the best. */
function bestOf(
  { steps, values }: Curve,
  direction: Direction,
  onDemandSteps: ReadonlySet<number>,
): Reading | undefined {
  let best: { step: number; value: number } | undefined;
  for (const [index, value] of values.entries()) {
    if (!Number.isFinite(value) || onDemandSteps.has(steps[index]!)) continue;
    if (!best || isBetter(direction, value, best.value)) best = { step: steps[index]!, value };
  }
  return best;
}

type Column = Comparison['columns'][number];

export function compareRuns(runs: readonly WatchedRun[]): Comparison {
  const columns = new Map<string, Column>();
  const cellsByRun = runs.map(() => new Map<string, Cell>());
  const add = (index: number, column: Omit<Column, 'key'>, cell: Cell): void => {
    const key = `${column.group}:${column.title}`;
    columns.set(key, { key, ...column });
    cellsByRun[index]!.set(key, cell);
  };
  for (const title of new Set(runs.flatMap(({ history }) => Object.keys(history.params)))) {
    const values = runs.map(({ history }) => ownValue(history.params, title));
    if (new Set(values).size === 1) continue;
    for (const [index, value] of values.entries()) {
      if (value === undefined) continue;
      add(index, { group: 'parameter', title }, { value: typeof value === 'number' ? value : String(value) });
    }
  }
  for (const [index, { history }] of runs.entries()) {
    for (const { evaluation, metric, direction, best, latest } of summarizeMetrics(history)) {
      add(index, { group: direction ? 'best' : 'latest', title: `${evaluation} ${metric}`, direction }, best ?? latest);
    }
    const loss = history.scalars.get('loss');
    if (loss) add(index, { group: 'latest', title: 'training loss', direction: 'decrease' }, latestOf(loss));
  }
  const ordered = (['parameter', 'best', 'latest'] as const).flatMap((group) =>
    [...columns.values()].filter((column) => column.group === group),
  );
  const cellsOf = (index: number): (Cell | null)[] => ordered.map(({ key }) => cellsByRun[index]!.get(key) ?? null);
  return { columns: ordered, rows: runs.map(({ folder }, index) => ({ run: folder, cells: cellsOf(index) })) };
}
