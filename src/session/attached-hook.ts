// A hook inside one session: its methods, wrapped to say where an error came from and to be timed on request.
import { InvalidArgumentError } from '../runtime/errors.js';
import { isPromise } from '../runtime/promises.js';
import { describeValue } from '../runtime/wording.js';
import type { Fetches } from './fetch.js';
import type { Hook, RunArgs } from './hook.js';
import { checkHook, HOOK_METHODS, type HookMethod, hasMethod, hookName } from './hook-checks.js';
import type { Stopwatch } from './stopwatch.js';

/** Attached as `hookstep` to an error that a hook threw. */
export interface HookErrorInfo {
  /** The hook's name. */
  readonly hook: string;
  readonly method: string;
  readonly globalStep: number;
}

/** Throws the same error, marked with its origin. The innermost hook is the one to blame. */
export function rethrowFrom(origin: HookErrorInfo, error: unknown): never {
  // Reflect.set lets a frozen error pass as it is.
  if (typeof error === 'object' && error !== null && !('hookstep' in error)) Reflect.set(error, 'hookstep', origin);
  throw error;
}

/** What the wrappers need of the session. */
export interface HookHost {
  readonly globalStep: number;
  readonly stopwatch: Stopwatch;
}

type Method = (...args: unknown[]) => unknown;

export class AttachedHook {
  readonly name: string;
  /** `undefined` for each method that the hook lacks. */
  readonly methods: Pick<Hook, HookMethod>;
  /** What it asked of the current run, and where among the run's leaves that starts. */
  fetches: Fetches;
  firstLeaf = 0;
  /** For a hook with `every`: the step or the time at which it is next due. */
  dueAt = 0;

  constructor(
    readonly hook: Hook,
    private readonly host: HookHost,
  ) {
    checkHook(hook);
    this.name = hookName(hook);
    this.methods = Object.fromEntries(
      HOOK_METHODS.map((method) => [method, hasMethod(hook, method) ? this.#wrap(method) : undefined]),
    );
  }

  /** Refuses `{ loss }` where `{ fetches: { loss } }` was meant. */
  checkRequest(request: RunArgs): void {
    let stray = typeof request === 'object' ? undefined : describeValue(request);
    for (const key in request) if (key !== 'fetches' && key !== 'feeds') stray ??= `an object with "${key}"`;
    if (stray === undefined) return;
    throw new InvalidArgumentError(
      `The hook "${this.name}" returned ${stray} from beforeRun. Return { fetches, feeds }, either of them, or nothing.`,
    );
  }

  #wrap(method: HookMethod): Method {
    const { hook, host, name } = this;
    const call = (hook[method] as Method).bind(hook);
    const rethrow = (error: unknown): never => rethrowFrom({ hook: name, method, globalStep: host.globalStep }, error);
    const blamed = (result: unknown): unknown => (isPromise(result) ? result.then(undefined, rethrow) : result);
    if (method !== 'beforeRun' && method !== 'afterRun' && method !== 'betweenRuns') {
      return (...args) => {
        try {
          return blamed(call(...args));
        } catch (error) {
          return rethrow(error);
        }
      };
    }
    // These run on every step, where gathering and spreading arguments would cost more than most hooks do.
    const { stopwatch } = host;
    return (context, values) => {
      try {
        const isTimed = stopwatch.running;
        return blamed(isTimed ? stopwatch.timeHook(name, method, call, [context, values]) : call(context, values));
      } catch (error) {
        return rethrow(error);
      }
    };
  }
}
