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

export function chartsOf(runs: readonly WatchedRun[], range: StepRange, filter: string): Charts {
  const chart = (title: string, sources: readonly Source[]): ChartData => ({
    title,
    lines: sources.map(({ curve, ...origin }) => ({ ...origin, ...thinCurve(curve, range) })),
  });
  const matching = [...sourcesByTag(runs)].filter(([tag]) => tag.toLowerCase().includes(filter.toLowerCase()));
  const rankOf = ([tag, sources]: [string, Source[]]): number =>
    tag === 'loss' ? 0 : sources.some(({ evaluation }) => evaluation) ? 1 : 2;
  matching.sort((a, b) => rankOf(a) - rankOf(b) || a[0].localeCompare(b[0]));

  const vitalsCurve = ({ folder, history: { vitals } }: WatchedRun, read: (vitals: Vitals) => number): Source => ({
    run: folder,
    evaluation: undefined,
    curve: { steps: vitals.map(({ globalStep }) => globalStep), values: vitals.map(read) },
  });
  const monitored = runs.filter(({ history }) => history.vitals.length > 0);
  return {
    scalars: matching.slice(0, MOST_CHARTS).map(([tag, sources]) => chart(tag, sources)),
    omitted: Math.max(matching.length - MOST_CHARTS, 0),
    vitals: Object.entries(VITALS).map(([title, read]) =>
      chart(
        title,
        monitored.map((run) => vitalsCurve(run, read)),
      ),
    ),
  };
}

function sourcesByTag(runs: readonly WatchedRun[]): Map<string, Source[]> {
  const byTag = new Map<string, Source[]>();
  const add = (tag: string, source: Source): unknown => byTag.set(tag, [...(byTag.get(tag) ?? []), source]);
  for (const { folder: run, history } of runs) {
    for (const [tag, curve] of history.scalars) {
      if (tag === STEP_RATE_TAG) continue;
      if (curve.steps.length > 1 || tag === 'loss') add(tag, { run, evaluation: undefined, curve });
    }
    for (const [name, curves] of history.evaluationScalars) {
      for (const [tag, curve] of curves) add(tag, { run, evaluation: evaluationLabel(name), curve });
    }
  }
  return byTag;
}
