import { log } from '../runtime/logger.js';
import { checkOptions, is } from '../runtime/options.js';
import type { RunContext, Session } from '../session/hook.js';
import { formatFixed } from './reporting/format-value.js';
import { HookOutlets } from './reporting/hook-outlets.js';
import { REPORT_RULES, type ReportOptions } from './reporting/report-options.js';
import { RATE_PERIOD_RULES, type RatePeriod, type StepRate, StepRateHook } from './reporting/step-rate-hook.js';
import { SUMMARY_RULES, type SummaryOptions } from './reporting/summary-destination.js';

/** How often the rates are reported, and where besides the log. */
export interface StepsPerSecHookOptions extends RatePeriod, ReportOptions, SummaryOptions {
  /** The default is the mean size of the batches that were run. */
  readonly batchSize?: number | undefined;
}

/** Reports `steps_per_sec` and `examples_per_sec`. */
export class StepsPerSecHook extends StepRateHook {
  readonly #options: StepsPerSecHookOptions;
  readonly #outlets: HookOutlets;

  constructor(options: StepsPerSecHookOptions = {}) {
    const batchSize = is.positive;
    checkOptions('StepsPerSecHook', options, { batchSize, ...RATE_PERIOD_RULES, ...REPORT_RULES, ...SUMMARY_RULES });
    super('StepsPerSecHook', options);
    this.#options = options;
    this.#outlets = new HookOutlets(this, options);
  }

  override afterCreateSession(session: Session): void {
    this.#outlets.open(session);
    super.afterCreateSession(session);
  }

  override close(error?: unknown): Promise<void> {
    super.close();
    return this.#outlets.close(error);
  }

  /** @internal */
  protected report({ globalStep }: RunContext, { stepsPerSec, meanBatchSize }: StepRate): void {
    const { batchSize = meanBatchSize, skipAfterStep = Infinity } = this.#options;
    if (globalStep >= skipAfterStep) return;
    const rates = { steps_per_sec: stepsPerSec, examples_per_sec: batchSize * stepsPerSec };
    const entries = Object.entries(rates).map(([tag, rate]) => `${tag} = ${formatFixed(rate, 2)}`);
    log.info(entries.join(', '));
    // A destination of its own takes the place of the run's sinks, but not of the servers.
    const { writer } = this.destination;
    writer?.scalars(globalStep, rates);
    this.#outlets.scalars(globalStep, rates, writer ? {} : rates);
  }
}
