import { checkOptions, is } from '../runtime/options.js';
import { GLOBAL_STEP } from '../runtime/variables.js';
import type { Fetches } from '../session/fetch.js';
import type { Evaluation, GraphBuilder, Hook, RunArgs, RunContext, Session } from '../session/hook.js';
import { evaluationLabel } from '../sinks/sink.js';
import { type LoggedValue, numbersAmong } from './reporting/format-value.js';
import { ProgressBar, REDRAW_EVERY_SECS } from './reporting/progress-bar.js';
import { isTaggedFetches, resolveTags, type TaggedFetches } from './reporting/tagged-fetches.js';

/** Options of {@link ProgressBarHook}. */
export interface ProgressBarHookOptions {
  /**
   * The step at which training will stop, or a function that returns it once the session exists. Without it, the bar
   * does not show the remaining time.
   */
  readonly lastStep?: number | (() => number | undefined) | undefined;
  /** The scalars to show. The default is the loss, if the graph has one. */
  readonly tensors?: TaggedFetches | undefined;
}

/**
 * Shows the step, the rate, the time left and the latest metrics on standard error: as a bar on a terminal, and as a
 * plain line every few seconds anywhere else.
 *
 * @example
 * await estimator.train(input, { maxSteps: 5000, hooks: [new ProgressBarHook({ lastStep: 5000 })] });
 */
export class ProgressBarHook implements Hook {
  readonly name = 'ProgressBarHook';
  readonly every = { secs: REDRAW_EVERY_SECS };
  readonly #options: ProgressBarHookOptions;
  #tensors: TaggedFetches = [];
  #fetches: Record<string, Fetches> = {};
  #trained: Record<string, number> = {};
  #evaluated: Record<string, number> = {};
  #shown: { bar: ProgressBar; session: Session } | undefined;

  constructor(options: ProgressBarHookOptions = {}) {
    checkOptions(this.name, options, {
      lastStep: is.either(is.nonNegativeInteger, is.function),
      tensors: isTaggedFetches,
    });
    this.#options = options;
  }

  begin({ tensors }: GraphBuilder): void {
    this.#tensors = this.#options.tensors ?? ('loss' in tensors ? ['loss'] : []);
    this.#trained = {};
    this.#evaluated = {};
  }

  afterCreateSession(session: Session): void {
    this.#fetches = Object.fromEntries(resolveTags(this.#tensors, session));
    const { lastStep } = this.#options;
    const last = typeof lastStep === 'function' ? lastStep() : lastStep;
    this.#shown ??= { bar: new ProgressBar({ clock: session.clock, first: session.globalStep, last }), session };
  }

  beforeRun(): RunArgs {
    return { fetches: this.#fetches };
  }

  afterRun({ globalStep }: RunContext, { results }: { readonly results: Record<string, LoggedValue> }): void {
    this.#trained = numbersAmong(Object.entries(results));
    this.#shown?.bar.update(globalStep, { ...this.#trained, ...this.#evaluated });
  }

  afterEvaluation(_context: RunContext, { name, metrics }: Evaluation): void {
    for (const [metric, value] of Object.entries(metrics)) {
      if (metric !== GLOBAL_STEP) this.#evaluated[`${evaluationLabel(name)}/${metric}`] = value;
    }
  }

  close(): void {
    this.#shown?.bar.finish(this.#shown.session.globalStep, { ...this.#trained, ...this.#evaluated });
    this.#shown = undefined;
  }
}
