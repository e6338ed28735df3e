// Estimator's early stopping. The hooks hear of evaluations directly, so none of them needs the estimator.
import type { Direction } from '../metrics/metric.js';
import { checkOptions, is } from '../runtime/options.js';
import type { Hook } from '../session/hook.js';
import { EarlyStoppingHook, type EarlyStoppingSchedule, SCHEDULE_RULES } from './stopping/early-stopping-hook.js';
import { functionRule, plateauRule, type ShouldStopFn, thresholdRule } from './stopping/stopping-rules.js';

/** What every `stopIf...Hook` takes. */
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

/** Stops when an evaluation comes `maxStepsWithoutDecrease` or more steps after the lowest one. */
export function stopIfNoDecreaseHook(options: StopIfOptions & { readonly maxStepsWithoutDecrease: number }): Hook {
  checkOptions('stopIfNoDecreaseHook', options, { maxStepsWithoutDecrease: isPatience, ...STOP_IF_RULES });
  return stopOnPlateau('stopIfNoDecreaseHook', options, 'decrease', options.maxStepsWithoutDecrease);
}

/** Stops when an evaluation comes `maxStepsWithoutIncrease` or more steps after the highest one. */
export function stopIfNoIncreaseHook(options: StopIfOptions & { readonly maxStepsWithoutIncrease: number }): Hook {
  checkOptions('stopIfNoIncreaseHook', options, { maxStepsWithoutIncrease: isPatience, ...STOP_IF_RULES });
  return stopOnPlateau('stopIfNoIncreaseHook', options, 'increase', options.maxStepsWithoutIncrease);
}

/** Stops once an evaluation is above `threshold`. */
export function stopIfHigherHook(options: StopIfOptions & { readonly threshold: number }): Hook {
  return stopPastThreshold('stopIfHigherHook', options, 'increase');
}

/** Stops once an evaluation is below `threshold`. */
export function stopIfLowerHook(options: StopIfOptions & { readonly threshold: number }): Hook {
  return stopPastThreshold('stopIfLowerHook', options, 'decrease');
}

/** Stops when `shouldStopFn` says so. It is asked at each evaluation, or as often as the options say. */
export function makeEarlyStoppingHook(options: EarlyStoppingSchedule & { readonly shouldStopFn: ShouldStopFn }): Hook {
  checkOptions('makeEarlyStoppingHook', options, { shouldStopFn: is.required(is.function), ...SCHEDULE_RULES });
  return new EarlyStoppingHook('makeEarlyStoppingHook', options, functionRule(options.shouldStopFn));
}
