import { InvalidArgumentError } from '../runtime/errors.js';
import { checkOptions } from '../runtime/options.js';
import type { MaybePromise } from '../runtime/promises.js';
import type { Value } from '../runtime/value.js';
import type { Fetches } from '../session/fetch.js';
import type { RunArgs, RunContext, Session } from '../session/hook.js';
import {
  checkSavePeriod,
  PeriodicHook,
  SAVE_PERIOD_RULES,
  type SavePeriod,
  SUMMARY_RULES,
  type SummaryOptions,
} from './reporting/periodic-hook.js';
import { isTaggedFetches, resolveTags, type TaggedFetches } from './reporting/tagged-fetches.js';

/** What to summarise, how often, and where. */
export interface SummarySaverHookOptions extends SavePeriod, SummaryOptions {
  readonly scalars?: TaggedFetches | undefined;
  readonly histograms?: TaggedFetches | undefined;
}

const OWNER = 'SummarySaverHook';

export type Summaries = {
  readonly scalars: Record<string, number>;
  readonly histograms?: Record<string, number | Value>;
};

/**
 * Writes scalars and histograms, on the first run and then periodically, under the step that the run completes.
 *
 * @example
 * const summaries = new SummarySaverHook({ scalars: ['loss'], saveSteps: 50, outputDir: 'runs/summaries' });
 * await estimator.train(input, { maxSteps: 1000, hooks: [summaries] });
 */
export class SummarySaverHook extends PeriodicHook {
  /** @internal */
  protected fetches: Record<keyof Summaries, Record<string, Fetches>> = { scalars: {}, histograms: {} };
  readonly #options: SummarySaverHookOptions;

  constructor(options: SummarySaverHookOptions) {
    const tagged = { scalars: isTaggedFetches, histograms: isTaggedFetches };
    checkOptions(OWNER, options, { ...tagged, ...SAVE_PERIOD_RULES, ...SUMMARY_RULES });
    if (!(options.scalars ?? options.histograms)) {
      throw new InvalidArgumentError(`${OWNER} has nothing to save. Give it "scalars" or "histograms".`);
    }
    super(OWNER, checkSavePeriod(OWNER, options), options);
    this.#options = options;
  }

  afterCreateSession(session: Session): void {
    const scalars = resolveTags(this.#options.scalars ?? [], session);
    const histograms = resolveTags(this.#options.histograms ?? [], session);
    for (const [tag, fetch] of scalars) {
      if (session.rankOf(fetch) === 0) continue;
      throw new InvalidArgumentError(`${this.name}: "${tag}" is not a scalar. Reduce it, or put it in "histograms".`);
    }
    this.fetches = { scalars: Object.fromEntries(scalars), histograms: Object.fromEntries(histograms) };
    this.open(session);
  }

  beforeRun(context: RunContext): MaybePromise<RunArgs | undefined> {
    return this.trigger.isDue(context.globalStep + 1) ? { fetches: this.fetches } : undefined;
  }

  afterRun(context: RunContext, { results }: { readonly results: Summaries | undefined }): void {
    if (!results) return;
    const { globalStep } = context;
    const writer = this.ownWriter ?? context.writer;
    this.trigger.restart(globalStep);
    if (Object.keys(results.scalars).length > 0) writer.scalars(globalStep, results.scalars);
    for (const [tag, values] of Object.entries(results.histograms ?? {})) {
      writer.histogram(globalStep, tag, typeof values === 'number' ? [values] : values);
    }
  }
}
