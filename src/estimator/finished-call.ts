// Whether a `trainAndEvaluate` call is the one that already finished in its folder. If so it must not train on, or a
// job that is simply started again would undo its own early stop.
import type { Hook, StopReason } from '../session/hook.js';
import { hookName } from '../session/hook-checks.js';
import { runStateOf } from '../session/run-state.js';
import { limitReached, type TrainingPlan } from './training.js';

/** What decides where a call ends, and what it leaves behind. */
export type CallTerms = {
  readonly maxSteps: number | undefined;
  /** Each hook and listener, since any may be the one that stops it. Built-in stoppers include their options. */
  readonly stoppers: readonly string[];
  readonly exporters: readonly string[];
};

export function stoppersOf({ hooks }: TrainingPlan, listenerCount: number): string[] {
  const describe = (hook: Hook & { readonly stoppingRule?: string }) => hookName(hook) + (hook.stoppingRule ?? '');
  // What is no object is no hook, as the session is about to say.
  const described = hooks.map((hook) => (hook ? describe(hook as Hook) : ''));
  return [...described, ...Array<string>(listenerCount).fill('listener')];
}

/** Whether each of `some` is among `all`, as often. */
export function areAmong(some: readonly string[], all: readonly string[]): boolean {
  const count = (list: readonly string[], item: string): number => list.filter((each) => each === item).length;
  return some.every((item) => count(some, item) <= count(all, item));
}

/**
 * Why the call takes no step, if it takes none. A stop stands until the limit or the input changes, or something that
 * could have asked for it is changed or taken away.
 */
export function standingStop(
  { checkpoint, input }: TrainingPlan,
  terms: CallTerms,
  earlier: CallTerms | undefined,
): StopReason | undefined {
  if (!checkpoint) return undefined;
  const { finished, stopReason, input: position } = runStateOf(checkpoint);
  const stands =
    finished &&
    earlier !== undefined &&
    earlier.maxSteps === terms.maxSteps &&
    position?.fingerprint === input.fingerprint &&
    (stopReason?.kind !== 'hook' || areAmong(earlier.stoppers, terms.stoppers));
  return stands ? stopReason : limitReached(checkpoint, terms.maxSteps);
}
