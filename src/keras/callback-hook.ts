// A callback as a hook, for sessions that know nothing of epochs or of a TF.js model: an Estimator's, or a user's own.
import type * as tf from '@tensorflow/tfjs';
import type { Direction } from '../metrics/metric.js';
import { TrainOp } from '../optimizers/optimizer.js';
import { checkOptions, is } from '../runtime/options.js';
import type { MaybePromise } from '../runtime/promises.js';
import { whenReady } from '../runtime/promises.js';
import { GLOBAL_STEP } from '../runtime/variables.js';
import type { Fetches } from '../session/fetch.js';
import { collectLeaves } from '../session/fetch-tree.js';
import type { Evaluation, GraphBuilder, Hook, HookState, RunArgs, RunContext, Session } from '../session/hook.js';
import { hookName } from '../session/hook-checks.js';
import { CallbackList, type Listener } from './callback-list.js';
import { asValidation, emptyLogs, type Logs } from './events.js';
import { type CallbackParams, type Host, NO_PARAMS } from './host.js';
import { SessionModel } from './session-model.js';

/** The options of `Callback.toHook`. */
export interface ToHookOptions {
  /** Also ends an epoch after so many steps. Without it, and with no evaluations, a whole call is one epoch. */
  readonly stepsPerEpoch?: number | undefined;
}

type Progress = { epoch: number; batch: number; lossSum: number; examples: number };
type State = { readonly progress: Progress; readonly callback: Record<string, HookState> };
type Results = { readonly loss?: number; readonly outputs?: unknown; readonly rate?: number };

const EVENTS = {
  train: { begin: 'onTrainBegin', batchBegin: 'onTrainBatchBegin', batchEnd: 'onTrainBatchEnd', end: 'onTrainEnd' },
  eval: { begin: 'onTestBegin', batchBegin: 'onTestBatchBegin', batchEnd: 'onTestBatchEnd', end: 'onTestEnd' },
  predict: {
    begin: 'onPredictBegin',
    batchBegin: 'onPredictBatchBegin',
    batchEnd: 'onPredictBatchEnd',
    end: 'onPredictEnd',
  },
} as const;

const startOf = (epoch: number): Progress => ({ epoch, batch: 0, lossSum: 0, examples: 0 });

/** The callbacks of one run share an epoch's logs, as under `fit`, so that what one adds reaches the next. */
const logsByEvaluation = new WeakMap<Evaluation, Logs>();

/** The results of what the caller fetched, less its update ops. */
function predictionsIn(results: unknown): unknown {
  const values = [results].flat(2).filter((result) => result !== undefined);
  return values.length === 1 ? values[0] : values;
}

export class CallbackHook implements Hook, Host {
  readonly name: string;
  readonly directions: Record<string, Direction> = { loss: 'decrease', val_loss: 'decrease' };
  params: CallbackParams;
  session!: Session;
  readonly #callbacks: CallbackList;
  #model!: SessionModel;
  #tensors: GraphBuilder['tensors'] = {};
  #request: RunArgs | undefined;
  #batchBegin: ((batch: number, logs: Logs) => unknown) | undefined;
  #batchEnd: ((batch: number, logs: never) => unknown) | undefined;
  #progress = startOf(0);
  #lastLogs = emptyLogs();
  #restored: State | undefined;
  #hasBegun = false;

  constructor(callback: Listener, options: ToHookOptions) {
    checkOptions('toHook', options, { stepsPerEpoch: is.positiveInteger });
    this.name = hookName(callback);
    this.params = { ...NO_PARAMS, steps: options.stepsPerEpoch ?? null };
    this.#callbacks = new CallbackList([callback]);
  }

  get model(): tf.LayersModel {
    return this.#model as unknown as tf.LayersModel;
  }

  get rate(): Host['rate'] {
    return this.session.mode === 'train' ? this.#model.rate : undefined;
  }

  get epoch(): number {
    return this.#progress.epoch;
  }

  begin({ tensors }: GraphBuilder): void {
    this.#tensors = tensors;
    this.#progress = startOf(0);
    this.#request = this.#restored = undefined;
    this.#lastLogs = emptyLogs();
    this.#hasBegun = false;
  }

  async afterCreateSession(session: Session): Promise<void> {
    const { begin, batchBegin, batchEnd } = EVENTS[session.mode];
    if (!this.#hasBegun) {
      this.session = session;
      this.#model = new SessionModel(session);
      this.#hasBegun = true;
      this.#batchBegin = this.#callbacks.emitter(batchBegin);
      this.#batchEnd = this.#callbacks.emitter(batchEnd);
      this.#callbacks.attach(this);
      await this.#callbacks.emit(begin, emptyLogs());
    }
    if (!this.#restored) return;
    this.#progress = this.#restored.progress;
    await this.#callbacks.restoreStates(this.#restored.callback);
  }

  beforeRun(context: RunContext): MaybePromise<RunArgs> {
    if (!this.#request) return this.#planFetches(context).then(() => this.beforeRun(context));
    const { epoch, batch } = this.#progress;
    const beginsEpoch = batch === 0 && this.session.mode === 'train';
    return whenReady(beginsEpoch ? this.#callbacks.emit('onEpochBegin', epoch, emptyLogs()) : undefined, () =>
      whenReady(this.#batchBegin?.(batch, emptyLogs()), () => this.#request!),
    );
  }

  afterRun(context: RunContext, { results: { loss, outputs, rate } }: { readonly results: Results }): unknown {
    const progress = this.#progress;
    const { batchSize: size } = context;
    const batch = progress.batch++;
    progress.lossSum += (loss ?? Number.NaN) * (size || 1);
    progress.examples += size || 1;
    this.#model.ownRate = rate;
    const logs =
      this.session.mode === 'predict'
        ? { outputs: predictionsIn(outputs) }
        : { batch, size, ...(loss !== undefined && { loss }) };
    return whenReady(this.#batchEnd?.(batch, logs as never), () => this.#settle(context));
  }

  betweenRuns(context: RunContext): unknown {
    const isDue = this.session.mode === 'train' && this.#progress.batch === this.params.steps;
    return isDue && this.#endEpoch(this.#meanLoss()).then(() => this.#settle(context));
  }

  async afterEvaluation(context: RunContext, evaluation: Evaluation): Promise<void> {
    const { name, names = [name], metrics, directions } = evaluation;
    if (name !== names[0] || this.#progress.batch === 0) return;
    const { [GLOBAL_STEP]: _step, ...scores } = metrics;
    Object.assign(this.directions, asValidation(directions));
    const logs = logsByEvaluation.get(evaluation) ?? { ...this.#meanLoss(), ...asValidation(scores) };
    logsByEvaluation.set(evaluation, logs);
    await this.#endEpoch(logs);
    this.#settle(context);
  }

  async end({ mode }: Session): Promise<void> {
    if (mode === 'train' && this.#progress.batch > 0) await this.#endEpoch(this.#meanLoss());
    await this.#callbacks.emit(EVENTS[mode].end, mode === 'eval' ? this.#meanLoss() : this.#lastLogs);
  }

  async saveState(): Promise<State> {
    return { progress: this.#progress, callback: await this.#callbacks.saveStates() };
  }

  restoreState(state: HookState): void {
    this.#restored = state as State;
  }

  async close(error?: unknown): Promise<void> {
    try {
      await this.#callbacks.close(error);
    } finally {
      this.#model?.releaseTensors();
    }
  }

  /** Only a run shows which optimizer trains, and with that what the learning rate is before anything has set it. */
  async #planFetches({ originalArgs, session }: RunContext): Promise<void> {
    const rate = collectLeaves(originalArgs.fetches).find((leaf) => leaf instanceof TrainOp)?.learningRate;
    if (rate) this.#model.ownRate = await session.peek(rate);
    // In an evaluation, the tensor named `loss` that hooks are handed is a running mean. The name is the batch's.
    const loss: Fetches = 'loss' in this.#tensors ? 'loss' : undefined;
    this.#request = { fetches: { loss, rate, outputs: session.mode === 'predict' ? originalArgs.fetches : undefined } };
  }

  async #endEpoch(logs: Logs): Promise<void> {
    const { epoch } = this.#progress;
    this.#lastLogs = logs;
    await this.#callbacks.emit('onEpochEnd', epoch, this.#lastLogs);
    this.#progress = startOf(epoch + 1);
  }

  #meanLoss(): Logs {
    const { lossSum, examples } = this.#progress;
    return ('loss' in this.#tensors ? { loss: lossSum / examples } : {}) as Logs;
  }

  #settle({ requestStop }: RunContext): void {
    this.#model.releaseTensors();
    if (this.#model.stopTraining) requestStop(`the callback "${this.name}" set stopTraining`);
  }
}
