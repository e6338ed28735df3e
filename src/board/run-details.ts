// What the dashboard says about one run, other than its curves.
import { existsSync } from 'node:fs';
import { basename, isAbsolute, join, normalize } from 'node:path';
import { CheckpointFolder } from '../checkpoint/folder.js';
import { medianOf } from '../runtime/numbers.js';
import type { Vitals } from '../sinks/sink.js';
import { isCharted } from './charts.js';
import { diagnosisOf, findingsOf, summarizeEvent, vitalsWithoutHolds, watchedNames } from './events.js';
import { HEALTH_PREFIX, watchableNames } from './health.js';
import { latestOf, summarizeMetrics } from './metrics.js';
import type { RunDetails } from './page/api.js';
import type { WatchedRun } from './watched-runs.js';

/**
 * The limit for each kind of file. Older exports have nearly always been pruned, and checking each costs a disk access.
 */
const MOST_FILES_LISTED = 50;
const MOST_EVENTS_LISTED = 200;
/** How many of the latest vitals the rate is the median of, and the times are the mean of. */
const REPORTS_FOR_RATE = 5;
const REPORTS_FOR_TIMES = 120;

export async function detailsOf(run: WatchedRun): Promise<RunDetails> {
  const { history, status, problem } = run;
  const { globalStep, scalars, outcome, events } = history;
  const vitals = vitalsWithoutHolds(history);
  const loss = scalars.get('loss');
  return {
    name: run.folder,
    message: outcome?.message ?? (status === 'interrupted' ? 'the process ended without closing its log' : ''),
    problem,
    diagnosis: diagnosisOf(history),
    resumedAt: history.starts.map(({ step }) => step).findLast((step) => step > 0 && step <= globalStep),
    loss: loss && latestOf(loss),
    stepsPerSec: medianOf(vitals.slice(-REPORTS_FOR_RATE).map(({ stepsPerSec }) => stepsPerSec)),
    memoryBytes: vitals.at(-1)?.memoryBytes,
    timeSpent: averageTimes(vitals),
    metrics: summarizeMetrics(history),
    events: events.slice(-MOST_EVENTS_LISTED).reverse().map(summarizeEvent),
    findingCount: findingsOf(history).length,
    watched: watchedNames(history),
    watchable: watchableNames(history),
    params: Object.entries(history.params).map(([name, value]) => [name, String(value)]),
    loggedOnce: [...scalars]
      .filter(([tag, { steps }]) => steps.length === 1 && !isCharted(history, tag) && !tag.startsWith(HEALTH_PREFIX))
      .map(([tag, { values }]) => [tag, values[0]!]),
    files: await filesOnDisk(run),
  };
}

/** Looks at nothing outside the folder, whatever the log says. */
async function filesOnDisk({ folder, history }: WatchedRun): Promise<RunDetails['files']> {
  const isInFolder = (path: string): boolean => !isAbsolute(path) && !normalize(path).startsWith('..');
  const exports = history.exports
    .slice(-MOST_FILES_LISTED)
    .filter(({ path }) => isInFolder(path) && existsSync(join(folder, path)))
    .map(({ path, globalStep }) => ({ path, step: globalStep }));
  // The log lacks a checkpoint that reached the disk while its run was failing, so the folder is asked.
  const checkpoints = new CheckpointFolder(folder);
  const steps = (await checkpoints.steps()).slice(-MOST_FILES_LISTED);
  return [...exports, ...steps.map((step) => ({ path: basename(checkpoints.pathOf(step)), step }))].sort(
    (a, b) => b.step - a.step,
  );
}

/** Each report is weighted by the number of steps that it covers. */
function averageTimes(vitals: readonly Vitals[]): RunDetails['timeSpent'] {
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
