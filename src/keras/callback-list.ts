// The callbacks of one call: ours, TF.js's and plain objects. An event costs only the calls of those that listen to it,
// and nothing is awaited until one of them returns a promise.
import * as tf from '@tensorflow/tfjs';
import { unlessStalled } from '#platform/runtime/host';
import type { Diagnosis } from '../runtime/diagnosis.js';
import { isPromise, type MaybePromise } from '../runtime/promises.js';
import type { DivergenceAction, Hook } from '../session/hook.js';
import { hookName } from '../session/hook-checks.js';
import { rethrowFrom } from '../session/hook-list.js';
import { HookStates, type Stateful } from '../session/hook-states.js';
import { stateOfEarlyStopping } from '../trace/tfjs/early-stopping.js';
import { CallbackEvents, type CallbackRun, type EventName } from './events.js';
import { TensorLogs, wantsTensors } from './tensor-logs.js';

/** Any object that has some of a callback's members. */
export type Listener = Partial<CallbackEvents> &
  Pick<Hook, 'name' | 'settings' | 'handlesDivergence' | 'saveState' | 'restoreState' | 'close'> & {
    onDivergence?(diagnosis: Diagnosis): MaybePromise<DivergenceAction | undefined | void>;
    setModel?(model: CallbackRun['model']): void;
    setParams?(params: CallbackRun['params']): void;
    setRun?(run: CallbackRun): void;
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

function introduce(callback: Listener, run: CallbackRun): void {
  callback.setParams?.(run.params);
  callback.setModel?.(run.model);
  callback.setRun?.(run);
}

/** The run that each callback is part of. A callback may start an evaluation with itself as a listener. */
const currentRuns = new WeakMap<Listener, CallbackRun>();

export class CallbackList {
  /** The callbacks as a checkpoint knows them. TF.js's early stopping has a stand-in that can save its state. */
  readonly identities: readonly Stateful[];
  readonly states: HookStates;
  readonly #callbacks: readonly Listener[];
  #run: CallbackRun | undefined;
  #outerRuns: (CallbackRun | undefined)[] = [];
  #stopper: Stateful | undefined;
  readonly #tensorLogs = new TensorLogs();

  constructor(callbacks: readonly Listener[]) {
    this.#callbacks = callbacks;
    this.identities = callbacks.map((each) => (each instanceof tf.EarlyStopping ? stateOfEarlyStopping(each) : each));
    const stateful = this.identities.filter(({ saveState }) => saveState);
    this.states = new HookStates(
      stateful.map((callback) => ({
        hook: callback,
        methods: {
          saveState: () => callback.saveState!(),
          restoreState: async (state) => {
            const wasStopping = this.#run?.model.stopTraining ?? false;
            await callback.restoreState?.(state);
            this.#noteStop(callback, wasStopping);
          },
        },
      })),
    );
  }

  get handlesDivergence(): boolean {
    return this.#callbacks.some(({ handlesDivergence }) => handlesDivergence);
  }

  /** A hook's `onDivergence` that gives the first answer of a callback, or `undefined` if none has the method. */
  divergenceHandler(): Hook['onDivergence'] {
    const asked = this.#callbacks.filter(({ onDivergence }) => onDivergence);
    if (asked.length === 0) return undefined;
    return async ({ requestStop }, diagnosis) => {
      for (const callback of asked) {
        const action = await callback.onDivergence!(diagnosis);
        if (action === 'stop') requestStop(diagnosis.message.split('\n')[0], callback);
        if (action !== undefined) return action;
      }
      return undefined;
    };
  }

  /** The callback that set `stopTraining`. Absent if something outside the callbacks did. */
  get stopper(): Stateful | undefined {
    return this.#stopper;
  }

  attach(run: CallbackRun): void {
    this.#run = run;
    this.#outerRuns = this.#callbacks.map((callback) => currentRuns.get(callback));
    for (const callback of this.#callbacks) {
      currentRuns.set(callback, run);
      introduce(callback, run);
    }
  }

  /** A function that raises `event`, or `undefined` if nothing listens to it. */
  emitter<Event extends Emitted>(event: Event): Emit<Event> | undefined {
    const listeners = this.#callbacks.flatMap((callback, index) => {
      const method = methodFor(callback, event);
      if (!method) return [];
      const own = (callback[method] as (...args: unknown[]) => unknown).bind(callback);
      const metricNames = () => this.#run!.params.metrics;
      const call = wantsTensors(callback, method)
        ? (this.#tensorLogs.wrap(own, method, metricNames) as typeof own)
        : own;
      return { identity: this.identities[index]!, name: hookName(callback), method, call };
    });
    if (listeners.length === 0) return undefined;

    const callFrom = (start: number, first: unknown, second: unknown): Promise<void> | undefined => {
      const { model, session } = this.#run!;
      for (let index = start; index < listeners.length; index++) {
        const { identity, name, method, call } = listeners[index]!;
        const wasStopping = model.stopTraining;
        let result: unknown;
        try {
          result = call(first, second);
        } catch (error) {
          rethrowFrom({ hook: name, method, globalStep: session.globalStep }, error);
        }
        if (isPromise(result)) {
          return unlessStalled(result, `${method} of the callback "${name}"`).then(
            () => {
              this.#noteStop(identity, wasStopping);
              return callFrom(index + 1, first, second);
            },
            (error) => rethrowFrom({ hook: name, method, globalStep: session.globalStep }, error),
          );
        }
        this.#noteStop(identity, wasStopping);
      }
      return undefined;
    };
    return ((first: unknown, second: unknown) => callFrom(0, first, second)) as unknown as Emit<Event>;
  }

  listensTo(...events: Emitted[]): boolean {
    return this.#callbacks.some((callback) => events.some((event) => methodFor(callback, event)));
  }

  /** Emits an event that occurs only once. */
  async emit<Event extends Emitted>(event: Event, ...args: Parameters<CallbackEvents[Event]>): Promise<void> {
    await this.emitter(event)?.(...args);
  }

  /** Closes every callback, even if some throw, and returns each to the outer run that it may also be part of. */
  async close(error?: unknown): Promise<void> {
    if (!this.#run) return;
    const errors: unknown[] = [];
    for (const [index, callback] of [...this.#callbacks.entries()].reverse()) {
      const outer = this.#outerRuns[index];
      if (outer) {
        currentRuns.set(callback, outer);
        introduce(callback, outer);
        continue;
      }
      try {
        await callback.close?.(error);
      } catch (fromClose) {
        errors.push(fromClose);
      }
      currentRuns.delete(callback);
    }
    this.#run = undefined;
    this.#tensorLogs.dispose();
    if (errors.length > 0) throw errors[0];
  }

  #noteStop(callback: Stateful, wasStopping: boolean): void {
    if (!wasStopping && this.#run?.model.stopTraining) this.#stopper = callback;
  }
}
