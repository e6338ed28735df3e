import { files } from '#platform/checkpoint/files';
import type { Checkpoint, SavedCheckpoint } from '../checkpoint/checkpoint.js';
import { CheckpointFolder } from '../checkpoint/folder.js';
import { HookstepError, NanLossError } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { checkOptions, is, rule } from '../runtime/options.js';
import type { MaybePromise } from '../runtime/promises.js';
import { listNames } from '../runtime/wording.js';
import type { Coordinator, Hook, RunContext, Session } from '../session/hook.js';
import { saveTimer } from './reporting/save-period.js';
import type { SecondOrStepTimer } from './second-or-step-timer.js';

/** Hears of each save of a {@link CheckpointSaverHook}. Training waits for it, and so for the file. */
export interface CheckpointSaverListener {
  /** Once, before the session exists. */
  begin?(): MaybePromise<unknown>;
  /** Before the state is copied, so what it changes is saved. */
  beforeSave?(session: Session, globalStep: number): MaybePromise<unknown>;
  /** Once the file is on disk. `true` stops the run, except at the extra saves of a call's start and of a pause. */
  afterSave?(session: Session, globalStep: number): MaybePromise<unknown>;
  /** On a clean finish, after the last save. */
  end?(session: Session, globalStep: number): MaybePromise<unknown>;
}

/** The options of {@link CheckpointSaverHook}. It needs one of `saveSteps` and `saveSecs`. */
export interface CheckpointSaverHookOptions {
  readonly checkpointDir: string;
  readonly saveSteps?: number | undefined;
  readonly saveSecs?: number | undefined;
  /** How many checkpoints to keep. The default is 5; 0 and `null` keep all. */
  readonly keepCheckpointMax?: number | null | undefined;
  /** Also keeps, for good, the first checkpoint after each so many hours of training. */
  readonly keepCheckpointEveryNHours?: number | undefined;
  readonly listeners?: readonly CheckpointSaverListener[] | undefined;
}

const DEFAULT_KEEP_MAX = 5;
const SECS_PER_HOUR = 3600;
const LISTENER_METHODS = ['begin', 'beforeSave', 'afterSave', 'end'] as const;

const isListener = rule(`an object with one or more of the methods ${listNames(LISTENER_METHODS)}`, (value) =>
  LISTENER_METHODS.some((name) => typeof (value as CheckpointSaverListener | null)?.[name] === 'function'),
);

type SaverState = {
  readonly scheduledStep: number | undefined;
  readonly keptSteps: readonly number[];
  /** Listeners answer after the file is written, so it cannot hold their stop. A resumed run asks them again. */
  readonly listenersMayStop: boolean;
};

/**
 * Saves when the session starts, on its schedule, after each scheduled evaluation, on a pause and at the end. Training
 * waits only while the state is copied; the file is written in the background, one at a time. From `begin` to `close`
 * the hook holds the folder's lock.
 */
export class CheckpointSaverHook implements Hook {
  readonly name = 'CheckpointSaverHook';
  readonly runsLast = true;
  readonly checkpointDir: string;

  readonly #options: CheckpointSaverHookOptions;
  readonly #listeners: readonly CheckpointSaverListener[];
  readonly #folder: CheckpointFolder;
  #lock: { release(): Promise<void> } | undefined;
  #run: { readonly session: Session; readonly coordinator: Coordinator } | undefined;

  /** Only the saves that it sets off move it, so an evaluation or a pause does not shift the schedule. */
  readonly #timer: SecondOrStepTimer;
  #restored: SaverState | undefined;
  #keptSteps: readonly number[] = [];
  #keptAtSecs = 0;
  #isSaveRequested = false;
  #listenersMayStop = false;
  #lastSavedStep: number | undefined;
  #lastSound: string | undefined;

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
    this.#listeners = options.listeners ?? [];
    this.checkpointDir = options.checkpointDir;
    this.#folder = new CheckpointFolder(options.checkpointDir);
    this.#timer = saveTimer(this.name, options);
  }

  async begin(): Promise<void> {
    this.#lastSound = undefined;
    this.#lock = await this.#folder.lock();
    for (const listener of this.#listeners) await listener.begin?.();
  }

  async afterCreateSession(session: Session, coordinator: Coordinator): Promise<void> {
    const { globalStep, restoredFrom, clock } = session;
    // An unfinished call keeps its schedule, so that listeners hear of the same steps as in an unbroken run.
    const resumed = restoredFrom?.finished === false ? this.#restored : undefined;
    this.#timer.useClock(clock);
    this.#timer.updateLastTriggeredStep(resumed?.scheduledStep ?? globalStep);
    this.#keptSteps = this.#restored?.keptSteps ?? [];
    this.#keptAtSecs = clock.now();
    this.#restored = undefined;
    this.#lastSound = restoredFrom?.path;
    this.#run = { session, coordinator };
    await this.#warnOfLaterSteps(globalStep);
    await this.#save(session, { listenersMayStop: resumed?.listenersMayStop ?? false });
    // A folder that cannot be written to is found out before any training is at stake.
    await this.#finishWrite();
  }

  /** Saves at the end of this step, whatever the schedule. */
  requestSave(): void {
    this.#isSaveRequested = true;
  }

  afterEvaluation(): void {
    this.requestSave();
  }

  betweenRuns(context: RunContext): Promise<unknown> | undefined {
    const isDue = this.#timer.shouldTriggerForStep(context.globalStep);
    if (isDue) this.#timer.updateLastTriggeredStep(context.globalStep);
    const isPlanned = isDue || this.#isSaveRequested;
    if (isPlanned || context.pausing) return this.#saveBetweenRuns(context, isPlanned);
    return this.#writeHasSettled ? this.#finishWrite() : undefined;
  }

  async end(session: Session): Promise<void> {
    this.#listenersMayStop = false;
    // A step that was saved already is written again, because only this snapshot says that the call has finished.
    if (session.globalStep === this.#lastSavedStep) await this.#startWrite(session, { isRepeat: true });
    else await this.#save(session, { listenersMayStop: false });
    await this.#finishWrite();
    for (const listener of this.#listeners) await listener.end?.(session, session.globalStep);
  }

  saveState(): SaverState {
    const scheduledStep = this.#options.saveSteps === undefined ? undefined : this.#timer.lastTriggeredStep();
    return { scheduledStep, keptSteps: this.#keptSteps, listenersMayStop: this.#listenersMayStop };
  }

  restoreState(state: SaverState): void {
    this.#restored = state;
  }

  async close(error?: unknown): Promise<void> {
    // The other hooks have closed, so a write that ends now is not announced.
    this.#run = undefined;
    try {
      await this.#finishWrite();
    } finally {
      // Only now is it known which checkpoint is the last.
      if (error instanceof NanLossError) this.#nameLastSound(error);
      await this.#lock?.release();
      this.#lock = undefined;
    }
  }

  /** A save that only a pause brought about must not change where the run ends. */
  async #saveBetweenRuns(context: RunContext, isPlanned: boolean): Promise<void> {
    await this.#save(context.session, { listenersMayStop: isPlanned });
    if (context.pausing) await this.#finishWrite();
  }

  async #save(session: Session, { listenersMayStop }: { listenersMayStop: boolean }): Promise<void> {
    const { globalStep } = session;
    this.#isSaveRequested = false;
    this.#listenersMayStop = listenersMayStop;
    for (const listener of this.#listeners) await listener.beforeSave?.(session, globalStep);
    await this.#startWrite(session, { isRepeat: false });
    if (this.#listeners.length === 0 || !(await this.#finishWrite())) return;
    let wantsStop = false;
    for (const listener of this.#listeners) if (await listener.afterSave?.(session, globalStep)) wantsStop = true;
    if (!wantsStop || !listenersMayStop) return;
    this.#run?.coordinator.requestStop(`a listener asked to stop after the save of step ${globalStep}`);
  }

  async #startWrite(session: Session, { isRepeat }: { isRepeat: boolean }): Promise<void> {
    await this.#finishWrite();
    const { keepCheckpointEveryNHours = Infinity } = this.#options;
    if (session.clock.now() - this.#keptAtSecs >= keepCheckpointEveryNHours * SECS_PER_HOUR) {
      this.#keptSteps = [...this.#keptSteps, session.globalStep];
      this.#keptAtSecs = session.clock.now();
    }
    const checkpoint = await session.snapshot();
    this.#lastSavedStep = checkpoint.globalStep;
    this.#write = this.#writeFile(checkpoint).then((saved) => (isRepeat ? undefined : saved));
    const settle = (): void => {
      this.#writeHasSettled = true;
    };
    this.#write.then(settle, settle);
  }

  async #writeFile(checkpoint: Checkpoint): Promise<SavedCheckpoint> {
    const { keepCheckpointMax: keepMax = DEFAULT_KEEP_MAX } = this.#options;
    this.#lastSound = await this.#folder.save(checkpoint, { keepMax, keepSteps: this.#keptSteps });
    return { path: this.#lastSound, globalStep: checkpoint.globalStep };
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
    this.#nameLastSound(error);
    // A hook that answers divergence with a clean stop has chosen not to fail.
    if (!(error instanceof NanLossError && this.#run?.session.stopReason?.kind === 'hook')) throw error;
    log.warn(error.message);
    return undefined;
  }

  #nameLastSound(error: Error): void {
    if (!this.#lastSound || error.message.includes(this.#lastSound)) return;
    const message = `${error.message} The last sound checkpoint is ${this.#lastSound}.`;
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

/** The saver among a user's `hooks` that writes to `folder`. It takes the place of the usual one, as both need the lock. */
export function findSaver(hooks: readonly object[], folder: string): CheckpointSaverHook | undefined {
  return hooks
    .filter((hook) => hook instanceof CheckpointSaverHook)
    .find(({ checkpointDir }) => files.resolve(checkpointDir) === files.resolve(folder));
}
