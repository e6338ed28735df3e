import { OutOfRangeError } from '../runtime/errors.js';
import { checkOptions, is } from '../runtime/options.js';
import type { Fetches, Results } from '../session/fetch.js';
import type { Feeds, Hook, Session } from '../session/hook.js';

/** What to fetch at the end of a run, and what to feed for it. */
export interface FinalOpsHookOptions<F extends Fetches = Fetches> {
  readonly finalOps?: F;
  readonly finalOpsFeedDict?: Feeds | undefined;
}

/** Computes `finalOps` once, when the run has finished cleanly. */
export class FinalOpsHook<const F extends Fetches = Fetches> implements Hook {
  readonly name = 'FinalOpsHook';
  readonly #options: FinalOpsHookOptions<F>;
  #values: Results<F> | undefined;

  constructor(options: FinalOpsHookOptions<F>) {
    checkOptions('FinalOpsHook', options, { finalOps: is.anything, finalOpsFeedDict: is.object });
    this.#options = options;
  }

  /** The results of `finalOps`, once the run has ended. */
  get finalOpsValues(): Results<F> | undefined {
    return this.#values;
  }

  begin(): void {
    this.#values = undefined;
  }

  async end(session: Session): Promise<void> {
    const { finalOps, finalOpsFeedDict } = this.#options;
    if (finalOps === undefined) return;
    try {
      this.#values = await session.run<F>(finalOps, finalOpsFeedDict);
    } catch (cause) {
      if (!(cause instanceof OutOfRangeError)) throw cause;
      throw new OutOfRangeError(
        'FinalOpsHook: "finalOps" needs a batch, but the input has ended. ' +
          'Fetch only what variables hold, or give the inputs in "finalOpsFeedDict".',
        { cause },
      );
    }
  }
}
