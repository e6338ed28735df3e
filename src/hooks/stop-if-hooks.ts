// Estimator's early stopping. The hooks receive evaluations directly, so none of them needs the estimator.
import type { Direction } from '../metrics/metric.js';
import { checkOptions, is } from '../runtime/options.js';
import type { Hook } from '../session/hook.js';
import { EarlyStoppingHook, type EarlyStoppingSchedule, SCHEDULE_RULES } from './stopping/early-stopping-hook.js';
import { functionRule, plateauRule, type ShouldStopFn, thresholdRule } from './stopping/stopping-rules.js';

/** The options that all `stopIf...Hook` functions share. */
export interface StopIfOptions extends EarlyStoppingSchedule {
  readonly metricName: string;
  /** Evaluations before this step do not count. */
  readonly minSteps?: number | undefined;
}

const STOP_IF_RULES = {
  metricName: is.required(is.nonEmptyString),
  minSteps: is.nonNegativeInteger,
  ...SCHEDULE_RULES,
};
const isPatience = is.required(is.nonNegative);

function stopOnPlateau(owner: string, options: StopIfOptions, direction: Direction, maxSteps: number): Hook {
  const { metricName: metric, minSteps: observesFromStep } = options;
  const rule = plateauRule({ owner, metric, direction, maxSteps, observesFromStep });
  return new EarlyStoppingHook(owner, options, rule);
}

function stopPastThreshold(owner: string, options: StopIfOptions & { threshold: number }, direction: Direction): Hook {
  checkOptions(owner, options, { threshold: is.required(is.number), ...STOP_IF_RULES });
  const { metricName: metric, minSteps: observesFromStep, threshold } = options;
  const rule = thresholdRule({ owner, metric, direction, threshold, observesFromStep });
  return new EarlyStoppingHook(owner, options, rule);
}

/**
 * Stops when the metric has not decreased for `maxStepsWithoutDecrease` steps, counted from its lowest evaluation.
 *
 * @example
 * const hooks = [stopIfNoDecreaseHook({ metricName: 'loss', maxStepsWithoutDecrease: 2000 })];
 * await trainAndEvaluate(estimator, {
 *   train: { input: training.batch(32).repeat(), hooks },
 *   eval: { input: heldOut.batch(256), everySteps: 500 },
 * });
 */
export function stopIfNoDecreaseHook(options: StopIfOptions & { readonly maxStepsWithoutDecrease: number }): Hook {
  checkOptions('stopIfNoDecreaseHook', options, { maxStepsWithoutDecrease: isPatience, ...STOP_IF_RULES });
  return stopOnPlateau('stopIfNoDecreaseHook', options, 'decrease', options.maxStepsWithoutDecrease);
}

/** Stops when the metric has not increased for `maxStepsWithoutIncrease` steps, counted from its highest evaluation. */
export function stopIfNoIncreaseHook(options: StopIfOptions & { readonly maxStepsWithoutIncrease: number }): Hook {
  checkOptions('stopIfNoIncreaseHook', options, { maxStepsWithoutIncrease: isPatience, ...STOP_IF_RULES });
  return stopOnPlateau('stopIfNoIncreaseHook', options, 'increase', options.maxStepsWithoutIncrease);
}

/** Stops once the metric is above `threshold` in an evaluation. */
export function stopIfHigherHook(options: StopIfOptions & { readonly threshold: number }): Hook {
  return stopPastThreshold('stopIfHigherHook', options, 'increase');
}

/** Stops once the metric is below `threshold` in an evaluation. */
export function stopIfLowerHook(options: StopIfOptions & { readonly threshold: number }): Hook {
  return stopPastThreshold('stopIfLowerHook', options, 'decrease');
}

/**
 * Stops when `shouldStopFn` returns true or a reason. It is called after each evaluation, unless the options set a
 * period.
 */
export function makeEarlyStoppingHook(options: EarlyStoppingSchedule & { readonly shouldStopFn: ShouldStopFn }): Hook {
  checkOptions('makeEarlyStoppingHook', options, { shouldStopFn: is.required(is.function), ...SCHEDULE_RULES });
  return new EarlyStoppingHook('makeEarlyStoppingHook', options, functionRule(options.shouldStopFn));
}
