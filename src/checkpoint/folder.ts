// The checkpoints of one run, one file for each step. One trainer writes, under the lock; readers need none.
import { files } from '#platform/checkpoint/files';
import { acquireLock } from '#platform/checkpoint/lock';
import { DataLossError, messageOf, NotFoundError } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { checkArgument, is } from '../runtime/options.js';
import { Checkpoint } from './checkpoint.js';
import type { FolderLock } from './folder-lock.js';
import { readCheckpointFile } from './format.js';
import { resolveOutputPath } from './output-path.js';

const CHECKPOINT_NAME = /^model\.ckpt-(0|[1-9]\d*)\.safetensors$/;
/** A checkpoint that was never renamed, or any other file that `files.write` left half written. */
const TEMPORARY_NAME = /^model\.ckpt-\d+\.safetensors\b.*\.tmp\b|\.[0-9a-f]{12}\.tmp$/;

/** Subfolders of a model folder: `DivergenceHook`'s snapshots, what a rewind has set aside, and what a replay needs. */
export const SNAPSHOTS_FOLDER = 'model.snapshots';
export const REWOUND_FOLDER = 'model.rewound';
export const REPLAY_FOLDER = 'model.replay';

// These are keyed by folder, because a run's saver, its session and its listeners each have a CheckpointFolder of their own.
const locksHeld = new Map<string, FolderLock>();
const savesInFlight = new Map<string, Promise<unknown>>();

/** Which older checkpoints a save keeps. */
interface Retention {
  /** How many to keep, the new one included. Absent, `null` and 0 keep all. */
  readonly keepMax?: number | null | undefined;
  /** Steps that are kept as well. */
  readonly keepSteps?: readonly number[] | undefined;
}

/** The checkpoints in a model folder. Reads wait for any save that this process has in progress. */
export class CheckpointFolder {
  /** The folder's absolute path. */
  readonly modelDir: string;

  constructor(modelDir: string) {
    checkArgument('CheckpointFolder: the folder', modelDir, is.nonEmptyString);
    this.modelDir = resolveOutputPath(modelDir);
  }

  /** Returns the path of a step's checkpoint, whether or not it exists. */
  pathOf(step: number): string {
    return files.join(this.modelDir, `model.ckpt-${step}.safetensors`);
  }

  /** The steps that have a file, ascending. The files are not opened. */
  async steps(): Promise<number[]> {
    await savesInFlight.get(this.modelDir);
    return this.#listSteps();
  }

  /** @internal Text that changes whenever the newest file does, so that a reader can keep what it loaded. */
  async stamp(): Promise<string | undefined> {
    const newest = (await this.steps()).at(-1);
    return newest === undefined ? undefined : `${newest}:${await files.stampOf(this.pathOf(newest))}`;
  }

  /** Throws `NotFoundError` for a step that was never saved or has been pruned, and `DataLossError` for a damaged one. */
  async load(step: number): Promise<Checkpoint> {
    checkArgument('CheckpointFolder.load: the step', step, is.nonNegativeInteger);
    await savesInFlight.get(this.modelDir);
    const contents = await readCheckpointFile(this.pathOf(step));
    if (contents.globalStep === step) return new Checkpoint(contents);
    throw new DataLossError(`${contents.path} is misnamed: it holds step ${contents.globalStep}.`);
  }

  /**
   * Loads the newest valid checkpoint, or returns `undefined` if nothing was ever saved. Damaged ones are skipped with
   * a warning, and set aside if this process holds the lock. If all are damaged, they stay and this throws
   * `DataLossError`.
   */
  async loadLatest(): Promise<Checkpoint | undefined> {
    const failures = new Map<number, Error>();
    for (;;) {
      // Listed afresh each time: a file that vanished was pruned, so there is a newer one.
      const steps = await this.steps();
      const step = steps.findLast((each) => !failures.has(each));
      const damaged = [...failures].filter(([each]) => steps.includes(each));
      if (step === undefined) {
        if (damaged.length === 0) return undefined;
        throw new DataLossError(
          `No checkpoint in ${this.modelDir} is valid. ${damaged.map(([, { message }]) => message).join(' ')} ` +
            'Put back a good copy, or remove them to train from the start.',
        );
      }
      try {
        const checkpoint = await this.load(step);
        for (const [each, error] of damaged) await this.#passOver(each, error, checkpoint);
        return checkpoint;
      } catch (error) {
        if (!(error instanceof DataLossError || error instanceof NotFoundError)) throw error;
        failures.set(step, error);
      }
    }
  }

  /** @internal Writes the checkpoint under its step's name, and only then prunes older ones. Returns its path. */
  async save(checkpoint: Checkpoint, retention: Retention = {}): Promise<string> {
    const saving = this.#saveAfter(savesInFlight.get(this.modelDir), checkpoint, retention);
    const settled = Promise.allSettled([saving]);
    savesInFlight.set(this.modelDir, settled);
    await settled;
    if (savesInFlight.get(this.modelDir) === settled) savesInFlight.delete(this.modelDir);
    return saving;
  }

  /** @internal The newest is moved last, so that a run that is killed midway can repeat its rewind. */
  async setAsideAfter(step: number): Promise<void> {
    const aside = new CheckpointFolder(files.join(this.modelDir, REWOUND_FOLDER));
    for (const later of await this.steps())
      if (later > step) await files.rename(this.pathOf(later), aside.pathOf(later));
  }

  /**
   * Locks the folder for training, or throws `FolderLockedError`. Removes files that a killed run left half written.
   */
  async lock(): Promise<{ release(): Promise<void> }> {
    const lock = await acquireLock(this.modelDir);
    locksHeld.set(this.modelDir, lock);
    for (const folder of [
      this.modelDir,
      ...[SNAPSHOTS_FOLDER, REPLAY_FOLDER].map((name) => files.join(this.modelDir, name)),
    ]) {
      for (const name of await files.list(folder)) if (TEMPORARY_NAME.test(name)) await tidy(files.join(folder, name));
    }
    return {
      release: () => {
        if (locksHeld.get(this.modelDir) === lock) locksHeld.delete(this.modelDir);
        return lock.release();
      },
    };
  }

  async #listSteps(): Promise<number[]> {
    const names = await files.list(this.modelDir);
    const steps = names.map((name) => Number(CHECKPOINT_NAME.exec(name)?.[1])).filter(Number.isSafeInteger);
    return steps.sort((a, b) => a - b);
  }

  async #saveAfter(earlier: unknown, checkpoint: Checkpoint, { keepMax, keepSteps = [] }: Retention): Promise<string> {
    await earlier;
    await locksHeld.get(this.modelDir)?.confirm();
    const path = this.pathOf(checkpoint.globalStep);
    await checkpoint.save(path);
    if (!keepMax) return path;
    // Files of later steps do not count: they may be damaged, and the one just written is known to be valid.
    const candidates = (await this.#listSteps()).filter((step) => step <= checkpoint.globalStep);
    const surplus = candidates.slice(0, -keepMax).filter((step) => !keepSteps.includes(step));
    await Promise.all(surplus.map((step) => tidy(this.pathOf(step))));
    return path;
  }

  async #passOver(step: number, { message }: Error, used: Checkpoint): Promise<void> {
    const instead = `Using step ${used.globalStep} instead.`;
    if (!locksHeld.has(this.modelDir)) return log.warn(`${message} ${instead}`);
    const aside = `${this.pathOf(step)}.damaged`;
    await files.rename(this.pathOf(step), aside);
    log.warn(`${message} It has been set aside as ${aside}. ${instead}`);
  }
}

/** Ignores failures: a leftover file only wastes space, and should not stop training. */
async function tidy(path: string): Promise<void> {
  await files.remove(path).catch((error) => log.warn(messageOf(error)));
}

/**
 * Reads a checkpoint file, or the newest valid checkpoint of a model folder. Loading never executes code from the file.
 *
 * @example
 * const checkpoint = await loadCheckpoint('runs/iris');
 * console.log(checkpoint.globalStep, [...checkpoint.variables.keys()]);
 */
export async function loadCheckpoint(fileOrFolder: string): Promise<Checkpoint> {
  checkArgument('loadCheckpoint: the path', fileOrFolder, is.nonEmptyString);
  if ((await files.kindOf(fileOrFolder)) !== 'folder') return new Checkpoint(await readCheckpointFile(fileOrFolder));
  const latest = await new CheckpointFolder(fileOrFolder).loadLatest();
  if (latest) return latest;
  throw new NotFoundError(`There is no checkpoint in ${fileOrFolder}. Train first, or name another folder.`);
}
