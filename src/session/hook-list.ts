// A session's hooks, in order. Each call to one is wrapped, to say where an error came from and to be timed on request.
import { unlessStalled } from '#platform/runtime/host';
import { InterruptedError, InvalidArgumentError, messageOf } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { isPromise } from '../runtime/promises.js';
import { describeValue } from '../runtime/wording.js';
import { PausedWhileWaiting } from './ending.js';
import type { Fetches } from './fetch.js';
import type { GraphBuilder, Hook, HookOrFactory, RunArgs, RunContext, TensorHookFactory } from './hook.js';
import { checkHook, HOOK_METHODS, type HookMethod, hasMethod, hookName } from './hook-checks.js';
import type { Stopwatch } from './stopwatch.js';

/** Attached as `hookstep` to an error that a hook threw. */
export interface HookErrorInfo {
  /** The hook's name. */
  readonly hook: string;
  readonly method: string;
  readonly globalStep: number;
}

/** Throws the same error, marked with its origin. An error that is marked already keeps its innermost origin. */
export function rethrowFrom(origin: HookErrorInfo, error: unknown): never {
  // Reflect.set leaves a frozen error as it is, where an assignment would throw. An interruption is not attributed to
  // any hook.
  if (error instanceof InterruptedError) throw error;
  if (typeof error === 'object' && error !== null && !('hookstep' in error)) Reflect.set(error, 'hookstep', origin);
  throw error;
}

/** Calls a factory, or a callback's `toHook`. A hook is returned as it is. */
export function toHook(given: HookOrFactory, tensors: GraphBuilder['tensors']): Hook {
  const maker = given as Partial<TensorHookFactory & { toHook(): Hook }> | null | undefined;
  const hook = maker?.createFromTensors?.(tensors) ?? maker?.toHook?.() ?? (given as Hook);
  checkHook(hook);
  return hook;
}

type Method = (...args: unknown[]) => unknown;

export class AttachedHook {
  readonly name: string;
  /** `undefined` for each method that the hook lacks. */
  readonly methods: Pick<Hook, HookMethod>;
  #fetches: Fetches;
  #firstLeaf = 0;

  constructor(
    readonly hook: Hook,
    readonly context: RunContext,
    stopwatch: Stopwatch,
  ) {
    this.name = hookName(hook);
    this.methods = Object.fromEntries(
      HOOK_METHODS.map((method) => [method, hasMethod(hook, method) ? this.#wrap(method, stopwatch) : undefined]),
    );
  }

  /** The fetches that the hook requested for the current run. */
  get fetches(): Fetches {
    return this.#fetches;
  }

  /** Where those fetches start among the run's leaves. */
  get firstLeaf(): number {
    return this.#firstLeaf;
  }

  /** Records what `beforeRun` returned. Refuses `{ loss }` where `{ fetches: { loss } }` was meant. */
  takeRequest(request: RunArgs | null | undefined | void, firstLeaf: number): void {
    this.#fetches = request ? request.fetches : undefined;
    this.#firstLeaf = firstLeaf;
    if (!request) return;
    let stray = typeof request === 'object' ? undefined : describeValue(request);
    for (const key in request) if (key !== 'fetches' && key !== 'feeds') stray ??= `an object with "${key}"`;
    if (stray === undefined) return;
    throw new InvalidArgumentError(
      `The hook "${this.name}" returned ${stray} from beforeRun. Return { fetches, feeds }, either of them, or nothing.`,
    );
  }

  #wrap(method: HookMethod, stopwatch: Stopwatch): Method {
    const { hook, context, name } = this;
    const call = (hook[method] as Method).bind(hook);
    const origin = `${method} of the hook "${name}"`;
    const rethrow = (error: unknown): void => {
      // After a step, the other hooks must still have their turn before the run pauses.
      if (error instanceof PausedWhileWaiting && method !== 'beforeRun') return;
      rethrowFrom({ hook: name, method, globalStep: context.globalStep }, error);
    };
    const watched = (result: unknown): unknown =>
      isPromise(result) ? unlessStalled(result, origin).then(undefined, rethrow) : result;
    const isTimed = method === 'beforeRun' || method === 'afterRun' || method === 'betweenRuns';
    // No method has more than two arguments, and gathering them in a list would cost more than most hooks do.
    return (first, second) => {
      try {
        const timed = isTimed && stopwatch.running;
        return watched(timed ? stopwatch.timeHook(name, method, call, [first, second]) : call(first, second));
      } catch (error) {
        return rethrow(error);
      }
    };
  }
}

export class HookList {
  readonly all: readonly AttachedHook[];
  readonly #begun: AttachedHook[] = [];

  constructor(hooks: readonly AttachedHook[]) {
    this.all = [...hooks.filter(({ hook }) => !hook.runsLast), ...hooks.filter(({ hook }) => hook.runsLast)];
  }

  async begin(graph: GraphBuilder): Promise<void> {
    for (const each of this.all) {
      this.#begun.push(each);
      await each.methods.begin?.(graph);
    }
  }

  /** Calls each hook in turn. If one throws, the rest are not called. */
  async each(call: (methods: AttachedHook['methods'], context: RunContext) => unknown): Promise<void> {
    for (const { methods, context } of this.all) {
      const done = call(methods, context);
      if (isPromise(done)) await done;
    }
  }

  /** Closes every hook that began, whatever throws. The run's own error matters more than one from closing. */
  async close(runError?: unknown): Promise<void> {
    let firstError = runError;
    for (const { methods, name } of this.#begun.splice(0)) {
      try {
        await methods.close?.(runError);
      } catch (error) {
        firstError ??= error;
        if (error !== firstError) log.warn(`The hook "${name}" also failed as it closed: ${messageOf(error)}`);
      }
    }
    if (firstError !== runError) throw firstError;
  }
}
