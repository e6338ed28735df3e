import { log } from '../runtime/logger.js';
import { checkOptions, is } from '../runtime/options.js';
import type { RunContext } from '../session/hook.js';
import type { Outlet } from '../sinks/writer.js';
import { formatFixed } from './reporting/format-value.js';
import { SUMMARY_RULES, type SummaryOptions } from './reporting/periodic-hook.js';
import { outletsOf, REPORT_RULES, type ReportOptions, reportScalars } from './reporting/report-options.js';
import { RATE_PERIOD_RULES, type RatePeriod, type StepRate, StepRateHook } from './reporting/step-rate-hook.js';

/** How often the rates are reported, and where besides the log. */
export interface StepsPerSecHookOptions extends RatePeriod, ReportOptions, SummaryOptions {
  /** The number of examples in a step. The default is the mean size of the batches that were run. */
  readonly batchSize?: number | undefined;
}

/** Reports `steps_per_sec` and `examples_per_sec`. */
export class StepsPerSecHook extends StepRateHook {
  readonly outlets: readonly Outlet[];
  readonly #options: StepsPerSecHookOptions;

  constructor(options: StepsPerSecHookOptions = {}) {
    const batchSize = is.positive;
    checkOptions('StepsPerSecHook', options, { batchSize, ...RATE_PERIOD_RULES, ...REPORT_RULES, ...SUMMARY_RULES });
    super('StepsPerSecHook', options);
    this.#options = options;
    this.outlets = outletsOf(options);
  }

  /** @internal */
  protected report({ globalStep, writer }: RunContext, { stepsPerSec, meanBatchSize }: StepRate): void {
    const { batchSize = meanBatchSize, skipAfterStep = Infinity } = this.#options;
    if (globalStep >= skipAfterStep) return;
    const rates = { steps_per_sec: stepsPerSec, examples_per_sec: batchSize * stepsPerSec };
    const entries = Object.entries(rates).map(([tag, rate]) => `${tag} = ${formatFixed(rate, 2)}`);
    log.info(entries.join(', '));
    // The hook's own destination replaces the run's sinks, but not MLflow or Graphite.
    const own = this.ownWriter;
    own?.scalars(globalStep, rates);
    reportScalars(writer, this.#options, globalStep, rates, own ? {} : rates);
  }
}
