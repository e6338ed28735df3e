// Checks an estimator's lists of hooks, and calls the factories in them.
import { is, type Rule } from '../runtime/options.js';
import type { Hook, HookOrFactory } from '../session/hook.js';
import { checkHook } from '../session/hook-checks.js';

/** Hooks and factories of either kind. `EstimatorHooks` is the exact type, which refers to the estimator itself. */
export type GivenHooks = readonly object[];

/** Joins the lists, and calls their estimator factories. Tensor factories are left to the session. */
export type HookMaker = (...lists: (GivenHooks | undefined)[]) => HookOrFactory[];

/** The session validates each hook, and gives a better error message than a rule could. */
export const isHookList: Rule = { ...is.listOf(is.anything), expected: 'a list of hooks' };

/**
 * Validates hooks now, rather than when the session opens. The hooks that factories will create cannot be checked yet.
 */
export function checkHooksAhead(hooks: GivenHooks): void {
  const isFactory = (each: unknown): boolean =>
    is.object.accepts(each) &&
    ['createFromEstimator', 'createFromTensors', 'toHook'].some((key) => key in (each as object));
  for (const hook of hooks) if (!isFactory(hook)) checkHook(hook as Hook);
}

export function hookMakerFor(estimator: object): HookMaker {
  type Factory = { createFromEstimator?(estimator: object): Hook } | null;
  return (...lists) =>
    lists.flatMap((list) => list ?? []).map((each) => (each as Factory)?.createFromEstimator?.(estimator) ?? each);
}
