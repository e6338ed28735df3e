// Epochs, as a hook on the session loop. An epoch begins before its first step, and it ends, validation and all, at the
// boundary after its last. So a checkpoint holds either none of an epoch's end or all of it.
import type * as tf from '@tensorflow/tfjs';
import type { Direction } from '../metrics/metric.js';
import type { MaybePromise } from '../runtime/promises.js';
import { whenReady } from '../runtime/promises.js';
import type { Coordinator, Hook, HookState, RunArgs, RunContext, Session } from '../session/hook.js';
import type { CallbackList } from './callback-list.js';
import type { EpochStream } from './data/epoch-stream.js';
import { asValidation, emptyLogs, type Logs, numbersIn } from './events.js';
import type { CallbackParams, Host } from './host.js';
import { type BatchResults, Tally, type TallyState } from './model/tally.js';
import type { Trainer } from './model/trainer.js';
import type { RunFolder } from './run-folder.js';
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
  readonly folder: RunFolder | undefined;
}

type EpochState = {
  readonly epoch: number;
  readonly batch: number;
  readonly tally: TallyState;
  readonly lastLogs: Readonly<Record<string, number>>;
  readonly stoppedBecause: string | undefined;
  /** Absent while the rate is the one that the run began with, so that editing the code changes it. */
  readonly changedRate: number | undefined;
  readonly callbacks: Readonly<Record<string, HookState>>;
};

/** List it before the user's hooks, and its `boundary` after them, where it sees any request to stop. */
export class EpochHook implements Hook, Host {
  readonly name = 'fit';
  readonly boundary: Hook = { name: 'fit', betweenRuns: (context) => this.#betweenRuns(context) };
  readonly model: tf.LayersModel;
  readonly params: CallbackParams;
  readonly rate: Trainer['rate'];
  readonly directions: Readonly<Record<string, Direction>>;
  session!: Session;
  epoch: number;

  readonly #options: EpochHookOptions;
  readonly #tally: Tally;
  readonly #request: RunArgs;
  readonly #emit;
  #coordinator: Coordinator | undefined;
  #restored: EpochState | undefined;
  readonly #firstRate: number;
  #resumedWithChangedRate = false;
  #batch = 0;
  #lastLogs = emptyLogs();
  #stoppedBecause: string | undefined;
  #endsEpoch = false;

  constructor(options: EpochHookOptions) {
    const { trainer, callbacks, params, validation } = options;
    this.#options = options;
    this.#tally = new Tally(trainer.graph.outputs.reports);
    this.#request = { fetches: this.#tally.fetches };
    this.#emit = {
      epochBegin: callbacks.emitter('onEpochBegin'),
      epochEnd: callbacks.emitter('onEpochEnd'),
      batchBegin: callbacks.emitter('onTrainBatchBegin'),
      batchEnd: callbacks.emitter('onTrainBatchEnd'),
    };
    const { names, directions } = this.#tally;
    const metrics = validation ? [...names, ...names.map((name) => `val_${name}`)] : names;
    this.model = trainer.runtime.model;
    this.params = { ...params, metrics, doValidation: validation !== undefined };
    this.rate = trainer.rate;
    this.directions = { ...directions, ...asValidation(directions) };
    this.epoch = params.initialEpoch;
    this.#firstRate = this.rate.setting;
  }

  async afterCreateSession(session: Session, coordinator: Coordinator): Promise<void> {
    const { trainer, callbacks, params } = this.#options;
    const restored = this.#restored;
    const isRecovery = this.#coordinator !== undefined;
    this.session = session;
    this.#coordinator = coordinator;
    this.#restored = undefined;
    trainer.countSteps();
    this.rate.store();
    this.model.stopTraining = false;
    if (!isRecovery) {
      callbacks.attach(this);
      await callbacks.emit('onTrainBegin', emptyLogs());
    }
    // After `onTrainBegin`, which is where callbacks start afresh.
    if (restored) await this.#resume(restored);
    if (this.#stoppedBecause !== undefined) coordinator.requestStop(this.#stoppedBecause);
    else if (this.epoch >= params.epochs) this.#stopAtLastEpoch();
  }

  beforeRun(): MaybePromise<RunArgs> {
    if (this.#batch > 0) return this.#beginBatch();
    this.#tally.reset();
    return whenReady(this.#emit.epochBegin?.(this.epoch, emptyLogs()), this.#beginBatch);
  }

  afterRun({ batchSize }: RunContext, { results }: { readonly results: BatchResults }): MaybePromise<void> {
    const batch = this.#batch++;
    this.#options.trainer.countSteps();
    this.#tally.add(results, batchSize);
    return whenReady(this.#emit.batchEnd?.(batch, this.#tally.batchLogs(results, batch, batchSize)), this.#lookAhead);
  }

  async end(session: Session): Promise<void> {
    // A stop that came after the boundary, as from a saver's listener, leaves its epoch open.
    if (this.#batch > 0) await this.#endEpoch();
    if (session.globalStep > 0) adoptAverages(session);
    await this.#options.callbacks.emit('onTrainEnd', this.#lastLogs);
    this.rate.reconcile();
  }

  async saveState(): Promise<EpochState> {
    const { setting } = this.rate;
    return {
      epoch: this.epoch,
      batch: this.#batch,
      tally: this.#tally.saveState(),
      lastLogs: numbersIn(this.#lastLogs),
      stoppedBecause: this.#stoppedBecause,
      changedRate: setting === this.#firstRate && !this.#resumedWithChangedRate ? undefined : setting,
      callbacks: await this.#options.callbacks.saveStates(),
    };
  }

  restoreState(state: HookState): void {
    this.#restored = state as EpochState;
  }

  close(error?: unknown): Promise<void> {
    const { callbacks, folder } = this.#options;
    // The same model may try again from a checkpoint that is older than the rate's last change.
    if (folder && error !== undefined) this.rate.setting = this.#firstRate;
    return callbacks.close(error);
  }

  async #resume({ epoch, batch, tally, lastLogs, stoppedBecause, changedRate, callbacks }: EpochState): Promise<void> {
    this.epoch = epoch;
    this.#batch = batch;
    this.#lastLogs = lastLogs as Logs;
    this.#stoppedBecause = stoppedBecause;
    this.#tally.restoreState(tally);
    this.#resumedWithChangedRate = changedRate !== undefined;
    if (changedRate !== undefined) this.rate.setting = changedRate;
    await this.#options.callbacks.restoreStates(callbacks);
  }

  // These four run on every step, so they are bound once.
  readonly #beginBatch = (): MaybePromise<RunArgs> =>
    whenReady(this.#emit.batchBegin?.(this.#batch, emptyLogs()), this.#requestStep);

  readonly #requestStep = (): RunArgs => {
    this.rate.noticeChange();
    return this.#request;
  };

  readonly #lookAhead = (): MaybePromise<void> =>
    whenReady(this.model.stopTraining || this.#options.stream.endsEpoch(), this.#noteEnd);

  readonly #noteEnd = (endsEpoch: boolean): void => {
    this.#endsEpoch = endsEpoch;
  };

  #betweenRuns(context: RunContext): Promise<void> | undefined {
    return this.#endsEpoch || context.stopRequested || this.model.stopTraining ? this.#endEpoch() : undefined;
  }

  async #endEpoch(): Promise<void> {
    const { validation, params, folder } = this.#options;
    const { session, epoch } = this;
    const logs = this.#tally.logs();
    session.writer.scalars(session.globalStep, logs);
    if (validation?.isDueAfter(epoch)) Object.assign(logs, asValidation(await this.#validate(validation.run)));
    await this.#emit.epochEnd?.(epoch, logs);
    this.#lastLogs = logs;

    if (this.model.stopTraining) this.#coordinator!.requestStop(`a callback set stopTraining in epoch ${epoch + 1}`);
    // `epochs` may be raised and the run taken further. Any other stop is final.
    if (this.#coordinator!.stopRequested) this.#stoppedBecause = session.stopReason!.message;
    this.epoch = epoch + 1;
    this.#batch = 0;
    this.#endsEpoch = false;
    if (this.epoch >= params.epochs) this.#stopAtLastEpoch();
    folder?.requestSave();
  }

  async #validate(run: () => Promise<Logs>): Promise<Logs> {
    const { globalStep } = this.session;
    const { directions } = this.#tally;
    const metrics = await withAverages(this.session, run);
    await this.#coordinator!.announceEvaluation({ name: 'eval', globalStep, metrics, directions });
    return metrics;
  }

  #stopAtLastEpoch(): void {
    this.#coordinator!.requestStop({ kind: 'maxSteps', message: `finished epoch ${this.epoch}` });
  }
}
