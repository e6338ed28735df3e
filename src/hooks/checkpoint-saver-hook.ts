import * as v from 'valibot';
import type { Checkpoint, SavedCheckpoint } from '../checkpoint/checkpoint.js';
import { CheckpointFolder } from '../checkpoint/folder.js';
import { HookstepError, NanLossError } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { checkOptions, is, rule } from '../runtime/options.js';
import type { MaybePromise } from '../runtime/promises.js';
import { parseState } from '../runtime/saved-state.js';
import { Trigger } from '../runtime/trigger.js';
import { listNames } from '../runtime/wording.js';
import type { Coordinator, GraphBuilder, Hook, RunContext, Session } from '../session/hook.js';
import { checkSavePeriod } from './reporting/periodic-hook.js';

/**
 * Receives a call around each save of a {@link CheckpointSaverHook}. Training waits for the listener, and therefore for
 * the file to be written.
 */
export interface CheckpointSaverListener extends Pick<Hook, 'name' | 'settings'> {
  /** Called once, before the session exists. */
  begin?(): MaybePromise<unknown>;
  /** Called before the state is copied, so its changes are saved. */
  beforeSave?(session: Session, globalStep: number): MaybePromise<unknown>;
  /**
   * Called once the file is on disk. Returning `true` stops the run, except at the extra saves when a call starts or
   * pauses.
   */
  afterSave?(session: Session, globalStep: number): MaybePromise<unknown>;
  /** Called on a clean finish, after the last save. */
  end?(session: Session, globalStep: number): MaybePromise<unknown>;
}

/** The options of {@link CheckpointSaverHook}. It needs one of `saveSteps` and `saveSecs`. */
export interface CheckpointSaverHookOptions {
  readonly checkpointDir: string;
  readonly saveSteps?: number | undefined;
  readonly saveSecs?: number | undefined;
  /** How many checkpoints to keep. The default is 5; 0 and `null` keep all. */
  readonly keepCheckpointMax?: number | null | undefined;
  /** Also keeps one checkpoint permanently for every this many hours of training. */
  readonly keepCheckpointEveryNHours?: number | undefined;
  readonly listeners?: readonly CheckpointSaverListener[] | undefined;
}

const DEFAULT_KEEP_MAX = 5;
const SECS_PER_HOUR = 3600;
const LISTENER_METHODS = ['begin', 'beforeSave', 'afterSave', 'end'] as const;

const isListener = rule(`an object with one or more of the methods ${listNames(LISTENER_METHODS)}`, (value) =>
  LISTENER_METHODS.some((name) => typeof (value as CheckpointSaverListener | null)?.[name] === 'function'),
);

const StateSchema = v.object({
  scheduledStep: v.optional(v.number()),
  keptSteps: v.array(v.number()),
  /** Listeners answer after the file is written, so it cannot hold their stop. A resumed run asks them again. */
  listenersMayStop: v.boolean(),
});

type SaverState = v.InferOutput<typeof StateSchema>;

/**
 * Saves a checkpoint when the session starts, on its schedule, on request, after each scheduled evaluation, on a pause
 * and at the end. Training waits only while the state is copied; the file is written in the background, one at a time.
 * From `begin` to `close` the hook holds the folder's lock.
 *
 * @example
 * const saver = new CheckpointSaverHook({ checkpointDir: 'runs/line', saveSteps: 100, keepCheckpointMax: 3 });
 * const session = await MonitoredSession.create({ graph, modelDir: 'runs/line', hooks: [saver] });
 */
export class CheckpointSaverHook implements Hook {
  readonly name = 'CheckpointSaverHook';
  readonly runsLast = true;
  readonly checkpointDir: string;
  readonly savesTo: string;
  readonly delegates: readonly CheckpointSaverListener[];
  /** The settings are empty so that any saver can restore any other saver's state. */
  readonly settings = {};

  readonly #options: CheckpointSaverHookOptions;
  readonly #folder: CheckpointFolder;
  #lock: { release(): Promise<void> } | undefined;
  #run: { readonly session: Session; readonly coordinator: Coordinator } | undefined;

  /** Only scheduled saves advance it, so an evaluation or a pause does not shift the schedule. */
  readonly #schedule: Trigger;
  #restored: SaverState | undefined;
  #keptSteps: number[] = [];
  #keptAtSecs = 0;
  #servedRequests = 0;
  #listenersMayStop = false;
  #newestStep: number | undefined;
  #lastSaved: string | undefined;

  /** A write whose outcome has not been passed on yet. */
  #write: Promise<SavedCheckpoint | undefined> | undefined;
  #writeHasSettled = false;

  constructor(options: CheckpointSaverHookOptions) {
    checkOptions(this.name, options, {
      checkpointDir: is.required(is.nonEmptyString),
      saveSteps: is.positiveInteger,
      saveSecs: is.nonNegative,
      keepCheckpointMax: is.orNull(is.nonNegativeInteger),
      keepCheckpointEveryNHours: is.positive,
      listeners: is.listOf(isListener),
    });
    this.#options = options;
    this.delegates = options.listeners ?? [];
    this.checkpointDir = options.checkpointDir;
    this.#folder = new CheckpointFolder(options.checkpointDir);
    this.savesTo = this.#folder.modelDir;
    this.#schedule = new Trigger(checkSavePeriod(this.name, options));
  }

  async begin({ lockedFolder }: Pick<GraphBuilder, 'lockedFolder'>): Promise<void> {
    this.#lastSaved = undefined;
    if (lockedFolder !== this.savesTo) this.#lock = await this.#folder.lock();
    for (const listener of this.delegates) await listener.begin?.();
  }

  async afterCreateSession(session: Session, coordinator: Coordinator): Promise<void> {
    const { globalStep, restoredFrom, clock } = session;
    // An unfinished call keeps its schedule, so that listeners are called at the same steps as in an uninterrupted run.
    const resumed = restoredFrom?.finished === false ? this.#restored : undefined;
    this.#schedule.restart(resumed?.scheduledStep ?? globalStep, clock);
    this.#keptSteps = this.#restored?.keptSteps ?? [];
    this.#keptAtSecs = clock.now();
    this.#restored = undefined;
    this.#lastSaved = restoredFrom?.path;
    this.#run = { session, coordinator };
    if (!restoredFrom?.isRewind) await this.#warnOfLaterSteps(globalStep);
    await this.#save(session, { listenersMayStop: resumed?.listenersMayStop ?? false });
    // Wait for the first write, so that an unwritable folder fails before any training is done.
    await this.#finishWrite();
    if (restoredFrom?.isRewind) await this.#folder.setAsideAfter(globalStep);
  }

  /** Saves at the end of this step, whatever the schedule. */
  requestSave(): void {
    this.#run?.coordinator.requestSave();
  }

  /** Saves at once, between two steps. Like the save of a pause, it moves no schedule and no listener can stop the run. */
  async saveNow(session: Session): Promise<void> {
    await this.#save(session, { listenersMayStop: false });
    await this.#finishWrite();
  }

  afterEvaluation(): void {
    this.requestSave();
  }

  betweenRuns(context: RunContext): Promise<unknown> | undefined {
    const isPlanned = this.#schedule.fire(context.globalStep) || context.saveRequests > this.#servedRequests;
    if (isPlanned || context.pausing) return this.#saveBetweenRuns(context, isPlanned);
    return this.#writeHasSettled ? this.#finishWrite() : undefined;
  }

  async end(session: Session): Promise<void> {
    this.#listenersMayStop = false;
    // A step that was saved already is written again, because only this snapshot says that the call has finished.
    if (session.globalStep === this.#newestStep) await this.#startWrite(session, { isRepeat: true });
    else await this.#save(session, { listenersMayStop: false });
    await this.#finishWrite();
    for (const listener of this.delegates) await listener.end?.(session, session.globalStep);
  }

  saveState(): SaverState {
    const scheduledStep = this.#options.saveSteps === undefined ? undefined : this.#schedule.lastStep;
    // Another hook may take a snapshot between `restoreState` and this hook's `afterCreateSession`.
    const keptSteps = this.#restored?.keptSteps ?? this.#keptSteps;
    return { scheduledStep, keptSteps, listenersMayStop: this.#listenersMayStop };
  }

  restoreState(state: unknown): void {
    this.#restored = parseState(this.name, StateSchema, state);
  }

  async close(error?: unknown): Promise<void> {
    // The other hooks have closed, so a write that ends now is not announced.
    this.#run = undefined;
    try {
      await this.#finishWrite();
    } finally {
      // Only now is it known which checkpoint is the last.
      if (error instanceof NanLossError) this.#nameLastSaved(error);
      await this.#lock?.release();
      this.#lock = undefined;
    }
  }

  /** A save that happens only because of a pause must not change where the run ends. */
  async #saveBetweenRuns(context: RunContext, isPlanned: boolean): Promise<void> {
    await this.#save(context.session, { listenersMayStop: isPlanned });
    if (context.pausing) await this.#finishWrite();
  }

  async #save(session: Session, { listenersMayStop }: { listenersMayStop: boolean }): Promise<void> {
    const { globalStep } = session;
    this.#servedRequests = this.#run?.coordinator.saveRequests ?? 0;
    this.#listenersMayStop = listenersMayStop;
    for (const listener of this.delegates) await listener.beforeSave?.(session, globalStep);
    await this.#startWrite(session, { isRepeat: false });
    if (this.delegates.length === 0 || !(await this.#finishWrite())) return;
    for (const listener of this.delegates) {
      if (!(await listener.afterSave?.(session, globalStep)) || !listenersMayStop) continue;
      this.#run?.coordinator.requestStop(`a listener asked to stop after the save of step ${globalStep}`, listener);
    }
  }

  async #startWrite(session: Session, { isRepeat }: { isRepeat: boolean }): Promise<void> {
    await this.#finishWrite();
    const { keepCheckpointEveryNHours = Infinity } = this.#options;
    if (session.clock.now() - this.#keptAtSecs >= keepCheckpointEveryNHours * SECS_PER_HOUR) {
      this.#keptSteps = [...this.#keptSteps, session.globalStep];
      this.#keptAtSecs = session.clock.now();
    }
    const checkpoint = await session.snapshot();
    this.#newestStep = checkpoint.globalStep;
    this.#write = this.#writeFile(checkpoint).then((saved) => (isRepeat ? undefined : saved));
    const settle = (): void => {
      this.#writeHasSettled = true;
    };
    this.#write.then(settle, settle);
  }

  async #writeFile(checkpoint: Checkpoint): Promise<SavedCheckpoint> {
    const { keepCheckpointMax: keepMax = DEFAULT_KEEP_MAX } = this.#options;
    this.#lastSaved = await this.#folder.save(checkpoint, { keepMax, keepSteps: this.#keptSteps });
    return { path: this.#lastSaved, globalStep: checkpoint.globalStep };
  }

  /** Waits for the write in flight. Its outcome is passed on only from here, so never in the middle of a step. */
  async #finishWrite(): Promise<SavedCheckpoint | undefined> {
    const saved = await this.#write
      ?.catch((error: unknown) => this.#reportFailure(error))
      .finally(() => {
        this.#write = undefined;
        this.#writeHasSettled = false;
      });
    if (!saved) return undefined;
    log.debug(`Saved ${saved.path}.`);
    await this.#run?.coordinator.announceCheckpoint(saved);
    return saved;
  }

  #reportFailure(error: unknown): undefined {
    if (!(error instanceof HookstepError)) throw error;
    this.#nameLastSaved(error);
    // If a hook stopped the run cleanly on divergence, the call must not fail.
    if (!(error instanceof NanLossError && this.#run?.session.stopReason?.kind === 'hook')) throw error;
    log.warn(error.message);
    return undefined;
  }

  #nameLastSaved(error: Error): void {
    if (!this.#lastSaved || error.message.includes(this.#lastSaved)) return;
    const message = `${error.message} The last checkpoint is ${this.#lastSaved}.`;
    error.stack = error.stack?.replace(error.message, () => message);
    error.message = message;
  }

  async #warnOfLaterSteps(globalStep: number): Promise<void> {
    const newest = (await this.#folder.steps()).at(-1);
    if (newest === undefined || newest <= globalStep) return;
    log.warn(
      `${this.checkpointDir} has a checkpoint of step ${newest}, but this run starts at step ${globalStep}. ` +
        'Readers of the folder get the highest step, so use another folder or remove the older run.',
    );
  }
}
