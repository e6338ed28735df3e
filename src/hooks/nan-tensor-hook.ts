import { NanLossError } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { checkOptions, is } from '../runtime/options.js';
import type { Value } from '../runtime/value.js';
import { type Fetches, isSingleFetch } from '../session/fetch.js';
import type { Hook, RunArgs, RunContext } from '../session/hook.js';

const REMEDY = 'Lower the learning rate, clip the gradients, or look for NaN in the input.';

/** What the NaN guard watches, and what it does on divergence. */
export interface NanTensorHookOptions {
  readonly lossTensor: Fetches;
  /** Whether to throw a `NanLossError`, the default, or only to stop with a warning. */
  readonly failOnNanLoss?: boolean | undefined;
}

/** Ends a run whose loss has become NaN or infinite. A saver adds the last checkpoint to the error. */
export class NanTensorHook implements Hook {
  readonly name = 'NanTensorHook';
  readonly handlesDivergence: boolean;
  readonly #request: RunArgs;

  constructor(options: NanTensorHookOptions) {
    checkOptions('NanTensorHook', options, { lossTensor: is.required(isSingleFetch), failOnNanLoss: is.boolean });
    this.#request = { fetches: options.lossTensor };
    this.handlesDivergence = options.failOnNanLoss === false;
  }

  beforeRun(): RunArgs {
    return this.#request;
  }

  afterRun(context: RunContext, { results }: { readonly results: number | Value }): void {
    const loss = typeof results === 'number' ? results : (results.data.find((each) => !Number.isFinite(each)) ?? 0);
    if (Number.isFinite(loss)) return;
    const divergence = `Training diverged at step ${context.globalStep}: the loss is ${loss}.`;
    if (!this.handlesDivergence) throw new NanLossError(`${divergence} ${REMEDY}`);
    log.warn(`${divergence} ${REMEDY}`);
    context.requestStop(divergence);
  }
}
