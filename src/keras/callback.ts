import type * as tf from '@tensorflow/tfjs';
import { FailedPreconditionError } from '../runtime/errors.js';
import type { MaybePromise } from '../runtime/promises.js';
import type { Hook, HookState } from '../session/hook.js';
import { CallbackHook, type ToHookOptions } from './callback-hook.js';
import { CallbackEvents } from './events.js';
import { type CallbackParams, hostOf } from './host.js';

/** Watches and steers `fit`, `evaluate` and `predict`. Override the events that it needs. */
export class Callback extends CallbackEvents {
  /** Set before the first event. Its weights are always the current ones, and `stopTraining = true` ends the run. */
  model!: tf.LayersModel;
  /** Set before the first event. */
  params!: CallbackParams;

  /** What to keep in each checkpoint: JSON, non-finite numbers and typed arrays. */
  saveState?(): MaybePromise<HookState>;
  /** Gets back what `saveState` gave, just after the `onTrainBegin` of a resumed run. */
  restoreState?(state: HookState): MaybePromise<unknown>;
  /** Always, once for each call, however it ends. The place to let go of files and timers. */
  close?(error?: unknown): MaybePromise<unknown>;

  /** The rate of the next step. Setting it replaces a schedule, and lasts through checkpoints and into later fits. */
  get learningRate(): number {
    return rateOf(this).value;
  }

  set learningRate(rate: number) {
    rateOf(this).value = rate;
  }

  setModel(model: tf.LayersModel): void {
    this.model = model;
  }

  setParams(params: CallbackParams): void {
    this.params = params;
  }

  /** This callback as a hook, for an `Estimator` or any session. There each scheduled evaluation ends an epoch. */
  toHook(options: ToHookOptions = {}): Hook {
    return new CallbackHook(this, options);
  }
}

function rateOf(callback: Callback): { value: number } {
  const { rate } = hostOf(callback);
  if (!rate) throw new FailedPreconditionError('A callback has a learning rate only while the model trains.');
  return rate;
}
