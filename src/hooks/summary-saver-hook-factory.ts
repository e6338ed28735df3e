import { resolveOutputPath } from '../checkpoint/output-path.js';
import { InvalidArgumentError, OutOfRangeError } from '../runtime/errors.js';
import { checkOptions, is } from '../runtime/options.js';
import type { MaybePromise } from '../runtime/promises.js';
import { filterValues } from '../runtime/records.js';
import type { Fetches } from '../session/fetch.js';
import type { RunArgs, RunContext, Session, TensorHookFactory } from '../session/hook.js';
import {
  checkSavePeriod,
  SAVE_PERIOD_RULES,
  type SavePeriod,
  SUMMARY_RULES,
  type SummaryOptions,
  withoutDestination,
} from './reporting/periodic-hook.js';
import { pickTensors } from './reporting/tagged-fetches.js';
import { type Summaries, SummarySaverHook } from './summary-saver-hook.js';

const OWNER = 'SummarySaverHookFactory';

/** Which of a model's named tensors to summarise, how often, and where. */
export interface SummarySaverHookFactoryOptions extends SavePeriod, SummaryOptions {
  /**
   * The names of the tensors to summarise. The default is every scalar whose inputs the run has. A tensor that is not a
   * scalar becomes a histogram.
   */
  readonly tensors?: readonly string[] | undefined;
}

/** Summarises the scalars that nobody asked for by name, so one whose input is not fed is left out. */
class DefaultSummaryHook extends SummarySaverHook {
  /** The scalars that can be computed, for each set of inputs that a caller has supplied. */
  readonly #available = new Map<string, Record<string, Fetches>>();
  #stepOfPartialRun: number | undefined;

  override beforeRun(context: RunContext): MaybePromise<RunArgs | undefined> {
    return this.trigger.isDue(context.globalStep + 1) ? this.#request(context) : undefined;
  }

  override afterRun(context: RunContext, values: { readonly results: Summaries | undefined }): void {
    // A run that only acts or predicts must not use up the turn of the training run that follows it.
    if (context.globalStep !== this.#stepOfPartialRun) super.afterRun(context, values);
  }

  async #request({ session, originalArgs, globalStep }: RunContext): Promise<RunArgs> {
    const supplied = [...session.inputsOf(originalArgs.fetches), ...Object.keys(originalArgs.feeds ?? {})];
    const all = Object.entries(this.fetches.scalars);
    let scalars = this.#available.get(supplied.join());
    if (!scalars) {
      scalars = {};
      for (const [tag, fetch] of all) {
        const missing = session.inputsOf(fetch).filter((name) => !supplied.includes(name));
        if (missing.length === 0 || (await canPeek(session, fetch, originalArgs))) scalars[tag] = fetch;
      }
      this.#available.set(supplied.join(), scalars);
    }
    this.#stepOfPartialRun = Object.keys(scalars).length < all.length ? globalStep : undefined;
    return { fetches: { scalars } };
  }
}

/** Whether the session's input has the columns that the caller's feeds lack. */
async function canPeek(session: Session, fetch: Fetches, { feeds }: RunArgs): Promise<boolean> {
  try {
    await session.peek(fetch, feeds);
    return true;
  } catch (error) {
    if (error instanceof InvalidArgumentError || error instanceof OutOfRangeError) return false;
    throw error;
  }
}

/** Makes a {@link SummarySaverHook} for a model's named tensors. */
export class SummarySaverHookFactory implements TensorHookFactory {
  readonly #options: SummarySaverHookFactoryOptions;

  constructor(options: SummarySaverHookFactoryOptions) {
    checkOptions(OWNER, options, { tensors: is.listOf(is.nonEmptyString), ...SAVE_PERIOD_RULES, ...SUMMARY_RULES });
    checkSavePeriod(OWNER, options);
    this.#options = { ...options, outputDir: options.outputDir && resolveOutputPath(options.outputDir) };
  }

  createFromTensors(tensors: Readonly<Record<string, Fetches>>): SummarySaverHook {
    const { tensors: names, ...options } = this.#options;
    const pick = pickTensors(OWNER, tensors, names);
    const hook = new (names ? SummarySaverHook : DefaultSummaryHook)({
      ...options,
      scalars: (session) => filterValues(pick(session), (fetch) => session.rankOf(fetch) === 0),
      histograms: (session) => filterValues(pick(session), (fetch) => session.rankOf(fetch) > 0),
    });
    return Object.assign(hook, { settings: withoutDestination(this.#options) });
  }
}
