import { checkOptions, is } from '../runtime/options.js';
import { filterValues } from '../runtime/records.js';
import type { Fetches } from '../session/fetch.js';
import type { TensorHookFactory } from '../session/hook.js';
import { checkSavePeriod, SAVE_PERIOD_RULES, type SavePeriod } from './reporting/save-period.js';
import { SUMMARY_RULES, type SummaryOptions } from './reporting/summary-destination.js';
import { pickTensors } from './reporting/tagged-fetches.js';
import { SummarySaverHook } from './summary-saver-hook.js';

const OWNER = 'SummarySaverHookFactory';

/** Which of a model's named tensors to summarise, how often, and where. */
export interface SummarySaverHookFactoryOptions extends SavePeriod, SummaryOptions {
  /** The default is every scalar. One that is not a scalar becomes a histogram. */
  readonly tensors?: readonly string[] | undefined;
}

/** Makes a {@link SummarySaverHook} for a model's named tensors. */
export class SummarySaverHookFactory implements TensorHookFactory {
  readonly #options: SummarySaverHookFactoryOptions;

  constructor(options: SummarySaverHookFactoryOptions) {
    checkOptions(OWNER, options, { tensors: is.listOf(is.nonEmptyString), ...SAVE_PERIOD_RULES, ...SUMMARY_RULES });
    checkSavePeriod(OWNER, options);
    this.#options = options;
  }

  createFromTensors(tensors: Readonly<Record<string, Fetches>>): SummarySaverHook {
    const { tensors: names, ...options } = this.#options;
    const pick = pickTensors(OWNER, tensors, names);
    return new SummarySaverHook({
      ...options,
      scalars: (session) => filterValues(pick(session), (fetch) => session.rankOf(fetch) === 0),
      histograms: (session) => filterValues(pick(session), (fetch) => session.rankOf(fetch) > 0),
    });
  }
}
