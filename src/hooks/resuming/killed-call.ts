// A call is over only once it has returned. A kill can come after its last checkpoint, while hooks and sinks are still
// closing: then the checkpoint says that it has finished, and the run log does not.

import type { Checkpoint } from '../../checkpoint/checkpoint.js';
import type { CheckpointFolder } from '../../checkpoint/folder.js';
import { log } from '../../runtime/logger.js';
import { type RunState, runStateOf } from '../../session/run-state.js';
import { stateKey } from '../../session/state-keys.js';
import { readRunLog } from '../../sinks/run-log/run-log-reader.js';
import { RunSinks } from '../../sinks/run-sinks.js';
import { outcomeOf, type Sink } from '../../sinks/sink.js';
import type { StepLimitHook } from '../stop-at-step-hook.js';

/** Later calls follow one that returned, so a loop of short calls need not read a growing log for each. */
const alreadyChecked = new WeakSet<CheckpointFolder>();

async function logLacksOutcome(modelDir: string): Promise<boolean> {
  // A log that cannot be read is no reason not to train.
  const history = await readRunLog(modelDir, { onDamage() {} }).catch(() => undefined);
  return history !== undefined && history.checkpoints.length > 0 && history.outcome === undefined;
}

/** If the folder's last call was killed in those last moments, tells the sinks how it ended, and gives its state. */
export async function completeKilledCall(
  folder: CheckpointFolder,
  checkpoint: Checkpoint | undefined,
  sinks: readonly Sink[] | undefined,
): Promise<RunState | undefined> {
  const isFirstCall = !alreadyChecked.has(folder);
  alreadyChecked.add(folder);
  if (!checkpoint || !isFirstCall) return undefined;
  const { modelDir } = folder;
  const state = runStateOf(checkpoint);
  if (!state.finished || !state.stopReason || !(await logLacksOutcome(modelDir))) return undefined;

  const { globalStep, path } = checkpoint;
  log.info(`The last call in ${modelDir} was killed just as it finished, at step ${globalStep}.`);
  const runSinks = new RunSinks({ modelDir, sinks });
  runSinks.open({ mode: 'train', globalStep, modelDir, restoredFrom: path });
  await runSinks.close({ ...outcomeOf(undefined, state.stopReason), globalStep });
  return state;
}

/** Whether a call on the input with this `fingerprint`, and with this `limit`, is the killed one made again. */
export function repeatsCall(
  killed: RunState,
  fingerprint: string | undefined,
  limit: StepLimitHook | undefined,
): boolean {
  if (killed.input?.fingerprint !== fingerprint) return false;
  if (killed.stopReason?.kind !== 'maxSteps') return true;
  return limit?.hasRuleOf(killed.hooks[stateKey(limit.name)]) ?? false;
}
