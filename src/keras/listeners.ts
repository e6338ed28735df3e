// Sorts what a call was given into callbacks and session hooks, whichever list each came in, and checks the callbacks.
import * as tf from '@tensorflow/tfjs';
import { InvalidArgumentError } from '../runtime/errors.js';
import { checkArgument, is, type Rules } from '../runtime/options.js';
import { describeValue, listNames } from '../runtime/wording.js';
import type { HookOrFactory } from '../session/hook.js';
import { HOOK_METHODS, hookName, refuseNearMisses } from '../session/hook-checks.js';
import type { Listener } from './callback-list.js';
import { type CallbackEvents, EVENT_NAMES } from './events.js';

/** A `Callback`, one of TF.js's, or a plain object with some of their methods. A session hook is accepted too. */
export type CallbackLike = (Partial<CallbackEvents> & Pick<tf.CustomCallbackArgs, 'onYield'>) | HookOrFactory;

/** Callbacks, hooks and verbosity. */
export interface ListenerArgs {
  /** The callbacks, which are called in order. */
  readonly callbacks?: CallbackLike | readonly CallbackLike[] | undefined;
  /** Session hooks. They may fetch `loss`, each compiled metric, `features`, `labels`, `predictions` and the weights. */
  readonly hooks?: readonly HookOrFactory[] | undefined;
  /** 0 is silent, 1 shows a progress bar, and 2 a line for each epoch. The default is 1 in training, and otherwise 0. */
  readonly verbose?: number | boolean | undefined;
}

export const LISTENER_RULES: Rules<ListenerArgs> = {
  callbacks: is.either(is.object, is.listOf(is.anything)),
  hooks: is.listOf(is.anything),
  verbose: is.oneOf(0, 1, 2, false, true),
};

const HOOK_ONLY = [...HOOK_METHODS, 'createFromTensors', 'createFromEstimator'].filter(
  (method) => !['saveState', 'restoreState', 'close'].includes(method),
);

export function sortListeners(
  { callbacks = [], hooks = [] }: ListenerArgs,
  yieldEvery?: tf.ModelFitArgs['yieldEvery'],
): { callbacks: Listener[]; hooks: HookOrFactory[] } {
  const given: object[] = [callbacks].flat();
  for (const each of given) checkIsObject(each);
  const isCallback = (each: object): boolean => EVENT_NAMES.some((event) => event in each);
  const isHook = (each: object): boolean => !isCallback(each) && HOOK_ONLY.some((method) => method in each);
  const misplaced = hooks.filter((each) => is.object.accepts(each) && isCallback(each));
  const listeners: Listener[] = [...given.filter((each) => !isHook(each)), ...misplaced];
  for (const listener of listeners) checkMethods(listener);
  return {
    callbacks: listeners.flatMap((listener) => [listener, ...yieldListener(listener, yieldEvery)]),
    hooks: [...given.filter(isHook), ...hooks.filter((each) => !misplaced.includes(each))],
  };
}

/** The loop yields by itself, so `yieldEvery` only sets how often TF.js's `onYield` is called. */
function yieldListener(listener: object, yieldEvery: tf.ModelFitArgs['yieldEvery']): Listener[] {
  const { onYield } = listener as tf.CustomCallbackArgs;
  return onYield ? [new tf.CustomCallback({ onYield: onYield.bind(listener) }, yieldEvery) as object] : [];
}

function checkIsObject(callback: unknown): void {
  if (is.object.accepts(callback)) return;
  const remedy = typeof callback === 'function' ? ' Construct it with new, or give { onEpochEnd: yourFunction }.' : '';
  throw new InvalidArgumentError(`A callback is an object with methods, but got ${describeValue(callback)}.${remedy}`);
}

/** A misspelt event would otherwise be silently ignored. */
function checkMethods(callback: Listener): void {
  const owner = `The callback "${hookName(callback)}"`;
  for (const event of EVENT_NAMES) {
    if (callback[event] != null) checkArgument(`${owner}: ${event}`, callback[event], is.function);
    const synonym = event.replace('Begin', 'Start');
    if (synonym === event || !(synonym in callback)) continue;
    throw new InvalidArgumentError(`${owner} has "${synonym}", which is no event. Name it "${event}".`);
  }
  refuseNearMisses(owner, callback, EVENT_NAMES);
  const hookMethod = HOOK_METHODS.find((method) => /^(before|after|between)/.test(method) && method in callback);
  if (hookMethod) {
    throw new InvalidArgumentError(`${owner} also has a hook's "${hookMethod}". Make the hook an object of its own.`);
  }
  const keys = Object.keys(callback);
  const listens = [...EVENT_NAMES, 'onYield', 'saveState', 'close'].some((method) => method in callback);
  if (listens || keys.length === 0) return;
  throw new InvalidArgumentError(
    `${owner} has ${listNames(keys)} and none of the events, which are ${listNames(EVENT_NAMES)}.`,
  );
}
