// One training call, for `train` and `trainAndEvaluate` alike: finds where to start, lines up the hooks, runs the loop.
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import { runAlone, type Trainer } from '../cluster/trainer.js';
import type { Input } from '../data/batch.js';
import {
  CheckpointSaverHook,
  type CheckpointSaverHookOptions,
  type CheckpointSaverListener,
} from '../hooks/checkpoint-saver-hook.js';
import { completeKilledCall, repeatsCall } from '../hooks/killed-call.js';
import { NanTensorHook } from '../hooks/nan-tensor-hook.js';
import { loadAsTrainer, restorerFor, withUsualHooks } from '../hooks/resumable-run.js';
import { SinkHook } from '../hooks/sink-hook.js';
import { StepLimitHook } from '../hooks/stop-at-step-hook.js';
import { FolderLockedError } from '../runtime/errors.js';
import { is, type Rules } from '../runtime/options.js';
import type { Hook, HookOrFactory, StopReason } from '../session/hook.js';
import { InputFeed } from '../session/input-feed.js';
import { runStateOf } from '../session/run-state.js';
import type { StepGraph } from '../session/step-graph.js';
import { Workspace } from '../session/workspace.js';
import type { RunSinks } from '../sinks/run-sinks.js';
import type { Core } from './core.js';
import { createHooks, type EstimatorHooks, isHookList } from './hook-lists.js';
import { type EstimatorInput, sampleOf } from './inputs.js';
import type { ModelOutputs } from './model.js';
import { TrainingRecordHook, trainingRecordOf } from './training-record-hook.js';

/** The options of `Estimator.train`. With no limit, training goes on until a hook or the input ends it. */
export interface TrainOptions {
  /** How many steps to add. A call that is cut short and made again ends where it first would have. */
  readonly steps?: number | undefined;
  /** The global step to stop at. */
  readonly maxSteps?: number | undefined;
  readonly hooks?: EstimatorHooks | undefined;
  /** Hear of each checkpoint. */
  readonly savingListeners?: readonly CheckpointSaverListener[] | undefined;
  /** False to start the input from its beginning. The default is the config's. */
  readonly resumeInput?: boolean | undefined;
}

export const TRAIN_RULES: Rules<TrainOptions> = {
  steps: is.positiveInteger,
  maxSteps: is.positiveInteger,
  hooks: isHookList,
  savingListeners: is.listOf(is.object),
  resumeInput: is.boolean,
};

/** How a training call ended. */
export interface TrainResult {
  readonly globalStep: number;
  /** The loss of the last step, or NaN if none has ever run. */
  readonly loss: number;
  readonly stopReason: StopReason;
  /** The step of the checkpoint that the call started from, if there was one. */
  readonly resumedFrom: number | undefined;
}

/** A call that is about to open its session. */
export interface TrainingPlan {
  readonly checkpoint: Checkpoint | undefined;
  readonly input: Input;
  /** The caller's and the model function's. */
  readonly hooks: readonly HookOrFactory[];
  readonly sinks: RunSinks;
  /** Has the run saved at the end of the step that is under way. */
  requestSave(): void;
}

/** What `trainAndEvaluate` makes of a plan: hooks to add, or the reason why there is nothing left to do. */
export type Supervision = { readonly hooks: readonly Hook[] } | { readonly finished: StopReason };

/** A cluster's evaluator logs its own results. The chief only hears of them. */
class ClusterSinkHook extends SinkHook {
  override afterEvaluation(): void {}
}

/** `trainer` is this process's part in a cluster, if it is in one. There, only the chief writes anything. */
export async function train(
  core: Core,
  input: EstimatorInput,
  options: TrainOptions,
  supervise?: (plan: TrainingPlan) => Promise<Supervision>,
  trainer?: Trainer,
): Promise<TrainResult> {
  if (core.training) {
    throw new FolderLockedError(`This estimator is already training in ${core.modelDir}. Await that call first.`);
  }
  const { config, modelDir, folder } = core;
  const { isChief = true, rank = 0, replicas } = trainer ?? {};
  const sinkHook = new (trainer ? ClusterSinkHook : SinkHook)(isChief ? { modelDir, sinks: config.sinks } : {});
  core.training = { sinks: sinkHook.sinks };
  let feed: InputFeed | undefined;
  let workspace: Workspace | undefined;
  try {
    const checkpoint = await (isChief ? loadAsTrainer(folder) : folder.loadLatest());
    const killed = isChief ? await completeKilledCall(folder, checkpoint, config.sinks) : undefined;
    const reached = checkpoint && !supervise && limitReached(checkpoint, options.maxSteps);
    if (reached && runStateOf(checkpoint).finished) return resultOf(checkpoint, reached);

    const whole = await core.resolveInput(input, 'train');
    feed = new InputFeed(trainer?.shard(whole) ?? whole, { resume: options.resumeInput ?? config.resumeInput });
    if (killed && !supervise && repeatsCall(killed, feed.input.fingerprint, stepLimit(options)[0])) {
      return resultOf(checkpoint!, killed.stopReason!);
    }
    await feed.resume(checkpoint);
    const graph = core.model.graphFor('train', await sampleOf(feed, 'The training input'), replicas);
    const chiefHooks = createHooks(core.estimator, graph.outputs.trainingChiefHooks);
    const hooks = createHooks(core.estimator, options.hooks, graph.outputs.trainingHooks);

    let lineUp: readonly HookOrFactory[] = [];
    const requestSave = (): void => lineUp.findLast(isSaver)?.requestSave();
    const plan = {
      checkpoint,
      input: feed.input,
      hooks: [...chiefHooks, ...hooks],
      sinks: sinkHook.sinks,
      requestSave,
    };
    const supervision = await supervise?.(plan);
    if (supervision && 'finished' in supervision) return resultOf(checkpoint!, supervision.finished);

    const record = new TrainingRecordHook(core);
    const ours = [new NanTensorHook({ lossTensor: 'loss' }), record, ...(supervision?.hooks ?? [])];
    const wanted = [...ours, ...(isChief ? plan.hooks : hooks), ...stepLimit(options)];
    lineUp = withUsualHooks(wanted, savingOptions(core, options), sinkHook).filter((hook) => isChief || !isSaver(hook));
    workspace = await prepareWorkspace(core, graph, checkpoint, trainer);
    const session = await (trainer ?? { run: runAlone }).run(
      {
        graph,
        workspace,
        input: feed,
        takesBatchOnEveryRun: true,
        restore: restorerFor(folder, checkpoint, feed),
        hooks: lineUp,
        isChief,
        modelDir,
        // Each worker draws dropout masks of its own.
        seed: config.seed + rank,
        clock: config.clock,
        writer: sinkHook.writer,
      },
      graph.outputs.trainOp,
    );
    const { globalStep, stopReason, restoredFrom } = session;
    return { globalStep, loss: record.loss, stopReason: stopReason!, resumedFrom: restoredFrom?.globalStep };
  } finally {
    core.training = undefined;
    core.forgetLatest();
    await feed?.close();
    if (trainer) workspace?.dispose();
  }
}

const isSaver = (hook: HookOrFactory): hook is CheckpointSaverHook => hook instanceof CheckpointSaverHook;

/** Why training that starts from `checkpoint` would not take a step, if that is its limit. */
export function limitReached({ globalStep }: Checkpoint, maxSteps = Number.POSITIVE_INFINITY): StopReason | undefined {
  return globalStep >= maxSteps ? { kind: 'maxSteps', message: `reached step ${maxSteps}` } : undefined;
}

function resultOf(checkpoint: Checkpoint, stopReason: StopReason): TrainResult {
  const { globalStep } = checkpoint;
  return { globalStep, loss: trainingRecordOf(checkpoint)?.loss ?? Number.NaN, stopReason, resumedFrom: globalStep };
}

async function prepareWorkspace(
  { workspaces, warmStart, model, config }: Core,
  graph: StepGraph<ModelOutputs>,
  checkpoint: Checkpoint | undefined,
  trainer: Trainer | undefined,
): Promise<Workspace> {
  const startingValues = checkpoint ? undefined : await warmStart?.valuesFor(model.variablesOf(graph));
  // A cluster's engine is tied to its peers, so it is not kept for the next call.
  if (trainer) workspaces.dispose();
  const { threads, seed } = config;
  const workspace = await (trainer
    ? Workspace.create(model.variables, { engine: trainer.engineFor(model.variablesOf(graph)), threads, seed })
    : workspaces.forTraining({ isFresh: !checkpoint }));
  for (const [name, value] of startingValues ?? []) workspace.setValue(name, value);
  return workspace;
}

function stepLimit({ steps, maxSteps }: TrainOptions): StepLimitHook[] {
  if (steps !== undefined) return [new StepLimitHook({ numSteps: steps })];
  return maxSteps === undefined ? [] : [new StepLimitHook({ lastStep: maxSteps })];
}

function savingOptions({ config, modelDir }: Core, { savingListeners }: TrainOptions): CheckpointSaverHookOptions {
  const { saveCheckpointsSteps: saveSteps, saveCheckpointsSecs, keepCheckpointMax, keepCheckpointEveryNHours } = config;
  const period = saveSteps ? { saveSteps } : { saveSecs: saveCheckpointsSecs ?? Number.POSITIVE_INFINITY };
  const retention = { keepCheckpointMax, keepCheckpointEveryNHours };
  return { checkpointDir: modelDir, ...period, ...retention, listeners: savingListeners };
}
