// The epochs of `fit`, as a hook on the session loop. An epoch begins before its first step, and it ends, validation and
// all, at the boundary after its last. So a checkpoint holds either none of an epoch's end or all of it.
import type * as tf from '@tensorflow/tfjs';
import { isReplaying } from '#platform/runtime/replaying';
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import type { Direction } from '../metrics/metric.js';
import { type BatchResults, Tally } from '../metrics/tally.js';
import { flushGradients } from '../run/flush.js';
import { isRateChange } from '../run/identity.js';
import { isPromise, type MaybePromise, whenReady } from '../runtime/promises.js';
import type { Coordinator, Hook, RunArgs, RunContext, Session } from '../session/hook.js';
import type { InputFeed } from '../session/input-feed.js';
import { hookStateOf } from '../session/saved-session.js';
import { CallbackDriver, type DriverState, DriverStateSchema } from './callback-driver.js';
import type { CallbackList } from './callback-list.js';
import type { EpochStream } from './data/epoch-stream.js';
import { asValidation, type CallbackParams, type Logs } from './events.js';
import type { TrainStep } from './model/steps.js';
import type { ModelTrainer } from './model/trainer.js';
import type { SharedRate } from './optimizers/shared-rate.js';
import { adoptAverages, withAverages } from './session-weights.js';

export interface Validation {
  isDueAfter(epoch: number): boolean;
  run(): Promise<Logs>;
}

interface EpochHookOptions {
  readonly trainer: ModelTrainer;
  readonly stream: EpochStream;
  /** The session's view of that stream. */
  readonly feed: InputFeed;
  readonly callbacks: CallbackList;
  readonly params: Omit<CallbackParams, 'metrics' | 'doValidation'> & { readonly epochs: number };
  readonly validation: Validation | undefined;
  /** Whether the run has a folder to resume from. */
  readonly isSaved: boolean;
  readonly hasOtherHooks: boolean;
}

const NAME = 'fit';

export function epochStateOf(checkpoint: Checkpoint): DriverState | undefined {
  return hookStateOf(checkpoint, NAME, DriverStateSchema);
}

/** List it before the user's hooks, and its `boundary` after them, where it sees any request to stop. */
export class EpochHook extends CallbackDriver {
  readonly name = NAME;
  readonly model: tf.LayersModel;
  readonly params: CallbackParams;
  readonly directions: Record<string, Direction> = {};
  readonly boundary: Hook = {
    name: NAME,
    afterCreateSession: () => this.#catchUp(),
    betweenRuns: (context) => this.#betweenRuns(context),
  };
  protected tally = new Tally([]);

  readonly #options: EpochHookOptions;
  #step: TrainStep | undefined;
  #request: RunArgs = {};
  readonly #firstRate: number;
  #resumedWithChangedRate = false;
  #endsEpoch = false;

  constructor(options: EpochHookOptions) {
    const { trainer, callbacks, params, validation } = options;
    super(callbacks);
    this.#options = options;
    this.#followStep();
    const { names } = this.tally;
    const metrics = validation ? [...names, ...names.map((name) => `val_${name}`)] : names;
    this.model = trainer.model;
    this.params = { ...params, metrics, doValidation: validation !== undefined };
    this.#firstRate = this.rate.setting;
    // The user's hooks come after this one, and may change the optimizer just before the step.
    if (options.hasOtherHooks) this.boundary.beforeRun = () => trainer.followChanges();
  }

  get rate(): SharedRate {
    return this.#options.trainer.rate;
  }

  override async afterCreateSession(session: Session, coordinator: Coordinator): Promise<void> {
    // A rate that the user has edited overrides one that a callback had set.
    const changedRate = session.restoredFrom?.changes.some(isRateChange) ? undefined : this.restored?.changedRate;
    const firstRate = (session.isReplay ? this.restored?.firstRate : undefined) ?? this.#firstRate;
    const { trainer } = this.#options;
    const isUnfinished = session.restoredFrom?.finished === false;
    trainer.acceptRestoredState();
    this.#followStep();
    this.#endsEpoch = false;
    this.#resumedWithChangedRate = changedRate !== undefined;
    this.rate.setting = firstRate;
    await super.afterCreateSession(session, coordinator);
    // A `compile` in `onTrainBegin` was made before the checkpoint too, so its optimizer is not a new one.
    if (isUnfinished) trainer.followRestoredCompile();
    if (changedRate !== undefined) this.rate.setting = changedRate;
  }

  override afterRun(context: RunContext, values: { readonly results: unknown }): MaybePromise<unknown> {
    this.#options.trainer.countSteps();
    return whenReady(super.afterRun(context, values), this.#lookAhead);
  }

  override async end(session: Session): Promise<void> {
    // A stop that came after the boundary, as from a saver's listener, has left its epoch open.
    await this.breakOffEpoch();
    const { rawWeights, workspace } = this.#options.trainer;
    await rawWeights.keepThrough(workspace, session.variables, async () => {
      await flushGradients(session);
      if (session.globalStep > 0) adoptAverages(session);
    });
    await super.end(session);
    this.rate.reconcile();
  }

  override async saveState(): Promise<DriverState> {
    const { setting } = this.rate;
    const isChanged = setting !== this.#firstRate || this.#resumedWithChangedRate;
    return { ...(await super.saveState()), changedRate: isChanged ? setting : undefined, firstRate: this.#firstRate };
  }

  override close(error?: unknown): Promise<void> {
    // The same model may try again from a checkpoint that is older than the rate's last change.
    if (isReplaying() || (this.#options.isSaved && error !== undefined)) this.rate.setting = this.#firstRate;
    return super.close(error);
  }

  protected request(): RunArgs {
    const { trainer } = this.#options;
    trainer.followChanges();
    if (trainer.step !== this.#step) this.#followStep();
    return this.#request;
  }

  /** A `compile` may bring other metrics. Those that are new in the middle of an epoch are NaN in its logs. */
  #followStep(): void {
    const { step } = this.#options.trainer;
    if (step === this.#step) return;
    const soFar = this.batch > 0 ? this.tally.saveState() : undefined;
    this.#step = step;
    this.tally = new Tally(step.reports);
    if (soFar) this.tally.restoreState(soFar);
    this.#request = { fetches: this.tally.fetches };
    Object.assign(this.directions, this.tally.directions, asValidation(this.tally.directions));
  }

  protected record(results: BatchResults, batch: number, size: number, wanted: boolean): Logs | undefined {
    return this.tallyBatch(results, batch, size, wanted);
  }

  /** As in TF.js, the epoch's first batch is drawn after `onEpochBegin` and before `onBatchBegin`. */
  protected override beginEpoch(): MaybePromise<unknown> {
    return whenReady(super.beginEpoch(), () => this.#waitForInput(this.#options.feed.peek()));
  }

  protected override async epochLogs(): Promise<Logs> {
    const { session, epoch } = this;
    const { validation } = this.#options;
    const logs = this.tally.results() as Logs;
    session.writer.scalars(session.globalStep, logs);
    if (!validation?.isDueAfter(epoch)) return logs;
    const metrics = await withAverages(session, validation.run);
    const { globalStep } = session;
    await this.coordinator.announceEvaluation({ name: 'eval', globalStep, metrics, directions: this.tally.directions });
    return Object.assign(logs, asValidation(metrics));
  }

  /** A call whose limit is behind the checkpoint has taken no part in the epoch that is open there. */
  protected override async breakOffEpoch(): Promise<void> {
    if (this.session.stopReason?.kind !== 'maxSteps' || this.epoch < this.params.epochs!) await super.breakOffEpoch();
  }

  #waitForInput<Result>(read: MaybePromise<Result>): MaybePromise<Result> {
    return isPromise(read) ? this.coordinator.interruptible(read) : read;
  }

  // These two run on every step, so they are bound once.

  readonly #lookAhead = (): MaybePromise<void> => {
    const endsEpoch = this.#options.stream.endsEpoch({ mayRead: !this.model.stopTraining });
    return whenReady(this.#waitForInput(endsEpoch), this.#noteEnd);
  };

  readonly #noteEnd = (endsEpoch: boolean): void => {
    this.#endsEpoch = endsEpoch;
  };

  #betweenRuns(context: RunContext): Promise<void> | undefined {
    this.passOnStop();
    if (this.#endsEpoch) return this.#completeEpoch();
    return context.stopRequested ? this.breakOffEpoch() : undefined;
  }

  /** The last call may have stopped or paused before it knew that its last batch had ended the epoch. */
  async #catchUp(): Promise<void> {
    if (this.batch > 0 && this.#options.stream.beganWithEndOfEpoch && !this.coordinator.stopRequested) {
      await this.#completeEpoch();
    } else this.#stopIfDone();
  }

  async #completeEpoch(): Promise<void> {
    this.#endsEpoch = false;
    await this.endEpoch();
    this.#stopIfDone();
    if (this.#options.isSaved) this.coordinator.requestSave();
  }

  #stopIfDone(): void {
    if (this.epoch < this.params.epochs!) return;
    this.coordinator.requestStop({ kind: 'maxSteps', message: `finished epoch ${this.epoch}` });
  }
}
