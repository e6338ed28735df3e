import type { Direction } from '../metrics/metric.js';
import { checkAtMostOne, checkOptions, is } from '../runtime/options.js';
import type { Hook } from '../session/hook.js';
import { EarlyStoppingHook, type EarlyStoppingSchedule, SCHEDULE_RULES } from './stopping/early-stopping-hook.js';
import { plateauRule } from './stopping/stopping-rules.js';

const OWNER = 'EarlyStoppingHookFactory';

/** Which way a metric improves, under deepr's name. */
export type BestMode = Direction;
export const BestMode = { DECREASE: 'decrease', INCREASE: 'increase' } as const;

/** The options of {@link EarlyStoppingHookFactory}. */
export interface EarlyStoppingHookFactoryOptions extends EarlyStoppingSchedule {
  readonly metric: string;
  readonly maxStepsWithoutImprovement: number;
  /** No decision is taken before this step, but earlier evaluations count. */
  readonly minSteps?: number | undefined;
  /** Which way the metric improves. The default is the metric's own direction. */
  readonly mode?: BestMode | undefined;
  /** What the global step is set to on stopping. 0 leaves it alone. */
  readonly finalStep?: number | undefined;
}

/** deepr's early stopping: stops when a metric has not improved for a given number of steps. */
export class EarlyStoppingHookFactory {
  readonly #options: EarlyStoppingHookFactoryOptions;

  constructor(options: EarlyStoppingHookFactoryOptions) {
    checkOptions(OWNER, options, {
      metric: is.required(is.nonEmptyString),
      maxStepsWithoutImprovement: is.required(is.nonNegative),
      minSteps: is.nonNegativeInteger,
      mode: is.oneOf(BestMode.DECREASE, BestMode.INCREASE),
      finalStep: is.nonNegativeInteger,
      ...SCHEDULE_RULES,
    });
    checkAtMostOne(OWNER, options, ['runEverySteps', 'runEverySecs']);
    this.#options = options;
  }

  /** The hook receives evaluations directly, so it does not need the estimator. */
  createFromEstimator(_estimator?: unknown): Hook {
    const { metric, mode, maxStepsWithoutImprovement, minSteps } = this.#options;
    const rule = plateauRule({
      owner: OWNER,
      metric,
      direction: mode,
      directionOption: 'mode: "increase" or "decrease"',
      maxSteps: maxStepsWithoutImprovement,
      judgesFromStep: minSteps,
    });
    return new EarlyStoppingHook('EarlyStoppingHook', this.#options, rule);
  }
}
