import { checkExactlyOne, checkOptions, is } from '../runtime/options.js';
import type { Fetches } from '../session/fetch.js';
import type { Session, TensorHookFactory } from '../session/hook.js';
import { SUMMARY_RULES, type SummaryOptions } from './summary-destination.js';
import { SAVE_PERIOD_RULES, type SavePeriod, SummarySaverHook } from './summary-saver-hook.js';
import { pickTensors } from './tagged-fetches.js';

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
    checkExactlyOne(OWNER, options, ['saveSteps', 'saveSecs']);
    this.#options = options;
  }

  createFromTensors(tensors: Readonly<Record<string, Fetches>>): SummarySaverHook {
    const { tensors: names, ...options } = this.#options;
    const pick = pickTensors(OWNER, tensors, names);
    const whoseRank = (fits: (rank: number) => boolean) => (session: Session) =>
      Object.fromEntries(Object.entries(pick(session)).filter(([, fetch]) => fits(session.rankOf(fetch))));
    const [scalars, histograms] = [whoseRank((rank) => rank === 0), whoseRank((rank) => rank > 0)];
    return new SummarySaverHook({ ...options, scalars, histograms });
  }
}
