// The one place where a session's calls to a hook become Keras's events. `fit`, `evaluate` and `predict`, and a
// callback's `toHook`, each extend it with what they fetch and with where their epochs end.
import type * as tf from '@tensorflow/tfjs';
import * as v from 'valibot';
import type { Direction } from '../metrics/metric.js';
import { type BatchResults, type Tally, TallySchema } from '../metrics/tally.js';
import { type MaybePromise, whenReady } from '../runtime/promises.js';
import { filterValues } from '../runtime/records.js';
import { anyNumber, anyState, parseState, recordOf } from '../runtime/saved-state.js';
import type { Coordinator, Hook, RunArgs, RunContext, Session } from '../session/hook.js';
import { hookName } from '../session/hook-checks.js';
import type { CallbackList } from './callback-list.js';
import { type CallbackParams, type CallbackRun, emptyLogs, type Logs, numbersIn, type PredictLogs } from './events.js';

/** By mode: the events at the start, before and after each batch, and at the end. */
export const EVENTS = {
  train: ['onTrainBegin', 'onTrainBatchBegin', 'onTrainBatchEnd', 'onTrainEnd'],
  eval: ['onTestBegin', 'onTestBatchBegin', 'onTestBatchEnd', 'onTestEnd'],
  predict: ['onPredictBegin', 'onPredictBatchBegin', 'onPredictBatchEnd', 'onPredictEnd'],
} as const;

const CurrentSchema = v.object({
  epoch: v.number(),
  batch: v.number(),
  /** A pause can come between `onEpochBegin` and the first batch. */
  hasBegunEpoch: v.optional(v.boolean()),
  tally: TallySchema,
  lastLogs: recordOf(anyNumber),
  callbacks: recordOf(anyState),
  signatures: v.optional(recordOf(v.string())),
  /** For `fit`. Absent while the rate is the one that the run began with. */
  changedRate: v.optional(v.number()),
  /** The rate that the call began with. A replay needs it, since the optimizer has the run's last rate by then. */
  firstRate: v.optional(v.number()),
});

/** What `toHook` saved in 0.1.0. */
const FirstHookSchema = v.pipe(
  v.object({
    progress: v.object({ epoch: v.number(), batch: v.number(), lossSum: anyNumber, examples: v.number() }),
    callback: recordOf(anyState),
  }),
  v.transform(({ progress: { epoch, batch, lossSum, examples }, callback }): DriverState => {
    return { epoch, batch, tally: { examples, totals: { loss: lossSum } }, lastLogs: {}, callbacks: callback };
  }),
);

export const DriverStateSchema = v.union([CurrentSchema, FirstHookSchema]);

export type DriverState = v.InferOutput<typeof CurrentSchema>;

export abstract class CallbackDriver implements Hook, CallbackRun {
  abstract readonly name: string;
  abstract readonly model: tf.LayersModel;
  abstract readonly params: CallbackParams;
  abstract readonly directions: Readonly<Record<string, Direction>>;
  abstract readonly rate: CallbackRun['rate'];
  protected abstract readonly tally: Tally;

  #run: { readonly session: Session; readonly coordinator: Coordinator } | undefined;
  #onBatchBegin: ((batch: number, logs: Logs) => unknown) | undefined;
  #onBatchEnd: ((batch: number, logs: never) => unknown) | undefined;
  #restored: DriverState | undefined;
  #epoch = 0;
  #batch = 0;
  #hasBegunEpoch = false;
  #isSkipped = false;
  #lastLogs = emptyLogs();

  /** With `isNested`, the callbacks belong to a run around this one, as in a validation. They only get its events. */
  constructor(
    protected readonly callbacks: CallbackList,
    private readonly isNested = false,
  ) {
    const onDivergence = isNested ? undefined : callbacks.divergenceHandler();
    if (onDivergence) Object.assign(this, { onDivergence });
  }

  /** What to fetch in each run. */
  protected abstract request(context: RunContext): RunArgs;

  /** Records one run's results, and returns that batch's logs. It may skip the logs if they are not `wanted`. */
  protected abstract record(
    results: never,
    batch: number,
    size: number,
    wanted: boolean,
  ): Logs | PredictLogs | undefined;

  protected beginEpoch(): MaybePromise<unknown> {
    return this.callbacks.emitter('onEpochBegin')?.(this.#epoch, emptyLogs());
  }

  /** The logs of the epoch that is ending. */
  protected epochLogs(): MaybePromise<Logs> {
    return this.tally.results() as Logs;
  }

  get delegates(): CallbackList['identities'] {
    return this.callbacks.identities;
  }

  get handlesDivergence(): boolean {
    return this.callbacks.handlesDivergence;
  }

  get session(): Session {
    return this.#run!.session;
  }

  get epoch(): number {
    return this.#epoch;
  }

  /** How many batches of the epoch or the pass are done. */
  protected get batch(): number {
    return this.#batch;
  }

  protected get coordinator(): Coordinator {
    return this.#run!.coordinator;
  }

  /** What `restoreState` was given, until `afterCreateSession` has used it. */
  protected get restored(): DriverState | undefined {
    return this.#restored;
  }

  async afterCreateSession(session: Session, coordinator: Coordinator): Promise<void> {
    const [begin, batchBegin, batchEnd] = EVENTS[session.mode];
    const [isRecovery, restored] = [this.#run !== undefined, this.#restored];
    this.#run = { session, coordinator };
    this.#restored = undefined;
    if (!this.isNested && session.mode === 'train') this.model.stopTraining = false;
    if (!isRecovery) {
      this.#onBatchBegin = this.callbacks.emitter(batchBegin);
      this.#onBatchEnd = this.callbacks.emitter(batchEnd);
      this.#startEpoch(this.params.initialEpoch);
      if (!this.isNested) this.callbacks.attach(this);
      await this.callbacks.emit(begin, emptyLogs());
    }
    // After `onTrainBegin`, which is where callbacks start afresh.
    if (restored) await this.#resume(restored, isRecovery);
  }

  beforeRun(context: RunContext): MaybePromise<RunArgs> {
    if (this.#hasBegunEpoch || context.session.mode !== 'train') return this.#beginBatch(context);
    this.#hasBegunEpoch = true;
    return whenReady(this.beginEpoch(), () => this.#beginBatch(context));
  }

  afterRun({ batchSize, isSkipped }: RunContext, { results }: { readonly results: unknown }): MaybePromise<unknown> {
    this.#isSkipped = isSkipped;
    const batch = this.#batch++;
    const logs = this.record(results as never, batch, batchSize, this.#onBatchEnd !== undefined);
    return this.#onBatchEnd?.(batch, logs as never);
  }

  async end({ mode }: Session): Promise<void> {
    if (mode === 'train') await this.breakOffEpoch();
    const logs = mode === 'train' ? this.#lastLogs : (this.tally.results() as Logs);
    await this.callbacks.emit(EVENTS[mode][3], logs);
  }

  async saveState(): Promise<DriverState> {
    const { states, signatures } = await this.callbacks.states.save();
    return {
      epoch: this.#epoch,
      batch: this.#batch,
      hasBegunEpoch: this.#hasBegunEpoch,
      tally: this.tally.saveState(),
      lastLogs: numbersIn(this.#lastLogs),
      callbacks: states,
      signatures,
    };
  }

  restoreState(state: unknown): void {
    this.#restored = parseState(this.name, DriverStateSchema, state);
  }

  async close(error?: unknown): Promise<void> {
    if (!this.isNested) await this.callbacks.close(error);
  }

  /** Forgets the last session, for a hook that serves one after another. */
  protected startAfresh(): void {
    this.#run = this.#restored = undefined;
    this.#lastLogs = emptyLogs();
  }

  /** Adds a batch to the tally, and returns its logs. */
  protected tallyBatch(results: BatchResults, batch: number, size: number, wanted: boolean): Logs | undefined {
    if (!this.#isSkipped) this.tally.add(results, size || 1);
    return wanted ? this.tally.ofBatch(results, { batch, size } as unknown as Logs) : undefined;
  }

  protected async endEpoch(given?: Logs): Promise<void> {
    const { session } = this;
    session.endEpoch();
    const logs = given ?? (await this.epochLogs());
    const known = new Set(Object.keys(logs));
    await this.callbacks.emit('onEpochEnd', this.#epoch, logs);
    const added = filterValues(numbersIn(logs), (_, name) => !known.has(name));
    if (Object.keys(added).length > 0) session.writer.scalars(session.globalStep, added);
    this.#lastLogs = logs;
    this.passOnStop();
    this.#startEpoch(this.#epoch + 1);
  }

  /** Ends an epoch that a stop interrupted. A later call that continues training resumes the epoch instead. */
  protected async breakOffEpoch(): Promise<void> {
    if (this.#batch > 0) await this.coordinator.wrapUp(() => this.endEpoch());
  }

  /** Turns `model.stopTraining` into a request, in the name of the callback that set it. */
  protected passOnStop(): void {
    if (!this.model.stopTraining) return;
    const { stopper } = this.callbacks;
    const message = `${stopper ? `the callback "${hookName(stopper)}"` : 'the program'} set stopTraining`;
    // A stop from outside the callbacks, such as from a button, is recorded under a name that no later call has.
    this.coordinator.requestStop(message, stopper ?? { name: 'stopTraining' });
  }

  #startEpoch(epoch: number): void {
    this.#epoch = epoch;
    this.#batch = 0;
    this.#hasBegunEpoch = false;
    this.tally.reset();
  }

  #beginBatch(context: RunContext): MaybePromise<RunArgs> {
    const begun = this.#onBatchBegin?.(this.#batch, emptyLogs());
    return begun === undefined ? this.request(context) : whenReady(begun, () => this.request(context));
  }

  async #resume(state: DriverState, isRecovery: boolean): Promise<void> {
    const { epoch, batch, hasBegunEpoch = batch > 0, tally, lastLogs, callbacks, signatures } = state;
    this.#startEpoch(Math.max(epoch, this.params.initialEpoch));
    this.#lastLogs = lastLogs as Logs;
    if (this.#epoch === epoch) {
      this.#batch = batch;
      this.#hasBegunEpoch = hasBegunEpoch;
      this.tally.restoreState(tally);
    }
    await this.callbacks.states.restore({ states: callbacks, signatures }, { isRecovery });
    // An edited callback may decide, on restore, that it would already have stopped.
    this.passOnStop();
  }
}
