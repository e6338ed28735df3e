// A session's hooks in their order, and the calls that go to all of them outside the step.
import { messageOf } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import type { SavedState } from '../runtime/saved-state.js';
import { AttachedHook, type HookHost } from './attached-hook.js';
import type { GraphBuilder, Hook, HookOrFactory, TensorHookFactory } from './hook.js';
import { withStateKeys } from './state-keys.js';

type Announcement = 'afterCreateSession' | 'afterEvaluation' | 'afterCheckpoint' | 'end';

export class HookList {
  #all: AttachedHook[] = [];
  readonly #begun: AttachedHook[] = [];
  /** Kept for the hooks that this session lacks, which a later call may bring back. */
  #restored: Readonly<Record<string, SavedState>> = {};

  get all(): readonly AttachedHook[] {
    return this.#all;
  }

  /** Checks every hook before any of them begins. */
  attach(given: readonly HookOrFactory[], tensors: GraphBuilder['tensors'], host: HookHost): void {
    const hooks = given.map((each) => new AttachedHook(toHook(each, tensors), host));
    this.#all = [...hooks.filter(({ hook }) => !hook.runsLast), ...hooks.filter(({ hook }) => hook.runsLast)];
  }

  async begin(graph: GraphBuilder): Promise<void> {
    for (const each of this.#all) {
      this.#begun.push(each);
      await each.methods.begin?.(graph);
    }
  }

  /** Calls the method on each hook in turn. One that throws ends the round. */
  async announce<Method extends Announcement>(
    method: Method,
    ...args: Parameters<NonNullable<Hook[Method]>>
  ): Promise<void> {
    for (const { methods } of this.#all) {
      const call = methods[method] as ((...given: typeof args) => unknown) | undefined;
      if (call) await call(...args);
    }
  }

  async saveStates(): Promise<Record<string, SavedState>> {
    const states: Record<string, SavedState> = { ...this.#restored };
    for (const [key, { methods }] of this.#stateful()) states[key] = (await methods.saveState?.()) as SavedState;
    return states;
  }

  async restoreStates(states: Readonly<Record<string, SavedState>>): Promise<void> {
    this.#restored = states;
    for (const [key, { methods }] of this.#stateful()) {
      if (states[key] !== undefined) await methods.restoreState?.(structuredClone(states[key]));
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

  #stateful(): [key: string, hook: AttachedHook][] {
    const keepers = this.#all.filter(({ methods }) => methods.saveState || methods.restoreState);
    return withStateKeys(keepers, ({ name }) => name);
  }
}

function toHook(given: HookOrFactory, tensors: GraphBuilder['tensors']): Hook {
  const maker = given as Partial<TensorHookFactory & { toHook(): Hook }> | null | undefined;
  return maker?.createFromTensors?.(tensors) ?? maker?.toHook?.() ?? (given as Hook);
}
