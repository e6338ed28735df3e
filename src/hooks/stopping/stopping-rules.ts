// What early stopping can judge by: a plateau, a threshold, or the user's own function. A rule holds no state. It judges
// from the run's history, so it always agrees with the evaluations on record, whenever it was added or edited.
import type { Direction } from '../../metrics/metric.js';
import { roundToDigits } from '../../runtime/numbers.js';
import type { MaybePromise } from '../../runtime/promises.js';
import { ownValue } from '../../runtime/records.js';
import type { Evaluation } from '../../session/hook.js';
import { isBetter, MetricWatch, type MetricWatchOptions, type Reading } from './metric-watch.js';

export interface StoppingRule {
  /** For a rule that judges by a metric: throws if it could not judge by this evaluation. */
  check?(evaluation: Evaluation): void;
  /** Returns a reason if the run should stop. `evaluations` are the watched ones, oldest first. */
  judge(evaluations: readonly Evaluation[], globalStep: number): MaybePromise<string | undefined>;
}

interface MetricRuleOptions extends MetricWatchOptions {
  /** Evaluations before this step do not count. */
  readonly observesFromStep?: number | undefined;
}

/** `judge` gets the evaluations that count, of which there is at least one, and the best among them. */
function metricRule(
  options: MetricRuleOptions,
  judge: (counted: readonly Evaluation[], best: Reading | undefined, globalStep: number) => string | undefined,
): StoppingRule {
  const { metric, observesFromStep = 0 } = options;
  return {
    check: (evaluation) => new MetricWatch(options).observe(evaluation),
    judge(evaluations, globalStep) {
      // An earlier call's model may not have had the metric.
      const counts = (each: Evaluation): boolean =>
        each.globalStep >= observesFromStep && ownValue(each.metrics, metric) !== undefined;
      const [counted, watch] = [evaluations.filter(counts), new MetricWatch(options)];
      for (const evaluation of counted) watch.observe(evaluation);
      return counted.length === 0 ? undefined : judge(counted, watch.best, globalStep);
    },
  };
}

/** Stops when the latest evaluation is `maxSteps` or more after the best one. */
export function plateauRule(
  options: MetricRuleOptions & { readonly maxSteps: number; readonly judgesFromStep?: number | undefined },
): StoppingRule {
  const { metric, maxSteps, judgesFromStep = 0 } = options;
  return metricRule(options, (counted, best, globalStep) => {
    const since = (best ?? counted[0]!).globalStep;
    if (globalStep < judgesFromStep || counted.at(-1)!.globalStep - since < maxSteps) return undefined;
    if (!best) return `"${metric}" has been NaN since step ${since}`;
    return `"${metric}" has not improved since step ${since}, when it was ${rounded(best.value)}`;
  });
}

/** Stops once an evaluation has passed `threshold`. */
export function thresholdRule(
  options: MetricRuleOptions & { readonly direction: Direction; readonly threshold: number },
): StoppingRule {
  const { metric, direction, threshold } = options;
  return metricRule(options, (_counted, best) => {
    if (!best || !isBetter(direction, best.value, threshold)) return undefined;
    const side = direction === 'increase' ? 'above' : 'below';
    return `"${metric}" was ${rounded(best.value)} at step ${best.globalStep}, which is ${side} ${threshold}`;
  });
}

/** The argument of a `shouldStopFn`. */
export interface StoppingProgress {
  readonly globalStep: number;
  /** The latest watched evaluation's metrics. Absent before the first. */
  readonly metrics: Evaluation['metrics'] | undefined;
}

/** Decides whether to stop. Returning a string stops the run with that reason. */
export type ShouldStopFn = (progress: StoppingProgress) => MaybePromise<boolean | string | undefined>;

/** Stops when the user's function says so. */
export function functionRule(shouldStop: ShouldStopFn): StoppingRule {
  return {
    async judge(evaluations, globalStep) {
      const answer = await shouldStop({ globalStep, metrics: evaluations.at(-1)?.metrics });
      if (!answer) return undefined;
      return typeof answer === 'string' ? answer : 'shouldStopFn asked to stop';
    },
  };
}

const rounded = (value: number): number => roundToDigits(value, 6);
