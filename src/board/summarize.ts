// What the dashboard says about a run, other than its curves.

import { existsSync } from 'node:fs';
import { hostname } from 'node:os';
import { isAbsolute, join, normalize } from 'node:path';
import { isBetter, ownDirectionOf } from '../hooks/stopping/metric-watch.js';
import type { Direction } from '../metrics/metric.js';
import { processExists } from '../runtime/host.node.js';
import type { RunHistory } from '../sinks/run-log/run-history.js';
import type { Curve } from '../sinks/run-log/series.js';
import { evaluationLabel } from '../sinks/sink.js';
import type { MetricSummary, Reading, RunStatus, RunSummary } from './page/api.js';
import type { WatchedRun } from './watched-runs.js';

/** A run on another machine reports every 15 s or so, but not while it evaluates. */
const LONGEST_SILENCE_SECS = 300;
/** Of each kind. Older exports have nearly always been pruned, and each costs a look at the disk. */
const MOST_FILES_LISTED = 50;
/** How many of the latest vitals the rate is the median of, and the times are the mean of. */
const REPORTS_FOR_RATE = 5;
const REPORTS_FOR_TIMES = 120;

export function summarize(run: WatchedRun): RunSummary {
  const { folder, history, revision, problem } = run;
  const { globalStep, scalars, vitals, outcome } = history;
  const status = statusOf(history);
  const loss = scalars.get('loss');
  return {
    name: folder,
    revision,
    status,
    message: outcome?.message ?? (status === 'interrupted' ? 'the process ended without closing its log' : ''),
    problem,
    globalStep,
    resumedAt: history.starts.map(({ step }) => step).filter((step) => step > 0 && step <= globalStep),
    loss: loss && latestOf(loss),
    stepsPerSec: median(vitals.slice(-REPORTS_FOR_RATE).map(({ stepsPerSec }) => stepsPerSec)),
    memoryBytes: vitals.at(-1)?.memoryBytes,
    timeSpent: averageTimes(history),
    metrics: summarizeMetrics(history),
    files: filesOnDisk(run),
    params: Object.entries(history.params).map(([name, value]) => [name, String(value)]),
    loggedOnce: [...scalars]
      .filter(([, { steps }]) => steps.length === 1)
      .map(([tag, { values }]) => [tag, values[0]!]),
  };
}

function statusOf({ outcome, starts, updatedAt }: RunHistory): RunStatus {
  if (outcome) return outcome.status;
  const start = starts.at(-1);
  if (!start) return 'idle';
  const isAlive =
    start.process?.host === hostname()
      ? processExists(start.process.pid)
      : Date.now() / 1000 - updatedAt < LONGEST_SILENCE_SECS;
  return isAlive ? 'running' : 'interrupted';
}

/** Looks at nothing outside the folder, whatever the log says. */
function filesOnDisk({ folder, history, checkpoints }: WatchedRun): RunSummary['files'] {
  const isInFolder = (path: string): boolean => !isAbsolute(path) && !normalize(path).startsWith('..');
  const exports = history.exports
    .slice(-MOST_FILES_LISTED)
    .filter(({ path }) => isInFolder(path) && existsSync(join(folder, path)));
  return [...exports, ...checkpoints.slice(-MOST_FILES_LISTED)]
    .map(({ path, globalStep }) => ({ path, step: globalStep }))
    .sort((a, b) => b.step - a.step);
}

const latestOf = ({ steps, values }: Curve): Reading => ({ step: steps.at(-1)!, value: values.at(-1)! });

const median = (values: number[]): number | undefined => values.sort((a, b) => a - b)[values.length >> 1];

/** Each report weighs as much as the steps that it covers. */
function averageTimes({ vitals }: RunHistory): RunSummary['timeSpent'] {
  const totals = new Map<string, number>();
  const firstStep = vitals.at(-REPORTS_FOR_TIMES - 1)?.globalStep ?? 0;
  let step = firstStep;
  for (const { globalStep, msPerStep } of vitals.slice(-REPORTS_FOR_TIMES)) {
    const weight = globalStep - step;
    for (const [part, ms] of Object.entries(msPerStep)) totals.set(part, (totals.get(part) ?? 0) + weight * ms);
    step = globalStep;
  }
  return [...totals].map(([part, ms]) => ({ part, ms: ms / (step - firstStep) })).sort((a, b) => b.ms - a.ms);
}

function summarizeMetrics({ evaluations, evaluationScalars }: RunHistory): MetricSummary[] {
  const latestByName = new Map(evaluations.map((evaluation) => [evaluation.name, evaluation]));
  return [...latestByName.values()].flatMap(({ name, metrics, directions }) =>
    Object.keys(metrics).map((metric) => {
      const curve = evaluationScalars.get(name)!.get(metric)!;
      const direction = ownDirectionOf(metric, directions);
      const best = direction && bestOf(curve, direction);
      return { evaluation: evaluationLabel(name), metric, latest: latestOf(curve), best };
    }),
  );
}

/** The first of equals wins, and NaN never does. */
function bestOf({ steps, values }: Curve, direction: Direction): Reading | undefined {
  let best: { step: number; value: number } | undefined;
  for (const [index, value] of values.entries()) {
    if (!Number.isFinite(value)) continue;
    if (!best || isBetter(direction, value, best.value)) best = { step: steps[index]!, value };
  }
  return best;
}
