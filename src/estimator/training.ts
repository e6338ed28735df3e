// Describes an estimator's training call to the run module, for `train` and `trainAndEvaluate` alike.
import * as v from 'valibot';
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import type { Trainer } from '../cluster/trainer.js';
import type { CheckpointSaverListener } from '../hooks/checkpoint-saver-hook.js';
import type { Outcome, OwnIdentity, TrainableModel, TrainingCall } from '../run/call.js';
import type { Saving } from '../run/default-hooks.js';
import { flushHooksFor } from '../run/flush.js';
import { KnownData } from '../run/known-data.js';
import { isReplayOptions, type ReplayOptions } from '../run/replay.js';
import { recordedOutcome, run } from '../run/run.js';
import { is, type Rules } from '../runtime/options.js';
import { anyNumber, parseState, recordOf, type SavedState } from '../runtime/saved-state.js';
import type { VariableInfo } from '../runtime/variables.js';
import { evaluationsOf, type PastEvaluation } from '../session/evaluation-history.js';
import type { HookOrFactory, StopReason } from '../session/hook.js';
import type { Workspace } from '../session/workspace.js';
import type { RunSinks } from '../sinks/run-sinks.js';
import type { Checkpoints } from './checkpoints.js';
import { type GivenHooks, type HookMaker, isHookList } from './hook-lists.js';
import { checkSample, type EstimatorInput, type InputResolver } from './inputs.js';
import type { Model } from './model.js';
import type { AnyParams } from './model-function.js';
import type { RunConfig } from './run-config.js';
import { TrainingRecordHook, trainingRecordOf } from './training-record-hook.js';
import type { WarmStart } from './warm-start.js';
import type { Workspaces } from './workspaces.js';

/** The options of `Estimator.train`. With no limit, training goes on until a hook or the input ends it. */
export interface TrainOptions<Hooks extends GivenHooks = GivenHooks> {
  /** How many more steps to take. If the call is interrupted and repeated, it ends at its original target. */
  readonly steps?: number | undefined;
  /** The global step to stop at. */
  readonly maxSteps?: number | undefined;
  readonly hooks?: Hooks | undefined;
  /** Called around each save of a checkpoint. */
  readonly savingListeners?: readonly CheckpointSaverListener[] | undefined;
  /** Set this to false to start the input from its beginning. The default comes from the config. */
  readonly resumeInput?: boolean | undefined;
  /** Runs past steps of this call again, bit for bit, and changes nothing on disk. */
  readonly replay?: ReplayOptions | undefined;
}

export const TRAIN_RULES: Rules<TrainOptions> = {
  steps: is.positiveInteger,
  maxSteps: is.positiveInteger,
  hooks: isHookList,
  savingListeners: is.listOf(is.object),
  resumeInput: is.boolean,
  replay: isReplayOptions,
};

/** How a training call ended. */
export interface TrainResult {
  readonly globalStep: number;
  /** The loss of the last step, or NaN if none has ever run. */
  readonly loss: number;
  readonly stopReason: StopReason;
  /** The step of the checkpoint that the call started from, if there was one. */
  readonly resumedFrom: number | undefined;
  /** With `replay`, the state of the run after its last step. */
  readonly replayed?: Checkpoint;
}

/** What `trainAndEvaluate` adds to a training call. Its hooks go before the user's. */
export type Evaluating = Pick<TrainableModel, 'hooks' | 'evaluations' | 'hasWorkAt' | 'evaluateOnDemand'>;

export interface TrainRequest extends TrainOptions {
  readonly input: EstimatorInput;
  /** Called once the model has been traced, with the user's hooks. */
  readonly evaluating?: (hooks: readonly HookOrFactory[], sinks: RunSinks) => Promise<Evaluating>;
  /** This process's part in a cluster, if it is in one. */
  readonly trainer?: Trainer | undefined;
  /** For the command line, which describes a run by its flags and columns. */
  readonly ownIdentity?: OwnIdentity | undefined;
}

/** `recorded` is present if the call had been made before, and holds the evaluations of its last step. */
export type TrainingOutcome = TrainResult & { readonly recorded: readonly PastEvaluation[] | undefined };

/** The last loss, and the evaluations of the last step if it had any. */
const ResultSchema = v.union([anyNumber, v.tuple([anyNumber, recordOf(recordOf(anyNumber))])]);

function resultOf(checkpoint: Checkpoint): SavedState {
  const loss = trainingRecordOf(checkpoint)?.loss ?? Number.NaN;
  const last = evaluationsOf(checkpoint).filter(({ globalStep }) => globalStep === checkpoint.globalStep);
  return last.length === 0 ? loss : [loss, Object.fromEntries(last.map(({ name, metrics }) => [name, metrics]))];
}

function toResult({ recorded, ...outcome }: Outcome, liveLoss: number): TrainingOutcome {
  if (!recorded) return { ...outcome, loss: liveLoss, recorded };
  const result = parseState('a finished phase', v.nullable(ResultSchema), recorded.result) ?? Number.NaN;
  const [loss, scores] = typeof result === 'number' ? [result, {}] : result;
  const { globalStep } = outcome;
  return {
    ...outcome,
    loss,
    recorded: Object.entries(scores).map(([name, metrics]) => ({ name, globalStep, metrics })),
  };
}

interface TrainingParts {
  readonly model: Model;
  readonly config: RunConfig;
  readonly params: AnyParams;
  readonly checkpoints: Checkpoints;
  readonly workspaces: Workspaces;
  readonly warmStart: WarmStart | undefined;
  readonly resolveInput: InputResolver;
  readonly makeHooks: HookMaker;
}

export class Training {
  constructor(private readonly parts: TrainingParts) {}

  train(request: TrainRequest): Promise<TrainingOutcome> {
    return this.#call(request, run) as Promise<TrainingOutcome>;
  }

  /** The result of the call if it has been made before. It trains and writes nothing. */
  recorded(request: TrainRequest): Promise<TrainingOutcome | undefined> {
    return this.#call(request, recordedOutcome);
  }

  #call(
    request: TrainRequest,
    start: (call: TrainingCall) => Promise<Outcome | undefined>,
  ): Promise<TrainingOutcome | undefined> {
    const { model, config, params, checkpoints, warmStart, resolveInput, makeHooks } = this.parts;
    const { trainer, evaluating, ownIdentity, steps, maxSteps, resumeInput = config.resumeInput } = request;
    const record = new TrainingRecordHook(model, config, params);
    let workspace: Workspace | undefined;

    return checkpoints.whileTraining(async (follow) => {
      const { modelDir } = checkpoints.folder;
      const call: TrainingCall = {
        frontEnd: ownIdentity ? 'command' : evaluating ? 'trainAndEvaluate' : 'train',
        owner: this,
        saving: savingOf(modelDir, config, request),
        logs: { modelDir, sinks: config.sinks },
        ifChanged: config.ifChanged,
        limit: { to: maxSteps, steps },
        seed: config.seed,
        clock: config.clock,
        resumeInput,
        replay: request.replay,
        replica: trainer,
        async openInput() {
          const data = new KnownData(await resolveInput(request.input, 'train'));
          return { data, input: trainer?.shard(data.input) ?? data.input };
        },
        withModel: async ({ sample, sinks }, body) => {
          const graph = model.graphFor('train', checkSample(sample, 'The training input'), trainer?.replicas);
          const variables = model.variablesOf(graph);
          const chiefHooks = makeHooks(graph.outputs.trainingChiefHooks);
          const otherHooks = makeHooks(request.hooks, graph.outputs.trainingHooks);
          const added = await evaluating?.([...chiefHooks, ...otherHooks], sinks);
          const isChief = trainer?.isChief ?? true;
          return body({
            evaluations: {},
            ...added,
            graph,
            step: graph.outputs.trainOp,
            hooks: [
              follow(sinks),
              ...model.setWeights.hooks(),
              ...flushHooksFor(graph),
              record,
              ...(added?.hooks ?? []),
              ...(isChief ? chiefHooks : []),
              ...otherHooks,
            ],
            listeners: [
              ...chiefHooks,
              ...otherHooks,
              ...(request.savingListeners ?? []),
              ...delegatesOf(added?.hooks ?? []),
            ],
            chiefOnlyHooks: isChief ? [] : chiefHooks,
            facts: {
              model: {
                ...model.vocabulariesIn(graph),
                'the warm start': warmStart ? await warmStart.digest(variables) : 'none',
              },
              settings: {},
            },
            ownIdentity,
            describe: (signature) => model.describeTraining(graph, signature),
            progressOf: ({ globalStep }) => globalStep,
            resultOf,
            showWeights: variables.some(({ live }) => live) ? (checkpoint) => this.#showWeights(checkpoint) : undefined,
            openWorkspace: async ({ isFresh }) => {
              workspace = await this.#openWorkspace(variables, trainer, isFresh);
              return workspace;
            },
          });
        },
      };
      try {
        const outcome = await start(call);
        return outcome && toResult(outcome, record.loss);
      } finally {
        // A cluster's engine is tied to its peers, so it is not kept for the next call.
        if (trainer) workspace?.dispose();
      }
    });
  }

  async #showWeights(checkpoint: Checkpoint): Promise<void> {
    const { model, workspaces } = this.parts;
    const workspace = await workspaces.forTraining({ isFresh: false });
    workspace.restore(model.setWeights.applyTo(checkpoint));
  }

  async #openWorkspace(
    variables: readonly VariableInfo[],
    trainer: Trainer | undefined,
    isFresh: boolean,
  ): Promise<Workspace> {
    const { workspaces, warmStart } = this.parts;
    const startingValues = isFresh ? await warmStart?.valuesFor(variables) : undefined;
    const workspace = await (trainer
      ? workspaces.forCluster(trainer.engineFor(variables))
      : workspaces.forTraining({ isFresh }));
    for (const [name, value] of startingValues ?? []) workspace.setValue(name, value);
    return workspace;
  }
}

const delegatesOf = (hooks: readonly HookOrFactory[]): object[] =>
  hooks.flatMap((hook) => ('delegates' in hook && hook.delegates) || []);

function savingOf(checkpointDir: string, config: RunConfig, { savingListeners: listeners }: TrainOptions): Saving {
  const { saveCheckpointsSteps: saveSteps, saveCheckpointsSecs, keepCheckpointMax, keepCheckpointEveryNHours } = config;
  const period = saveSteps ? { saveSteps } : { saveSecs: saveCheckpointsSecs ?? Number.POSITIVE_INFINITY };
  return { checkpointDir, ...period, keepCheckpointMax, keepCheckpointEveryNHours, listeners };
}
