// One training call, for `train` and `trainAndEvaluate` alike: finds where to start, lines up the hooks, runs the loop.
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import { runAlone, type Trainer } from '../cluster/trainer.js';
import type { Input } from '../data/batch.js';
import {
  CheckpointSaverHook,
  type CheckpointSaverHookOptions,
  type CheckpointSaverListener,
} from '../hooks/checkpoint-saver-hook.js';
import { NanTensorHook } from '../hooks/nan-tensor-hook.js';
import { completeKilledCall, repeatsCall } from '../hooks/resuming/killed-call.js';
import { loadAsTrainer, restorerFor, withUsualHooks } from '../hooks/resuming/resumable-run.js';
import { SinkHook } from '../hooks/sink-hook.js';
import { StepLimitHook } from '../hooks/stop-at-step-hook.js';
import { FolderLockedError } from '../runtime/errors.js';
import { is, type Rules } from '../runtime/options.js';
import type { MaybePromise } from '../runtime/promises.js';
import type { VariableInfo } from '../runtime/variables.js';
import type { Hook, HookOrFactory, StopReason } from '../session/hook.js';
import { InputFeed } from '../session/input-feed.js';
import { type RunState, runStateOf } from '../session/run-state.js';
import type { StepGraph } from '../session/step-graph.js';
import type { Workspace } from '../session/workspace.js';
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

/** The arguments of a training call, in one. */
export interface TrainRequest extends TrainOptions {
  readonly input: EstimatorInput;
}

/** A call that is about to open its session. */
export interface TrainingPlan {
  readonly checkpoint: Checkpoint | undefined;
  readonly input: Input;
  /** The caller's and the model function's. */
  readonly hooks: readonly HookOrFactory[];
  readonly sinks: RunSinks;
  /** Trains, with `first` ahead of those hooks. */
  run(...first: Hook[]): Promise<TrainResult>;
  /** Has the run saved at the end of the step that is under way. */
  requestSave(): void;
}

/** A cluster's evaluator logs its own results. The chief only hears of them. */
class ClusterSinkHook extends SinkHook {
  override afterEvaluation(): void {}
}

/** The stages of a call. It may end after any of them, if it finds that there is nothing to do. */
class TrainingCall {
  checkpoint: Checkpoint | undefined;
  readonly #isChief: boolean;
  readonly #sinkHook: SinkHook;
  #feed: InputFeed | undefined;
  #workspace: Workspace | undefined;
  #saver: CheckpointSaverHook | undefined;

  /** `trainer` is this process's part in a cluster, if it is in one. There, only the chief writes anything. */
  constructor(
    private readonly core: Core,
    private readonly request: TrainRequest,
    private readonly trainer?: Trainer,
  ) {
    const { config, modelDir } = core;
    if (core.training) {
      throw new FolderLockedError(`This estimator is already training in ${modelDir}. Await that call first.`);
    }
    this.#isChief = trainer?.isChief ?? true;
    const destinations = this.#isChief ? { modelDir, sinks: config.sinks } : {};
    this.#sinkHook = trainer ? new ClusterSinkHook(destinations) : new SinkHook(destinations);
    core.training = { sinks: this.#sinkHook.sinks };
  }

  /** Loads the newest checkpoint. Gives the state of the last call, if that was killed just as it finished. */
  async findStart(): Promise<RunState | undefined> {
    const { folder, config } = this.core;
    this.checkpoint = await (this.#isChief ? loadAsTrainer(folder) : folder.loadLatest());
    return this.#isChief ? completeKilledCall(folder, this.checkpoint, config.sinks) : undefined;
  }

  async openInput(): Promise<InputFeed> {
    const { input, resumeInput = this.core.config.resumeInput } = this.request;
    const whole = await this.core.resolveInput(input, 'train');
    this.#feed = new InputFeed(this.trainer?.shard(whole) ?? whole, { resume: resumeInput });
    return this.#feed;
  }

  /** Traces the model on the batch at the checkpoint's position, which brings out its hooks. */
  async plan(feed: InputFeed): Promise<TrainingPlan> {
    const { model, estimator } = this.core;
    await feed.resume(this.checkpoint);
    const graph = model.graphFor('train', await sampleOf(feed, 'The training input'), this.trainer?.replicas);
    const chiefHooks = createHooks(estimator, graph.outputs.trainingChiefHooks);
    const otherHooks = createHooks(estimator, this.request.hooks, graph.outputs.trainingHooks);
    const hooks = [...chiefHooks, ...otherHooks];
    return {
      checkpoint: this.checkpoint,
      input: feed.input,
      hooks,
      sinks: this.#sinkHook.sinks,
      run: (...first) => this.#run(graph, feed, [...first, ...(this.#isChief ? hooks : otherHooks)]),
      requestSave: () => this.#saver?.requestSave(),
    };
  }

  async close(): Promise<void> {
    this.core.training = undefined;
    this.core.forgetLatest();
    await this.#feed?.close();
    // A cluster's engine is tied to its peers, so it is not kept for the next call.
    if (this.trainer) this.#workspace?.dispose();
  }

  async #run(graph: StepGraph<ModelOutputs>, feed: InputFeed, given: readonly HookOrFactory[]): Promise<TrainResult> {
    const { core, request, trainer } = this;
    const record = new TrainingRecordHook(core);
    const wanted = [new NanTensorHook({ lossTensor: 'loss' }), record, ...given, ...stepLimit(request)];
    const hooks = withUsualHooks(wanted, savingOptions(core, request), this.#sinkHook);
    this.#saver = hooks.findLast(isSaver);
    this.#workspace = await this.#prepareWorkspace(core.model.variablesOf(graph));
    const parts = {
      graph,
      workspace: this.#workspace,
      input: feed,
      takesBatchOnEveryRun: true,
      restore: restorerFor(core.folder, this.checkpoint, feed),
      hooks: this.#isChief ? hooks : hooks.filter((hook) => !isSaver(hook)),
      isChief: this.#isChief,
      modelDir: core.modelDir,
      // Each worker draws dropout masks of its own.
      seed: core.config.seed + (trainer?.rank ?? 0),
      clock: core.config.clock,
      writer: this.#sinkHook.writer,
    };
    const { trainOp } = graph.outputs;
    const { globalStep, stopReason, restoredFrom } = await (trainer?.run(parts, trainOp) ?? runAlone(parts, trainOp));
    return { globalStep, loss: record.loss, stopReason: stopReason!, resumedFrom: restoredFrom?.globalStep };
  }

  async #prepareWorkspace(variables: readonly VariableInfo[]): Promise<Workspace> {
    const { workspaces, warmStart } = this.core;
    const isFresh = !this.checkpoint;
    const startingValues = isFresh ? await warmStart?.valuesFor(variables) : undefined;
    const workspace = await (this.trainer
      ? workspaces.forCluster(this.trainer.engineFor(variables))
      : workspaces.forTraining({ isFresh }));
    for (const [name, value] of startingValues ?? []) workspace.setValue(name, value);
    return workspace;
  }
}

export async function train(core: Core, request: TrainRequest): Promise<TrainResult> {
  const call = new TrainingCall(core, request);
  try {
    const killed = await call.findStart();
    const { checkpoint } = call;
    const reached = checkpoint && runStateOf(checkpoint).finished && limitReached(checkpoint, request.maxSteps);
    if (reached) return resultOf(checkpoint, reached);

    const feed = await call.openInput();
    if (killed && repeatsCall(killed, feed.input.fingerprint, stepLimit(request)[0])) {
      return resultOf(checkpoint!, killed.stopReason!);
    }
    return await (await call.plan(feed)).run();
  } finally {
    await call.close();
  }
}

/** For `trainAndEvaluate`, whose `body` decides whether to run the plan, and with which hooks of its own. */
export async function withTrainingPlan<Result>(
  { core, train: request }: { readonly core: Core; readonly train: TrainRequest },
  trainer: Trainer | undefined,
  body: (plan: TrainingPlan) => MaybePromise<Result>,
): Promise<Result> {
  const call = new TrainingCall(core, request, trainer);
  try {
    await call.findStart();
    return await body(await call.plan(await call.openInput()));
  } finally {
    await call.close();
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
