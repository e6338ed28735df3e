// Gathers the curves of several runs into charts: one for each tag, with training and every evaluation in it.

import { formatCount } from '../runtime/wording.js';
import type { RunHistory } from '../sinks/run-log/run-history.js';
import type { Curve } from '../sinks/run-log/series.js';
import { evaluationLabel, type Vitals } from '../sinks/sink.js';
import { WATCH_PREFIX } from '../steering/command.js';
import { diagnosisOf, summarizeEvent, vitalsWithoutHolds } from './events.js';
import { matching } from './filter.js';
import { HEALTH_PREFIX } from './health.js';
import type { ChartData, ChartList, Fault, Line, Vital } from './page/api.js';
import { type ThinningOptions, thinCurve } from './thin-curve.js';
import type { WatchedRun } from './watched-runs.js';

/** More charts would slow the page. The user can reach the rest with the filter. */
const MOST_CHARTS = 96;
const MOST_MARKERS = 100;
/** Together these keep a chart well under 1 MB, however many runs it has. */
const MOST_LINES = 600;
const MOST_POINTS_IN_CHART = 20_000;
/** This is about two points for each pixel. */
const MOST_POINTS_IN_LINE = 1600;
/** A loss that has grown by this factor has blown up, even if it is still finite. */
const BLOW_UP_FACTOR = 1e6;

/** This tag is not charted, since it would repeat the speed chart. */
const STEP_RATE_TAG = 'global_step/sec';

const VITALS: Record<Vital, (vitals: Vitals) => number> = {
  speed: ({ stepsPerSec }) => stepsPerSec,
  memory: ({ memoryBytes = 0 }) => memoryBytes / 2 ** 20,
};

interface Source {
  readonly run: WatchedRun;
  readonly evaluation: string | undefined;
  readonly curve: Curve;
}

type ChartOptions = Omit<ThinningOptions, 'mostPoints'>;

export function listCharts(runs: readonly WatchedRun[], filter: string): ChartList {
  const evaluated = new Set(runs.flatMap(({ history }) => [...history.evaluationScalars.values()].flatMap(tagsOf)));
  const trained = runs.flatMap(({ history }) => tagsOf(history.scalars).filter((tag) => isCharted(history, tag)));
  // The layers view shows HealthHook's many statistics better, so here they appear only when the filter asks for them.
  const tags = [...new Set([...evaluated, ...trained])].filter((tag) => filter || !tag.startsWith(HEALTH_PREFIX));
  const rankOf = (tag: string): number =>
    [tag === 'loss', tag.startsWith(WATCH_PREFIX), evaluated.has(tag), true].indexOf(true);
  tags.sort((a, b) => rankOf(a) - rankOf(b) || a.localeCompare(b, 'en', { numeric: true }));
  const { shown, omitted } = matching(tags, (tag) => tag, { filter, most: MOST_CHARTS });
  const share = Math.ceil(MOST_MARKERS / runs.length);
  const markers = runs.flatMap(({ folder, history }) =>
    history.events.slice(-share).map((event) => ({ ...summarizeEvent(event), run: folder })),
  );
  return { tags: shown, omitted, markers: markers.slice(-MOST_MARKERS) };
}

const tagsOf = (curves: ReadonlyMap<string, Curve>): string[] => [...curves.keys()];

/** A single point is usually a fact about the model, which the run's details list. */
export function isCharted({ scalars }: RunHistory, tag: string): boolean {
  if (tag === STEP_RATE_TAG) return false;
  return scalars.get(tag)!.steps.length > 1 || tag === 'loss' || tag.startsWith(WATCH_PREFIX);
}

export function chartOfTag(runs: readonly WatchedRun[], tag: string, options: ChartOptions): ChartData {
  const sources = runs.flatMap((run) => {
    const { scalars, evaluationScalars } = run.history;
    const evaluations = [...evaluationScalars].map(([name, curves]) => [evaluationLabel(name), curves] as const);
    return [[undefined, scalars] as const, ...evaluations].flatMap(([evaluation, curves]) =>
      curves.has(tag) ? [{ run, evaluation, curve: curves.get(tag)! }] : [],
    );
  });
  const { lines, omitted } = chartOf(sources, options);
  const faults = [...new Set(sources.map(({ run }) => run))].flatMap((run) => faultOf(run, tag, lines) ?? []);
  return { lines, omitted, faults };
}

export function chartOfVital(runs: readonly WatchedRun[], vital: Vital, options: ChartOptions): ChartData {
  const sources = runs.map((run) => {
    const vitals = vitalsWithoutHolds(run.history);
    const curve = { steps: vitals.map(({ globalStep }) => globalStep), values: vitals.map(VITALS[vital]) };
    return { run, evaluation: undefined, curve };
  });
  return chartOf(sources, options);
}

function chartOf(sources: readonly Source[], { smoothing, ...range }: ChartOptions): ChartData {
  const drawn = sources.filter(({ curve }) => curve.steps.length > 0);
  const omitted = drawn.splice(MOST_LINES).length;
  const mostPoints = Math.min(Math.floor(MOST_POINTS_IN_CHART / drawn.length), MOST_POINTS_IN_LINE);
  const lines = drawn.map(({ run, evaluation, curve }) => ({
    run: run.folder,
    evaluation,
    ...thinCurve(curve, { ...range, mostPoints, smoothing: evaluation === undefined ? smoothing : 0 }),
  }));
  return { lines, omitted, faults: [] };
}

function faultOf({ folder, history }: WatchedRun, tag: string, lines: readonly Line[]): Fault | undefined {
  const at = (what: string, step: number): Fault => ({
    run: folder,
    text: `${what} step ${formatCount(step)}`,
  });
  const diagnosis = diagnosisOf(history);
  if (diagnosis) return at('diverged at', diagnosis.step);
  const nonFinite = lines.flatMap(({ run, firstNonFiniteStep }) => (run === folder ? (firstNonFiniteStep ?? []) : []));
  if (nonFinite.length > 0) return at('is not finite at', Math.min(...nonFinite));
  const { steps = [], values = [] } = (tag === 'loss' && history.scalars.get(tag)) || {};
  const limit = BLOW_UP_FACTOR * Math.max(Math.abs(values[0] ?? 0), 1);
  if (!(values.at(-1)! > limit)) return undefined;
  return at('diverged by', steps[values.findIndex((value) => value > limit)]!);
}
