import type { Checkpoint } from '../checkpoint/checkpoint.js';
import { CheckpointFolder } from '../checkpoint/folder.js';
import { SinkHook } from '../hooks/sink-hook.js';
import type { Hook, HookOrFactory } from '../session/hook.js';
import { toHook } from '../session/hook-list.js';
import { InputFeed } from '../session/input-feed.js';
import type { LoopParts } from '../session/loop.js';
import { StepChecks } from '../session/step-checks.js';
import type { Workspace } from '../session/workspace.js';
import type { ReadyModel, TrainableModel, TrainingCall } from './call.js';
import type { KnownData } from './known-data.js';
import { Replay } from './replay.js';
import { StepEditsHook } from './step-edits.js';

export interface OpenedCall {
  readonly call: TrainingCall;
  readonly isChief: boolean;
  readonly folder: CheckpointFolder | undefined;
  /** The folder's newest, or the one that a replay starts from. */
  readonly checkpoint: Checkpoint | undefined;
  readonly replay: Replay | undefined;
  readonly data: KnownData;
  readonly feed: InputFeed;
  readonly model: ReadyModel;
  readonly sinkHook: SinkHook;
  /** Absent if there is no folder to keep the edits in. */
  readonly edits: StepEditsHook | undefined;
  /** What every loop of this call has in common. */
  loopParts(workspace: Workspace): LoopParts;
}

/** Releases the input and the lock once `body` has settled. */
export async function withOpenedCall<Result>(
  call: TrainingCall,
  body: (opened: OpenedCall) => Promise<Result>,
): Promise<Result> {
  const rank = call.replica?.rank ?? 0;
  const isChief = rank === 0;
  const folder = call.saving && new CheckpointFolder(call.saving.checkpointDir);
  // Under the lock, a second trainer is refused before it does any work, and a damaged file is set aside.
  const lock = isChief && !call.replay ? await folder?.lock() : undefined;
  let toClose: InputFeed | undefined;
  try {
    const replay = call.replay && (await Replay.open(call.replay, folder!));
    const checkpoint = replay?.start ?? (await folder?.loadLatest());
    const { data, input } = await call.openInput();
    const feed = new InputFeed(input, { resume: replay ? true : call.resumeInput });
    toClose = feed;
    // The model is traced on the batch at the checkpoint's position, so nothing before that has to be read twice.
    await feed.resume(checkpoint);
    // A cluster's evaluator logs its own results, so the chief does not.
    const sinkHook = new SinkHook(isChief ? call.logs : {}, { logsEvaluations: !call.replica });
    const sample = call.standInFor?.(checkpoint) ?? (await feed.sample());
    return await call.withModel({ sample, feed, sinks: sinkHook.sinks }, (given) => {
      const model = withHooksMade(given);
      const { graph, listeners, hasEpochListeners } = model;
      const hasListeners = listeners.length > 0 || data.isAnonymous;
      const checks = new StepChecks(graph.traced, { hasListeners, hasEpochListeners });
      const edits = folder && new StepEditsHook(graph, checks, model.edits);
      const loopParts = (workspace: Workspace): LoopParts => ({
        graph,
        workspace,
        input: feed,
        takesBatchOnEveryRun: true,
        checks,
        isChief,
        modelDir: call.logs.modelDir,
        // Each worker draws dropout masks of its own.
        seed: call.seed + rank,
        randomStepOffset: call.randomStepOffset,
        clock: call.clock,
      });
      return body({ call, isChief, folder, checkpoint, replay, data, feed, model, sinkHook, edits, loopParts });
    });
  } finally {
    try {
      await toClose?.close();
    } finally {
      await lock?.release();
    }
  }
}

function withHooksMade(model: TrainableModel): ReadyModel {
  const tensors = model.graph.namedTensors();
  const made = (list: readonly HookOrFactory[] = []): Hook[] => list.map((each) => toHook(each, tensors));
  return { ...model, hooks: made(model.hooks), chiefOnlyHooks: made(model.chiefOnlyHooks) };
}
