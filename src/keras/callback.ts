import type * as tf from '@tensorflow/tfjs';
import type { Direction } from '../metrics/metric.js';
import type { Diagnosis } from '../runtime/diagnosis.js';
import { FailedPreconditionError } from '../runtime/errors.js';
import type { MaybePromise } from '../runtime/promises.js';
import type { DivergenceAction, Hook, HookState, Session } from '../session/hook.js';
import { CallbackEvents, type CallbackParams, type CallbackRun } from './events.js';
import { SessionCallbackHook, type ToHookOptions } from './session-callback-hook.js';

/** Watches and steers `fit`, `evaluate` and `predict`. Override the events that it needs. */
export class Callback extends CallbackEvents {
  /** Set before the first event. Its weights are always the current ones, and `stopTraining = true` ends the run. */
  model!: tf.LayersModel;
  /** Set before the first event. */
  params!: CallbackParams;
  /** Set before the first event. Through it a callback reads and sets variables, and writes to the sinks. */
  session!: Session;
  /** Its options, as plain data. A stop that it asked for stands only while they are the same. */
  declare readonly settings?: unknown;
  /** True if it decides what happens when training diverges. A run then adds no NaN guard of its own. */
  declare readonly handlesDivergence?: boolean;
  #run: CallbackRun | undefined;

  /** Called in place of the update when a loss or a gradient is not finite. It answers as a hook's `onDivergence` does. */
  onDivergence?(diagnosis: Diagnosis): MaybePromise<DivergenceAction | undefined | void>;
  /** What to keep in each checkpoint: JSON, non-finite numbers and typed arrays. */
  saveState?(): MaybePromise<HookState>;
  /** Gets back what `saveState` gave, just after the `onTrainBegin` of a resumed run. */
  restoreState?(state: HookState): MaybePromise<unknown>;
  /** Always, once for each call, however it ends. The place to let go of files and timers. */
  close?(error?: unknown): MaybePromise<unknown>;

  /** The rate of the next step. Setting it replaces a schedule, and lasts through checkpoints and into later fits. */
  get learningRate(): number {
    return this.#rate.value;
  }

  set learningRate(rate: number) {
    this.#rate.value = rate;
  }

  /** Makes `rate` the rate of the next step. Unlike setting `learningRate`, it keeps a schedule, scaled to match. */
  rescaleLearningRate(rate: number): void {
    this.#rate.rescale(rate);
  }

  /** The epoch that is under way, from 0. A resumed run may be in the middle of it. */
  get currentEpoch(): number {
    return this.#currentRun.epoch;
  }

  /** Which way each of an epoch's logs improves, for those that say. */
  get metricDirections(): Readonly<Record<string, Direction>> {
    return this.#currentRun.directions;
  }

  /** @internal */
  setRun(run: CallbackRun): void {
    this.#run = run;
    this.session = run.session;
  }

  setModel(model: tf.LayersModel): void {
    this.model = model;
  }

  setParams(params: CallbackParams): void {
    this.params = params;
  }

  /** This callback as a hook, for an `Estimator` or any session. There each scheduled evaluation ends an epoch. */
  toHook(options: ToHookOptions = {}): Hook {
    return new SessionCallbackHook(this, options);
  }

  get #currentRun(): CallbackRun {
    if (this.#run) return this.#run;
    throw new FailedPreconditionError(
      'This callback is not running. Give it to the fit of "hookstep/keras", or its toHook() to a session.',
    );
  }

  get #rate(): NonNullable<CallbackRun['rate']> {
    const { rate } = this.#currentRun;
    if (!rate) throw new FailedPreconditionError('A callback has a learning rate only while the model trains.');
    return rate;
  }
}
