// A callback as a hook, for sessions that know nothing of epochs or of a TF.js model: an Estimator's, or a user's own.
import type * as tf from '@tensorflow/tfjs';
import type { Direction } from '../metrics/metric.js';
import { Tally } from '../metrics/tally.js';
import { TrainOp } from '../optimizers/optimizer.js';
import { checkOptions, is } from '../runtime/options.js';
import { type MaybePromise, whenReady } from '../runtime/promises.js';
import { GLOBAL_STEP } from '../runtime/variables.js';
import { collectLeaves } from '../session/fetch-tree.js';
import type { Coordinator, Evaluation, GraphBuilder, RunArgs, RunContext, Session } from '../session/hook.js';
import { hookName } from '../session/hook-checks.js';
import { CallbackDriver } from './callback-driver.js';
import { CallbackList, type Listener } from './callback-list.js';
import {
  asValidation,
  type CallbackParams,
  type CallbackRun,
  type Logs,
  NO_PARAMS,
  type PredictLogs,
} from './events.js';
import { SessionModel } from './session-model.js';

/** The options of `Callback.toHook`. */
export interface ToHookOptions {
  /** Also ends an epoch after so many steps. Without it, and with no evaluations, a whole call is one epoch. */
  readonly stepsPerEpoch?: number | undefined;
}

type Results = { readonly scores: number[]; readonly outputs?: unknown; readonly rate?: number };

/** The callbacks of one run share an epoch's logs, as under `fit`, so that what one adds reaches the next. */
const logsByEvaluation = new WeakMap<Evaluation, Logs>();

/** The results of what the caller fetched, without its update ops. */
function predictionsIn(results: unknown): PredictLogs['outputs'] {
  const values = [results].flat(2).filter((result) => result !== undefined);
  return (values.length === 1 ? values[0] : values) as PredictLogs['outputs'];
}

export class SessionCallbackHook extends CallbackDriver {
  readonly name: string;
  readonly settings: unknown;
  readonly params: CallbackParams;
  readonly directions: Record<string, Direction> = { loss: 'decrease', val_loss: 'decrease' };
  protected tally = new Tally([]);
  #model: SessionModel | undefined;
  #request: RunArgs | undefined;

  constructor(callback: Listener, options: ToHookOptions) {
    checkOptions('toHook', options, { stepsPerEpoch: is.positiveInteger });
    super(new CallbackList([callback]));
    this.name = hookName(callback);
    // If the callback has no state, its hook stores only the epoch, so any such hook can restore any other's state.
    this.settings = callback.settings ?? (callback.saveState ? undefined : options);
    this.params = { ...NO_PARAMS, steps: options.stepsPerEpoch ?? null };
  }

  get model(): tf.LayersModel {
    return this.#model as unknown as tf.LayersModel;
  }

  get rate(): CallbackRun['rate'] {
    return this.session.mode === 'train' ? this.#model!.rate : undefined;
  }

  begin({ tensors }: GraphBuilder): void {
    this.startAfresh();
    // In an evaluation, the tensor named `loss` that hooks are handed is a running mean. The name is the batch's.
    this.tally = new Tally('loss' in tensors ? [{ name: 'loss', value: 'loss', direction: 'decrease' }] : []);
    this.#request = this.#model = undefined;
  }

  override afterCreateSession(session: Session, coordinator: Coordinator): Promise<void> {
    this.#model ??= new SessionModel(session);
    for (const { directions } of session.evaluations.slice(0, 1))
      Object.assign(this.directions, asValidation(directions));
    return super.afterCreateSession(session, coordinator);
  }

  override beforeRun(context: RunContext): MaybePromise<RunArgs> {
    return this.#request ? super.beforeRun(context) : this.#planFetches(context).then(() => super.beforeRun(context));
  }

  override afterRun(context: RunContext, values: { readonly results: unknown }): MaybePromise<unknown> {
    return whenReady(super.afterRun(context, values), this.#settle);
  }

  betweenRuns(): unknown {
    const isDue = this.session.mode === 'train' && this.batch === this.params.steps;
    return isDue && this.endEpoch().then(this.#settle);
  }

  async afterEvaluation(_context: RunContext, evaluation: Evaluation): Promise<void> {
    const { name, names = [name], metrics, directions } = evaluation;
    if (name !== names[0] || this.batch === 0) return;
    const { [GLOBAL_STEP]: _step, ...scores } = metrics;
    Object.assign(this.directions, asValidation(directions));
    const logs = logsByEvaluation.get(evaluation) ?? ({ ...this.tally.results(), ...asValidation(scores) } as Logs);
    logsByEvaluation.set(evaluation, logs);
    await this.endEpoch(logs);
    this.#settle();
  }

  override async close(error?: unknown): Promise<void> {
    try {
      await super.close(error);
    } finally {
      this.#model?.releaseTensors();
    }
  }

  protected request(): RunArgs {
    return this.#request!;
  }

  protected record({ scores, outputs, rate }: Results, batch: number, size: number): Logs | PredictLogs | undefined {
    this.#model!.ownRate = rate;
    return this.session.mode === 'predict'
      ? { outputs: predictionsIn(outputs) }
      : this.tallyBatch(scores, batch, size, true);
  }

  /** Only a run reveals which optimizer trains, and therefore what the learning rate is before anything has set it. */
  async #planFetches({ originalArgs, session }: RunContext): Promise<void> {
    const rate = collectLeaves(originalArgs.fetches).find((leaf) => leaf instanceof TrainOp)?.learningRate;
    if (rate) this.#model!.ownRate = await session.peek(rate);
    const outputs = session.mode === 'predict' ? originalArgs.fetches : undefined;
    this.#request = { fetches: { scores: this.tally.fetches, rate, outputs } };
  }

  readonly #settle = (): void => {
    this.#model!.releaseTensors();
    this.passOnStop();
  };
}
