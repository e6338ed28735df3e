// The folder that lets a `fit` outlive its process: `modelDir`, or that of a `BackupAndRestore`.
import { files } from '#platform/checkpoint/files';
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import { CheckpointFolder } from '../checkpoint/folder.js';
import { CheckpointSaverHook, findSaver } from '../hooks/checkpoint-saver-hook.js';
import { NanTensorHook } from '../hooks/nan-tensor-hook.js';
import { PauseOnSignalHook } from '../hooks/pause-on-signal-hook.js';
import { loadAsTrainer, restorerFor } from '../hooks/resuming/resumable-run.js';
import { InvalidArgumentError } from '../runtime/errors.js';
import type { Hook, HookOrFactory } from '../session/hook.js';
import type { InputFeed } from '../session/input-feed.js';
import { BackupAndRestore } from './callbacks/backup-and-restore.js';
import { TerminateOnNaN } from './callbacks/terminate-on-nan.js';

// So that a kill in a very long epoch loses no more than this.
const SAVE_EVERY_SECS = 600;
// The newest, and one to fall back on if that is damaged.
const BACKUPS_KEPT = 2;

export class RunFolder {
  /** What guards and saves the run. They go after the user's hooks. */
  readonly hooks: Hook[] = [new PauseOnSignalHook()];
  readonly #folder: CheckpointFolder;
  readonly #saver: CheckpointSaverHook;
  readonly #backup: BackupAndRestore | undefined;

  private constructor(path: string, backup: BackupAndRestore | undefined, listeners: readonly object[]) {
    this.#folder = new CheckpointFolder(path);
    this.#backup = backup;
    const schedule =
      typeof backup?.saveFreq === 'number' ? { saveSteps: backup.saveFreq } : { saveSecs: SAVE_EVERY_SECS };
    const usersSaver = findSaver(listeners, path);
    this.#saver =
      usersSaver ??
      new CheckpointSaverHook({ checkpointDir: path, ...schedule, keepCheckpointMax: backup && BACKUPS_KEPT });
    if (!usersSaver) this.hooks.push(this.#saver);
    const handlesNaN = listeners.some((each) => each instanceof TerminateOnNaN || each instanceof NanTensorHook);
    if (!handlesNaN) this.hooks.push(new NanTensorHook({ lossTensor: 'loss' }));
  }

  static of(
    modelDir: string | undefined,
    callbacks: readonly object[],
    hooks: readonly HookOrFactory[],
  ): RunFolder | undefined {
    const backups = callbacks.filter((callback) => callback instanceof BackupAndRestore);
    const paths = [...(modelDir === undefined ? [] : [modelDir]), ...backups.map(({ backupDir }) => backupDir)];
    if (paths.length > 1) {
      throw new InvalidArgumentError(
        'A run resumes from one folder. Give "modelDir" or one BackupAndRestore, not both.',
      );
    }
    return paths[0] === undefined ? undefined : new RunFolder(paths[0], backups[0], [...callbacks, ...hooks]);
  }

  /** Moves `input` to where the run stopped, and gives the session's `restore`. */
  async resume(input: InputFeed): Promise<() => Promise<Checkpoint | undefined>> {
    const checkpoint = await loadAsTrainer(this.#folder);
    await input.resume(checkpoint);
    return restorerFor(this.#folder, checkpoint, input);
  }

  /** Saves at this step's boundary, once every other hook has had its turn. */
  requestSave(): void {
    this.#saver.requestSave();
  }

  /** The oldest backup goes first, so that a kill in between leaves the finished run and not an earlier part of it. */
  async finish(): Promise<void> {
    if (!this.#backup?.deleteCheckpoint) return;
    const folder = this.#folder;
    for (const step of await folder.steps()) await files.remove(folder.pathOf(step));
    if ((await files.list(folder.modelDir)).length === 0) await files.remove(folder.modelDir);
  }
}
