import { checkOptions, is } from '../runtime/options.js';
import { type MaybePromise, whenReady } from '../runtime/promises.js';
import type { Feeds, Hook, RunArgs, RunContext } from '../session/hook.js';

/** The options of {@link FeedFnHook}. */
export interface FeedFnHookOptions {
  /**
   * Called once before each run. Derive the feeds from `context.globalStep`, so that a resumed run gets the same ones.
   */
  readonly feedFn: (context: RunContext) => MaybePromise<Feeds>;
}

/** Feeds every run with what a function returns. */
export class FeedFnHook implements Hook {
  readonly name = 'FeedFnHook';
  readonly #feedFn: FeedFnHookOptions['feedFn'];

  constructor(options: FeedFnHookOptions) {
    checkOptions('FeedFnHook', options, { feedFn: is.required(is.function) });
    this.#feedFn = options.feedFn;
  }

  beforeRun(context: RunContext): MaybePromise<RunArgs> {
    return whenReady(this.#feedFn(context), (feeds) => ({ feeds }));
  }
}
