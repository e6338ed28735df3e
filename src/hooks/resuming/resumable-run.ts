// What makes a training call resumable: where it starts, and the hooks around it.
import type { Checkpoint } from '../../checkpoint/checkpoint.js';
import type { CheckpointFolder } from '../../checkpoint/folder.js';
import { InvalidArgumentError } from '../../runtime/errors.js';
import type { HookOrFactory } from '../../session/hook.js';
import type { InputFeed } from '../../session/input-feed.js';
import { CheckpointSaverHook, type CheckpointSaverHookOptions, findSaver } from '../checkpoint-saver-hook.js';
import { PauseOnSignalHook } from '../pause-on-signal-hook.js';
import type { SinkHook } from '../sink-hook.js';

/**
 * The newest checkpoint, before there is a session: the model is traced on the batch at its input position. Under the
 * lock, a second trainer is refused before it does any work, and a damaged file is set aside.
 */
export async function loadAsTrainer(folder: CheckpointFolder): Promise<Checkpoint | undefined> {
  if ((await folder.steps()).length === 0) return undefined;
  const lock = await folder.lock();
  try {
    return await folder.loadLatest();
  } finally {
    await lock.release();
  }
}

/**
 * A session's `restore`. It gives what {@link loadAsTrainer} loaded, unless this is a recovery, or another trainer moved
 * the folder on before the saver locked it.
 */
export function restorerFor(
  folder: CheckpointFolder,
  loaded: Checkpoint | undefined,
  feed: InputFeed,
): () => Promise<Checkpoint | undefined> {
  let isFirst = true;
  return async () => {
    if (!isFirst) return folder.loadLatest();
    isFirst = false;
    if ((await folder.steps()).at(-1) === loaded?.globalStep) return loaded;
    await feed.close();
    return folder.loadLatest();
  };
}

/** `hooks` with signal handling, a saver and the sinks in their places. A saver of their own for the folder is kept. */
export function withUsualHooks(
  hooks: readonly HookOrFactory[],
  saving: CheckpointSaverHookOptions,
  sinkHook: SinkHook,
): HookOrFactory[] {
  const own = findSaver(hooks, saving.checkpointDir);
  if (own && saving.listeners?.length) {
    throw new InvalidArgumentError('Your CheckpointSaverHook saves this run, so give it the "savingListeners".');
  }
  const others = hooks.filter((hook) => hook !== own);
  return [new PauseOnSignalHook(), ...others, own ?? new CheckpointSaverHook(saving), sinkHook];
}
