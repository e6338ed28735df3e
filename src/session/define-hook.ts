import { InvalidArgumentError } from '../runtime/errors.js';
import { checkOptions, is, type Rule, rule } from '../runtime/options.js';
import { type MaybePromise, whenReady } from '../runtime/promises.js';
import { isOutlet } from '../sinks/sink.js';
import type { Fetches, Results } from './fetch.js';
import type { Hook, HookState, RunArgs, RunContext } from './hook.js';
import { checkHook, HOOK_METHODS, type HookMethod, hookName } from './hook-checks.js';
import type { ResultsOfRequest } from './session-run-hook.js';

type Request = RunArgs | null | undefined | void;

/** A hook whose `afterRun` is typed by its fixed `fetches`, or else by what its `beforeRun` returns. */
export interface HookDefinition<F extends Fetches, R extends MaybePromise<Request>, State extends HookState = HookState>
  extends Omit<Hook, 'beforeRun' | 'afterRun' | 'saveState' | 'restoreState'> {
  /** Fetched on every step when the hook is due. */
  readonly fetches?: F;
  beforeRun?(context: RunContext): R;
  afterRun?(
    context: RunContext,
    values: { readonly results: [F] extends [undefined] ? ResultsOfRequest<Awaited<R>> : Results<F> },
  ): MaybePromise<unknown>;
  saveState?(): MaybePromise<State>;
  restoreState?(state: State): MaybePromise<unknown>;
}

const methodRules = Object.fromEntries(HOOK_METHODS.map((method) => [method, is.function])) as Record<HookMethod, Rule>;

/**
 * Creates a hook from a plain object. It infers the type of `results` from the hook's fetches, and the type of its
 * state.
 *
 * @example
 * const stopWhenSmall = defineHook({
 *   every: { steps: 50 },
 *   fetches: { loss: 'loss' },
 *   afterRun({ requestStop }, { results }) {
 *     if (results.loss < 1e-4) requestStop('the loss is small enough');
 *   },
 * });
 * await fit(model, x, y, { epochs: 500, hooks: [stopWhenSmall] });
 */
export function defineHook<
  const F extends Fetches = undefined,
  const R extends MaybePromise<Request> = undefined,
  State extends HookState = HookState,
>(definition: HookDefinition<F, R, State>): Hook {
  checkOptions('defineHook', definition, {
    ...methodRules,
    name: is.nonEmptyString,
    settings: is.anything,
    every: is.object,
    runsLast: is.boolean,
    isIdle: rule('a getter of a class or a plain object, since defineHook would read it only once', () => false),
    savesTo: is.nonEmptyString,
    saveNow: is.function,
    delegates: is.listOf(is.object),
    handlesDivergence: is.boolean,
    lossTensor: is.anything,
    lossLimit: is.anything,
    outlets: is.listOf(isOutlet),
    fetches: is.anything,
  });
  const { fetches, ...rest } = definition;
  const hook: Hook = rest;
  checkHook(hook);
  if (fetches === undefined) return hook;

  const { beforeRun } = hook;
  const fixed: RunArgs = { fetches };
  if (!beforeRun) return { ...hook, beforeRun: () => fixed };
  const withFetches = (request: Request): RunArgs => {
    if (request?.fetches === undefined) return { ...request, fetches };
    throw new InvalidArgumentError(
      `The hook "${hookName(hook)}" has fixed "fetches", and its beforeRun returned more. Give them in one place.`,
    );
  };
  return {
    ...hook,
    beforeRun(context) {
      return whenReady(beforeRun.call(this, context), withFetches);
    },
  };
}
