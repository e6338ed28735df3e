import type { Checkpoint } from '../checkpoint/checkpoint.js';
import { CheckpointFolder } from '../checkpoint/folder.js';
import { HookstepError, messageOf } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { checkExactlyOne, checkOptions, is, rule } from '../runtime/options.js';
import type { MaybePromise } from '../runtime/promises.js';
import type { SavedState } from '../runtime/saved-state.js';
import { listNames } from '../runtime/wording.js';
import type { Coordinator, Hook, RunContext, SavedCheckpoint, Session } from '../session/hook.js';

/** Hears of each save of a {@link CheckpointSaverHook}. Training waits for it, and so for the file. */
export interface CheckpointSaverListener {
  /** Once, before the session exists. */
  begin?(): MaybePromise<unknown>;
  /** Before the state is copied, so what it changes is saved. */
  beforeSave?(session: Session, globalStep: number): MaybePromise<unknown>;
  /** Once the file is on disk. `true` stops the run, except at the save that starts a session. */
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

type SaverState = { readonly scheduledStep: number | undefined; readonly keptSteps: readonly number[] };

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
  #coordinator: Coordinator | undefined;

  /** The last save that the schedule asked for. Other saves do not move the schedule. */
  #scheduled = { step: 0, secs: 0 };
  #restored: SaverState | undefined;
  #keptSteps: readonly number[] = [];
  #keptAtSecs = 0;
  #heardEvaluation = false;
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
      keepCheckpointMax: is.either(is.nonNegativeInteger, is.oneOf(null)),
      keepCheckpointEveryNHours: is.positive,
      listeners: is.listOf(isListener),
    });
    checkExactlyOne(this.name, options, ['saveSteps', 'saveSecs']);
    this.#options = options;
    this.#listeners = options.listeners ?? [];
    this.checkpointDir = options.checkpointDir;
    this.#folder = new CheckpointFolder(options.checkpointDir);
  }

  async begin(): Promise<void> {
    this.#lock = await this.#folder.lock();
    for (const listener of this.#listeners) await listener.begin?.();
  }

  async afterCreateSession(session: Session, coordinator: Coordinator): Promise<void> {
    const { globalStep, restoredFrom, clock } = session;
    // An unfinished call keeps its schedule, so that listeners hear of the same steps as in an unbroken run.
    const resumedStep = restoredFrom?.finished === false ? this.#restored?.scheduledStep : undefined;
    this.#scheduled = { step: resumedStep ?? globalStep, secs: clock.now() };
    this.#keptSteps = this.#restored?.keptSteps ?? [];
    this.#keptAtSecs = clock.now();
    this.#restored = undefined;
    this.#lastSound = restoredFrom?.path;
    this.#coordinator = coordinator;
    await this.#warnOfLaterSteps(globalStep);
    await this.#save(session);
    // A folder that cannot be written to is found out before any training is at stake.
    await this.#finishWrite();
  }

  afterEvaluation(): void {
    this.#heardEvaluation = true;
  }

  betweenRuns(context: RunContext): Promise<void> | undefined {
    if (this.#takeTurn(context) || this.#heardEvaluation || context.pausing) return this.#saveBetweenRuns(context);
    return this.#writeHasSettled ? this.#finishWrite() : undefined;
  }

  async end(session: Session): Promise<void> {
    // A step that was saved already is written again, because only this snapshot says that the call has finished.
    if (session.globalStep === this.#lastSavedStep) await this.#startWrite(session, { isRepeat: true });
    else await this.#save(session);
    await this.#finishWrite();
    for (const listener of this.#listeners) await listener.end?.(session, session.globalStep);
  }

  saveState(): SaverState {
    const scheduledStep = this.#options.saveSteps === undefined ? undefined : this.#scheduled.step;
    return { scheduledStep, keptSteps: this.#keptSteps };
  }

  restoreState(state: SavedState): void {
    this.#restored = state as SaverState;
  }

  async close(error?: unknown): Promise<void> {
    try {
      await this.#write;
    } catch (writeError) {
      if (error === undefined) throw writeError;
      log.warn(messageOf(writeError));
    } finally {
      this.#write = undefined;
      this.#writeHasSettled = false;
      await this.#lock?.release();
      this.#lock = undefined;
    }
  }

  /** Whether the schedule asks for a save now. If so, it moves on. */
  #takeTurn({ globalStep, session: { clock } }: RunContext): boolean {
    const { saveSteps, saveSecs = 0 } = this.#options;
    const { step, secs } = this.#scheduled;
    const isDue = saveSteps ? globalStep >= step + saveSteps : globalStep !== step && clock.now() >= secs + saveSecs;
    if (isDue) this.#scheduled = { step: globalStep, secs: clock.now() };
    return isDue;
  }

  async #saveBetweenRuns(context: RunContext): Promise<void> {
    const wantsStop = await this.#save(context.session);
    if (wantsStop) context.requestStop(`a listener asked to stop after the save of step ${context.globalStep}`);
    if (context.pausing) await this.#finishWrite();
  }

  /** Gives whether a listener asks to stop. */
  async #save(session: Session): Promise<boolean> {
    const { globalStep } = session;
    this.#heardEvaluation = false;
    for (const listener of this.#listeners) await listener.beforeSave?.(session, globalStep);
    await this.#startWrite(session, { isRepeat: false });
    if (this.#listeners.length === 0) return false;
    await this.#finishWrite();
    let wantsStop = false;
    for (const listener of this.#listeners) if (await listener.afterSave?.(session, globalStep)) wantsStop = true;
    return wantsStop;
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
    try {
      this.#lastSound = await this.#folder.save(checkpoint, { keepMax, keepSteps: this.#keptSteps });
      return { path: this.#lastSound, globalStep: checkpoint.globalStep };
    } catch (error) {
      if (error instanceof HookstepError) {
        const earlier = this.#lastSound
          ? `The last sound checkpoint is ${this.#lastSound}.`
          : 'There is no earlier checkpoint.';
        error.message += ` Step ${checkpoint.globalStep} was not saved. ${earlier}`;
      }
      throw error;
    }
  }

  /** Waits for the write in flight. Its outcome is passed on only from here, so never in the middle of a step. */
  async #finishWrite(): Promise<void> {
    let saved: SavedCheckpoint | undefined;
    try {
      saved = await this.#write;
    } finally {
      this.#write = undefined;
      this.#writeHasSettled = false;
    }
    if (!saved) return;
    log.debug(`Saved ${saved.path}.`);
    await this.#coordinator?.announceCheckpoint(saved);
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
