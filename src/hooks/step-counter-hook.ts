import { type LogLevel, log } from '../runtime/logger.js';
import { checkOptions, is } from '../runtime/options.js';
import type { RunContext } from '../session/hook.js';
import { formatFixed } from './reporting/format-value.js';
import { SUMMARY_RULES, type SummaryOptions } from './reporting/periodic-hook.js';
import { RATE_PERIOD_RULES, type RatePeriod, type StepRate, StepRateHook } from './reporting/step-rate-hook.js';

const TAG = 'global_step/sec';

/** How often the rate is reported, and where. */
export interface StepCounterHookOptions extends RatePeriod, SummaryOptions {
  /** The level of its line in the log. The default is `'info'`. */
  readonly logLevel?: LogLevel | undefined;
}

/** Logs the number of steps per second, and writes it as the summary `global_step/sec`. */
export class StepCounterHook extends StepRateHook {
  readonly #logLevel: LogLevel;

  constructor(options: StepCounterHookOptions = {}) {
    const logLevel = is.oneOf(...Object.keys(log));
    checkOptions('StepCounterHook', options, { ...RATE_PERIOD_RULES, ...SUMMARY_RULES, logLevel });
    super('StepCounterHook', options);
    this.#logLevel = options.logLevel ?? 'info';
  }

  /** @internal */
  protected report(context: RunContext, { stepsPerSec }: StepRate): void {
    log[this.#logLevel](`${TAG} = ${formatFixed(stepsPerSec, 2)}`);
    (this.ownWriter ?? context.writer).scalars(context.globalStep, { [TAG]: stepsPerSec });
  }
}
