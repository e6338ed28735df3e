import type { Diagnosis } from '../runtime/diagnosis.js';
import { NanLossError } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { checkOptions, is } from '../runtime/options.js';
import type { Value } from '../runtime/value.js';
import { type Fetches, isSingleFetch } from '../session/fetch.js';
import type { Hook, RunArgs, RunContext } from '../session/hook.js';
import { divergenceError, NOTHING_CHANGED, warnOfDivergence } from './reporting/divergence.js';

const REMEDY = 'Lower the learning rate, clip the gradients, or look for NaN in the input.';

/** What the NaN guard watches, and what it does on divergence. */
export interface NanTensorHookOptions {
  readonly lossTensor: Fetches;
  /** If true (the default), divergence throws a `NanLossError`. If false, it stops the run with a warning. */
  readonly failOnNanLoss?: boolean | undefined;
}

/**
 * Ends a run whose loss or gradients are NaN or infinite, before the step changes any variable. Its error or warning
 * names the op, the source line, the layer and the rows of the batch.
 *
 * @example
 * const guard = new NanTensorHook({ lossTensor: 'loss', failOnNanLoss: false });
 * await estimator.train(input, { maxSteps: 1000, hooks: [guard] });
 */
export class NanTensorHook implements Hook {
  readonly name = 'NanTensorHook';
  readonly handlesDivergence: boolean;
  readonly lossTensor: Fetches;
  readonly #request: RunArgs;
  #hasStopped = false;

  constructor(options: NanTensorHookOptions) {
    checkOptions('NanTensorHook', options, { lossTensor: is.required(isSingleFetch), failOnNanLoss: is.boolean });
    this.lossTensor = options.lossTensor;
    this.#request = { fetches: options.lossTensor };
    this.handlesDivergence = options.failOnNanLoss === false;
  }

  beforeRun(): RunArgs {
    this.#hasStopped = false;
    return this.#request;
  }

  onDivergence({ writer }: RunContext, diagnosis: Diagnosis): 'stop' {
    if (!this.handlesDivergence) throw divergenceError(writer, diagnosis);
    warnOfDivergence(writer, diagnosis, { action: 'stop', outcome: `${NOTHING_CHANGED} Training stops here.` });
    this.#hasStopped = true;
    return 'stop';
  }

  /** Catches what the step's own check cannot: a loss that is not the minimized one, and any in a synchronous cluster. */
  afterRun(context: RunContext, { results }: { readonly results: number | Value }): void {
    const loss = typeof results === 'number' ? results : (results.data.find((each) => !Number.isFinite(each)) ?? 0);
    if (Number.isFinite(loss) || context.isSkipped || this.#hasStopped) return;
    const divergence = `Training diverged at step ${context.globalStep}: the loss is ${loss}.`;
    if (!this.handlesDivergence) throw new NanLossError(`${divergence} ${REMEDY}`);
    log.warn(`${divergence} ${REMEDY}`);
    context.requestStop(divergence);
  }
}
