import type * as tf from '@tensorflow/tfjs';
import type { Direction } from '../metrics/metric.js';
import type { Diagnosis } from '../runtime/diagnosis.js';
import { FailedPreconditionError } from '../runtime/errors.js';
import type { MaybePromise } from '../runtime/promises.js';
import type { DivergenceAction, Hook, HookState, Session } from '../session/hook.js';
import { CallbackEvents, type CallbackParams, type CallbackRun } from './events.js';
import { SessionCallbackHook, type ToHookOptions } from './session-callback-hook.js';

/**
 * The base class of callbacks, which observe and control `fit`, `evaluate` and `predict`. Override the events that you
 * need.
 *
 * @example
 * class StopWhenSmall extends Callback {
 *   override onEpochEnd(_epoch: number, logs: Logs) {
 *     if (logs.loss < 0.01) this.model.stopTraining = true;
 *   }
 * }
 * await fit(model, x, y, { epochs: 100, callbacks: [new StopWhenSmall()] });
 */
export class Callback extends CallbackEvents {
  /**
   * The model, which is set before the first event. Its weights are always current, and `stopTraining = true` ends the
   * run.
   */
  model!: tf.LayersModel;
  /** The settings of the call, which are set before the first event. */
  params!: CallbackParams;
  /** The session, which is set before the first event. Use it to read and set variables, and to write to the sinks. */
  session!: Session;
  /**
   * The callback's options, as plain data. On resume, a stop that it requested applies only while they are unchanged.
   */
  declare readonly settings?: unknown;
  /** True if the callback decides what happens when training diverges. The run then adds no default NaN guard. */
  declare readonly handlesDivergence?: boolean;
  #run: CallbackRun | undefined;

  /**
   * Called in place of the update when a loss or a gradient is not finite. It returns the same actions as a hook's
   * `onDivergence`.
   */
  onDivergence?(diagnosis: Diagnosis): MaybePromise<DivergenceAction | undefined | void>;
  /** Returns the state to keep in each checkpoint: JSON, non-finite numbers and typed arrays. */
  saveState?(): MaybePromise<HookState>;
  /** Receives the state that `saveState` returned. It is called just after the `onTrainBegin` of a resumed run. */
  restoreState?(state: HookState): MaybePromise<unknown>;
  /** Always called once at the end of each call, however it ends. Release files and timers here. */
  close?(error?: unknown): MaybePromise<unknown>;

  /**
   * The learning rate of the next step. Setting it replaces any schedule, and persists across checkpoints and later
   * fits.
   */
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

  /** Which way each value in an epoch's logs improves, for those that declare it. */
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

  /** Wraps this callback as a hook, for an `Estimator` or any session. Each scheduled evaluation then ends an epoch. */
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
