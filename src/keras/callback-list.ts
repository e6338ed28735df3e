// The callbacks of one call: ours, TF.js's and plain objects. An event costs only the calls of those that listen to it,
// and nothing is awaited until one of them returns a promise.
import * as tf from '@tensorflow/tfjs';
import { isPromise } from '../runtime/promises.js';
import { rethrowFrom } from '../session/attached-hook.js';
import type { Hook, HookState } from '../session/hook.js';
import { hookName } from '../session/hook-checks.js';
import { withStateKeys } from '../session/state-keys.js';
import { stateOfEarlyStopping } from '../trace/stock/early-stopping.js';
import { CallbackEvents, type EventName } from './events.js';
import { type Host, replaceHost } from './host.js';

/** Whatever has some of a callback's members. */
export type Listener = Partial<CallbackEvents> &
  Pick<Hook, 'name' | 'saveState' | 'restoreState' | 'close'> & {
    setModel?(model: Host['model']): void;
    setParams?(params: Host['params']): void;
  };

type Emitted = Exclude<EventName, 'onBatchBegin' | 'onBatchEnd'>;
type Emit<Event extends Emitted> = (...args: Parameters<CallbackEvents[Event]>) => Promise<void> | undefined;

const ALIASES: Partial<Record<EventName, EventName>> = {
  onTrainBatchBegin: 'onBatchBegin',
  onTrainBatchEnd: 'onBatchEnd',
};

/** The method under which the callback listens to `event`, other than a base class's empty one. */
function methodFor(callback: Listener, event: EventName): EventName | undefined {
  const bases: Partial<CallbackEvents>[] = [CallbackEvents.prototype, tf.Callback.prototype];
  return [event, ALIASES[event]].find(
    (name) => name && callback[name] && bases.every((base) => base[name] !== callback[name]),
  );
}

function introduce(callback: Listener, { params, model }: Host): void {
  callback.setParams?.(params);
  callback.setModel?.(model);
}

export class CallbackList {
  readonly #callbacks: readonly Listener[];
  #host: Host | undefined;
  /** For each callback, the call that it was already part of: a callback may evaluate with itself as a listener. */
  #outerHosts: (Host | undefined)[] = [];

  constructor(callbacks: readonly Listener[]) {
    this.#callbacks = callbacks;
  }

  attach(host: Host): void {
    this.#host = host;
    this.#outerHosts = this.#callbacks.map((callback) => replaceHost(callback, host));
    for (const callback of this.#callbacks) introduce(callback, host);
  }

  /** A function that raises `event`, or `undefined` if nothing listens to it. */
  emitter<Event extends Emitted>(event: Event): Emit<Event> | undefined {
    const listeners = this.#callbacks.flatMap((callback) => {
      const method = methodFor(callback, event);
      if (!method) return [];
      return { callback, method, call: (callback[method] as (...args: unknown[]) => unknown).bind(callback) };
    });
    if (listeners.length === 0) return undefined;

    const blame = (place: number, error: unknown): never => {
      const { callback, method } = listeners[place]!;
      return rethrowFrom({ hook: hookName(callback), method, globalStep: this.#host!.session.globalStep }, error);
    };
    const callFrom = (start: number, first: unknown, second: unknown): Promise<void> | undefined => {
      for (let place = start; place < listeners.length; place++) {
        let result: unknown;
        try {
          result = listeners[place]!.call(first, second);
        } catch (error) {
          blame(place, error);
        }
        if (!isPromise(result)) continue;
        return Promise.resolve(result).then(
          () => callFrom(place + 1, first, second),
          (error) => blame(place, error),
        );
      }
      return undefined;
    };
    return ((first: unknown, second: unknown) => callFrom(0, first, second)) as unknown as Emit<Event>;
  }

  /** For an event that comes once. */
  async emit<Event extends Emitted>(event: Event, ...args: Parameters<CallbackEvents[Event]>): Promise<void> {
    await this.emitter(event)?.(...args);
  }

  async saveStates(): Promise<Record<string, HookState>> {
    const states: Record<string, HookState> = {};
    for (const [key, callback] of this.#stateful()) states[key] = await callback.saveState?.();
    return states;
  }

  async restoreStates(states: Readonly<Record<string, HookState>>): Promise<void> {
    for (const [key, callback] of this.#stateful()) {
      if (states[key] !== undefined) await callback.restoreState?.(states[key]);
    }
  }

  /** Closes every callback, whatever throws, and hands each back to the call that it may also be part of. */
  async close(error?: unknown): Promise<void> {
    if (!this.#host) return;
    const errors: unknown[] = [];
    for (const [place, callback] of [...this.#callbacks.entries()].reverse()) {
      const outer = this.#outerHosts[place];
      try {
        if (!outer) await callback.close?.(error);
      } catch (fromClose) {
        errors.push(fromClose);
      }
      replaceHost(callback, outer);
      if (outer) introduce(callback, outer);
    }
    this.#host = undefined;
    if (errors.length > 0) throw errors[0];
  }

  #stateful(): [key: string, callback: Listener][] {
    const keepers = this.#callbacks
      .map((callback) => (callback instanceof tf.EarlyStopping ? stateOfEarlyStopping(callback) : callback))
      .filter(({ saveState }) => saveState);
    return withStateKeys<Listener>(keepers, hookName);
  }
}
