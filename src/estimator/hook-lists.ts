// What may stand in an estimator's lists of hooks.
import { is, type Rule } from '../runtime/options.js';
import type { Hook, HookOrFactory } from '../session/hook.js';
import { checkHook } from '../session/hook-checks.js';
import type { Estimator } from './estimator.js';

/** Makes a hook from the estimator, afresh for each call. It may stand in any of an estimator's lists of hooks. */
export abstract class EstimatorHookFactory {
  abstract createFromEstimator(estimator: Estimator): Hook;
}

/** Hooks, and factories of either kind. */
export type EstimatorHooks = readonly (HookOrFactory | EstimatorHookFactory)[];

/** The session checks each hook, and has more to say about a wrong one than a rule could. */
export const isHookList: Rule = { ...is.listOf(is.anything), expected: 'a list of hooks' };

/** Checks now the hooks that a session would check only when it opens. What a factory will make cannot be seen yet. */
export function checkHooksAhead(hooks: EstimatorHooks): void {
  const isFactory = (each: unknown): boolean =>
    is.object.accepts(each) &&
    ['createFromEstimator', 'createFromTensors', 'toHook'].some((key) => key in (each as object));
  for (const hook of hooks) if (!isFactory(hook)) checkHook(hook as Hook);
}

/** Joins the lists, and calls their estimator factories. Tensor factories are the session's to call. */
export function createHooks(estimator: Estimator, ...lists: (EstimatorHooks | undefined)[]): HookOrFactory[] {
  return lists
    .flatMap((list) => list ?? [])
    .map((each) => (each as Partial<EstimatorHookFactory> | null)?.createFromEstimator?.(estimator) ?? (each as Hook));
}
