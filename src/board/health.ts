// The view of the layers: what HealthHook logged under `health/<layer or variable>/<statistic>`, and what it found.
import type { RunHistory } from '../sinks/run-log/run-history.js';
import type { Curve } from '../sinks/run-log/series.js';
import { findingsOf, summarizeEvent } from './events.js';
import { matching } from './filter.js';
import { latestOf } from './metrics.js';
import type { Health, HealthRow } from './page/api.js';
import { thinCurve } from './thin-curve.js';

export const HEALTH_PREFIX = 'health/';

const MOST_ROWS = 300;
const POINTS_IN_TREND = 48;

type Subject = readonly [name: string, statistics: ReadonlyMap<string, Curve>];

/** Only a layer's output has a mean. */
const isLayer = ([, statistics]: Subject): boolean => statistics.has('mean');

/** The layers and variables in the order in which they were first logged, which is the model's order. */
function subjectsOf({ scalars }: RunHistory): Subject[] {
  const subjects = new Map<string, Map<string, Curve>>();
  for (const [tag, curve] of scalars) {
    const end = tag.lastIndexOf('/');
    if (!tag.startsWith(HEALTH_PREFIX) || end < HEALTH_PREFIX.length) continue;
    const name = tag.slice(HEALTH_PREFIX.length, end);
    subjects.set(name, (subjects.get(name) ?? new Map()).set(tag.slice(end + 1), curve));
  }
  return [...subjects];
}

export function healthOf(history: RunHistory, filter: string): Health {
  const { shown, omitted } = matching(subjectsOf(history), ([name]) => name, { filter, most: MOST_ROWS });
  const rowOf = ([name, statistics]: Subject): HealthRow => ({
    name,
    statistics: [...statistics].map(([statistic, curve]) => ({
      name: statistic,
      latest: latestOf(curve),
      trend: thinCurve(curve, { mostPoints: POINTS_IN_TREND }),
    })),
  });
  return {
    findings: findingsOf(history).slice(0, MOST_ROWS).map(summarizeEvent),
    layers: shown.filter(isLayer).map(rowOf),
    variables: shown.filter((subject) => !isLayer(subject)).map(rowOf),
    omitted,
  };
}

/** Names that the `watch` command takes, as far as the log reveals them. */
export function watchableNames(history: RunHistory): string[] {
  const namesOf = (subject: Subject): string[] =>
    isLayer(subject) ? [`${subject[0]}/output`] : [subject[0], `gradients/${subject[0]}`];
  return ['loss', 'learning_rate', ...subjectsOf(history).slice(0, MOST_ROWS).flatMap(namesOf)];
}
