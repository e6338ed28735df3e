// What the run module does to a model folder other than save checkpoints in it.
import { files } from '#platform/checkpoint/files';
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import { CheckpointFolder, REWOUND_FOLDER, SNAPSHOTS_FOLDER } from '../checkpoint/folder.js';
import { log } from '../runtime/logger.js';
import { sessionStateOf } from '../session/saved-session.js';
import { readRunLog } from '../sinks/run-log/run-log-reader.js';
import type { RunSinks } from '../sinks/run-sinks.js';
import { outcomeOf } from '../sinks/sink.js';
import { JOURNAL_FILE } from '../steering/journal.js';

/** What a run writes beside its checkpoints. Anything else in the folder is the user's, and may be the data itself. */
const RUN_FILES =
  /^(run-id|run-log\..*|events\.out\.tfevents\..*|eval(_.*)?|export|images|commands\.json|timeline-\d+\.json|model\.(replay|snapshots|rewound)|model\.ckpt-.*\.damaged)$/;

/** Moves `paths`, which are relative to the model folder, to `previous/<n>/` in it. Returns that folder. */
export async function moveAside(modelDir: string, paths: readonly string[]): Promise<string> {
  const previous = files.join(modelDir, 'previous');
  const numbers = (await files.list(previous)).map(Number).filter(Number.isSafeInteger);
  const aside = files.join(previous, String(Math.max(0, ...numbers) + 1));
  for (const path of paths) {
    const from = files.join(modelDir, path);
    if (await files.kindOf(from)) await files.rename(from, files.join(aside, path));
  }
  return aside;
}

/** The checkpoints move last, so that after a kill midway the remaining files are not mistaken for a new run's. */
export async function moveRunAside(folder: CheckpointFolder): Promise<string> {
  const { modelDir } = folder;
  const names: string[] = [];
  for (const name of await files.list(modelDir)) {
    // A user's file such as `eval_rows.csv` is not an evaluation folder.
    const isUsersFile = name.startsWith('eval') && (await files.kindOf(files.join(modelDir, name))) === 'file';
    if (RUN_FILES.test(name) && !isUsersFile) names.push(name);
  }
  const checkpoints = (await folder.steps()).map((step) => folder.pathOf(step).slice(modelDir.length + 1));
  return moveAside(modelDir, [...names, files.join('cluster', 'evaluator.safetensors'), ...checkpoints]);
}

/** Whether a kill came after the call's last checkpoint, while its hooks and sinks were still closing. */
export async function wasKilledWhileClosing(modelDir: string, checkpoint: Checkpoint): Promise<boolean> {
  const { finished, stopReason } = sessionStateOf(checkpoint);
  if (!finished || !stopReason) return false;
  // An unreadable log should not prevent training.
  const history = await readRunLog(modelDir, { onDamage() {} }).catch(() => undefined);
  return history !== undefined && history.checkpoints.length > 0 && history.outcome === undefined;
}

/** Tells the sinks how such a call ended. */
export async function logKilledCall(sinks: RunSinks, modelDir: string, checkpoint: Checkpoint): Promise<void> {
  const { globalStep, path } = checkpoint;
  log.info(`The last call in ${modelDir} was killed just as it finished, at step ${globalStep}.`);
  sinks.open({ mode: 'train', globalStep, modelDir, restoredFrom: path });
  await sinks.close({ ...outcomeOf(undefined, sessionStateOf(checkpoint).stopReason), globalStep });
}

/** Removes a finished run's checkpoints, oldest first, so that a kill in between leaves the end and not an earlier part. */
export async function removeCheckpoints(modelDir: string): Promise<void> {
  const folder = new CheckpointFolder(modelDir);
  for (const name of [SNAPSHOTS_FOLDER, REWOUND_FOLDER]) await files.remove(files.join(modelDir, name));
  for (const step of await folder.steps()) await files.remove(folder.pathOf(step));
  // The next run in the folder would repeat this one's commands.
  await files.remove(files.join(modelDir, JOURNAL_FILE));
  if ((await files.list(modelDir)).length === 0) await files.remove(modelDir);
}
