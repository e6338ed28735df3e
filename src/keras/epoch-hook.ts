// The epochs of `fit`, as a hook on the session loop. An epoch begins before its first step, and it ends, validation and
// all, at the boundary after its last. So a checkpoint holds either none of an epoch's end or all of it.
import type * as tf from '@tensorflow/tfjs';
import { isReplaying } from '#platform/runtime/replaying';
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import type { Direction } from '../metrics/metric.js';
import { type BatchResults, Tally } from '../metrics/tally.js';
import { isRateChange } from '../run/identity.js';
import { isPromise, type MaybePromise, whenReady } from '../runtime/promises.js';
import type { Coordinator, Hook, RunArgs, RunContext, Session } from '../session/hook.js';
import { hookStateOf } from '../session/saved-session.js';
import { CallbackDriver, type DriverState, DriverStateSchema } from './callback-driver.js';
import type { CallbackList } from './callback-list.js';
import type { EpochStream } from './data/epoch-stream.js';
import { asValidation, type CallbackParams, type Logs } from './events.js';
import type { Trainer } from './model/trainer.js';
import { adoptAverages, withAverages } from './session-weights.js';

export interface Validation {
  isDueAfter(epoch: number): boolean;
  run(): Promise<Logs>;
}

interface EpochHookOptions {
  readonly trainer: Trainer;
  readonly stream: EpochStream;
  readonly callbacks: CallbackList;
  readonly params: Omit<CallbackParams, 'metrics' | 'doValidation'> & { readonly epochs: number };
  readonly validation: Validation | undefined;
  /** Whether the run has a folder to resume from. */
  readonly isSaved: boolean;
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
  readonly rate: Trainer['rate'];
  readonly directions: Readonly<Record<string, Direction>>;
  readonly boundary: Hook = {
    name: NAME,
    afterCreateSession: () => this.#catchUp(),
    betweenRuns: (context) => this.#betweenRuns(context),
  };
  protected readonly tally: Tally;

  readonly #options: EpochHookOptions;
  readonly #request: RunArgs;
  readonly #firstRate: number;
  #resumedWithChangedRate = false;
  #endsEpoch = false;

  constructor(options: EpochHookOptions) {
    const { trainer, callbacks, params, validation } = options;
    super(callbacks);
    this.#options = options;
    this.tally = new Tally(trainer.graph.outputs.reports);
    this.#request = { fetches: this.tally.fetches };
    const { names, directions } = this.tally;
    const metrics = validation ? [...names, ...names.map((name) => `val_${name}`)] : names;
    this.model = trainer.runtime.model;
    this.params = { ...params, metrics, doValidation: validation !== undefined };
    this.rate = trainer.rate;
    this.directions = { ...directions, ...asValidation(directions) };
    this.#firstRate = this.rate.setting;
  }

  override async afterCreateSession(session: Session, coordinator: Coordinator): Promise<void> {
    // A rate that the user has edited wins over one that a callback had set.
    const changedRate = session.restoredFrom?.changes.some(isRateChange) ? undefined : this.restored?.changedRate;
    const firstRate = (session.isReplay ? this.restored?.firstRate : undefined) ?? this.#firstRate;
    this.#options.trainer.countSteps();
    this.#endsEpoch = false;
    this.#resumedWithChangedRate = changedRate !== undefined;
    this.rate.setting = firstRate;
    await super.afterCreateSession(session, coordinator);
    if (changedRate !== undefined) this.rate.setting = changedRate;
  }

  override afterRun(context: RunContext, values: { readonly results: unknown }): MaybePromise<unknown> {
    this.#options.trainer.countSteps();
    return whenReady(super.afterRun(context, values), this.#lookAhead);
  }

  override async end(session: Session): Promise<void> {
    // A stop that came after the boundary, as from a saver's listener, has left its epoch open.
    await this.breakOffEpoch();
    if (session.globalStep > 0) adoptAverages(session);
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
    this.rate.noticeChange();
    return this.#request;
  }

  protected record(results: BatchResults, batch: number, size: number, wanted: boolean): Logs | undefined {
    return this.tallyBatch(results, batch, size, wanted);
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

  // These two run on every step, so they are bound once.

  readonly #lookAhead = (): MaybePromise<void> => {
    const endsEpoch = this.#options.stream.endsEpoch({ mayRead: !this.model.stopTraining });
    return whenReady(isPromise(endsEpoch) ? this.coordinator.interruptible(endsEpoch) : endsEpoch, this.#noteEnd);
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
