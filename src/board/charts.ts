// Gathers the curves of several runs into charts: one for each tag, with training and every evaluation in it.
import type { Curve } from '../sinks/run-log/series.js';
import { evaluationLabel, type Vitals } from '../sinks/sink.js';
import type { ChartData, Charts } from './page/api.js';
import { type StepRange, thinCurve } from './thin-curve.js';
import type { WatchedRun } from './watched-runs.js';

/** More would slow the page. The filter reaches the rest. */
const MOST_CHARTS = 48;

/** It would repeat the first of the vitals. */
const STEP_RATE_TAG = 'global_step/sec';

const VITALS: Record<string, (vitals: Vitals) => number> = {
  'Steps per second': ({ stepsPerSec }) => stepsPerSec,
  'Memory, MiB': ({ memoryBytes = 0 }) => memoryBytes / 2 ** 20,
};

interface Source {
  readonly run: string;
  readonly evaluation: string | undefined;
  readonly curve: Curve;
}

/** The curves of one chart. */
type Group = readonly [title: string, sources: readonly Source[]];

export function chartsOf(runs: readonly WatchedRun[], range: StepRange, filter: string): Charts {
  const chartOf = ([title, sources]: Group): ChartData => ({
    title,
    lines: sources.map(({ curve, ...origin }) => ({ ...origin, ...thinCurve(curve, range) })),
  });
  const matching = [...sourcesByTag(runs)]
    .filter(([tag]) => tag.toLowerCase().includes(filter.toLowerCase()))
    .sort((a, b) => rankOf(a) - rankOf(b) || a[0].localeCompare(b[0]));
  return {
    scalars: matching.slice(0, MOST_CHARTS).map(chartOf),
    omitted: Math.max(matching.length - MOST_CHARTS, 0),
    vitals: vitalsOf(runs).map(chartOf),
  };
}

/** The loss comes first, and then what is evaluated. */
function rankOf([tag, sources]: Group): number {
  if (tag === 'loss') return 0;
  return sources.some(({ evaluation }) => evaluation) ? 1 : 2;
}

function vitalsOf(runs: readonly WatchedRun[]): Group[] {
  const monitored = runs.filter(({ history }) => history.vitals.length > 0);
  return Object.entries(VITALS).map(([title, read]) => [
    title,
    monitored.map(({ folder, history: { vitals } }) => ({
      run: folder,
      evaluation: undefined,
      curve: { steps: vitals.map(({ globalStep }) => globalStep), values: vitals.map(read) },
    })),
  ]);
}

function sourcesByTag(runs: readonly WatchedRun[]): Map<string, Source[]> {
  const byTag = new Map<string, Source[]>();
  const add = (tag: string, source: Source): unknown => byTag.set(tag, [...(byTag.get(tag) ?? []), source]);
  for (const { folder: run, history } of runs) {
    for (const [tag, curve] of history.scalars) {
      if (tag === STEP_RATE_TAG) continue;
      // A single point is no curve. The run's summary lists it.
      if (curve.steps.length > 1 || tag === 'loss') add(tag, { run, evaluation: undefined, curve });
    }
    for (const [name, curves] of history.evaluationScalars) {
      for (const [tag, curve] of curves) add(tag, { run, evaluation: evaluationLabel(name), curve });
    }
  }
  return byTag;
}
