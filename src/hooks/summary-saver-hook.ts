import { InvalidArgumentError } from '../runtime/errors.js';
import { checkOptions } from '../runtime/options.js';
import type { Value } from '../runtime/value.js';
import type { Hook, RunArgs, RunContext, Session } from '../session/hook.js';
import { SAVE_PERIOD_RULES, type SavePeriod, saveTimer } from './reporting/save-period.js';
import { SUMMARY_RULES, SummaryDestination, type SummaryOptions } from './reporting/summary-destination.js';
import { isTaggedFetches, resolveTags, type TaggedFetches } from './reporting/tagged-fetches.js';
import type { SecondOrStepTimer, TimerState } from './second-or-step-timer.js';

/** What to summarise, how often, and where. */
export interface SummarySaverHookOptions extends SavePeriod, SummaryOptions {
  readonly scalars?: TaggedFetches | undefined;
  readonly histograms?: TaggedFetches | undefined;
}

type Summaries = { readonly scalars: Record<string, number>; readonly histograms: Record<string, number | Value> };

/** Writes scalars and histograms, on the first run and then periodically, under the step that the run completes. */
export class SummarySaverHook implements Hook {
  readonly name = 'SummarySaverHook';
  readonly #options: SummarySaverHookOptions;
  readonly #timer: SecondOrStepTimer;
  readonly #destination: SummaryDestination;
  #request: RunArgs | undefined;

  constructor(options: SummarySaverHookOptions) {
    const tagged = { scalars: isTaggedFetches, histograms: isTaggedFetches };
    checkOptions(this.name, options, { ...tagged, ...SAVE_PERIOD_RULES, ...SUMMARY_RULES });
    if (!(options.scalars ?? options.histograms)) {
      throw new InvalidArgumentError(`${this.name} has nothing to save. Give it "scalars" or "histograms".`);
    }
    this.#options = options;
    this.#timer = saveTimer(this.name, options);
    this.#destination = new SummaryDestination(this.name, options);
  }

  begin(): void {
    this.#timer.reset();
  }

  afterCreateSession(session: Session): void {
    const scalars = resolveTags(this.#options.scalars ?? [], session);
    const histograms = resolveTags(this.#options.histograms ?? [], session);
    for (const [tag, fetch] of scalars) {
      if (session.rankOf(fetch) === 0) continue;
      throw new InvalidArgumentError(`${this.name}: "${tag}" is not a scalar. Reduce it, or put it in "histograms".`);
    }
    this.#request = { fetches: { scalars: Object.fromEntries(scalars), histograms: Object.fromEntries(histograms) } };
    this.#timer.useClock(session.clock);
    this.#destination.open(session);
  }

  beforeRun(context: RunContext): RunArgs | undefined {
    return this.#timer.shouldTriggerForStep(context.globalStep + 1) ? this.#request : undefined;
  }

  afterRun(context: RunContext, { results }: { readonly results: Summaries | undefined }): void {
    if (!results) return;
    const { globalStep } = context;
    const writer = this.#destination.writer ?? context.writer;
    this.#timer.updateLastTriggeredStep(globalStep);
    if (Object.keys(results.scalars).length > 0) writer.scalars(globalStep, results.scalars);
    for (const [tag, values] of Object.entries(results.histograms)) {
      writer.histogram(globalStep, tag, typeof values === 'number' ? [values] : values);
    }
  }

  end(): void {
    this.#timer.reset();
  }

  saveState(): TimerState {
    this.#destination.flush();
    return this.#timer.saveState();
  }

  restoreState(state: TimerState): void {
    this.#timer.restoreState(state);
  }

  close(): void {
    this.#destination.close();
  }
}
