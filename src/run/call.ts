// What a front end tells the run module about one training call.
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import type { Batch, Input, Signature } from '../data/batch.js';
import type { Clock } from '../runtime/clock.js';
import type { SavedState } from '../runtime/saved-state.js';
import type { Fetches } from '../session/fetch.js';
import type { Change, Hook, HookOrFactory, Session, StopReason } from '../session/hook.js';
import type { InputFeed } from '../session/input-feed.js';
import type { LoopParts } from '../session/loop.js';
import type { StepGraph } from '../session/step-graph.js';
import type { Workspace } from '../session/workspace.js';
import type { RunSinks } from '../sinks/run-sinks.js';
import type { Sink } from '../sinks/sink.js';
import type { OnDemandEvaluation } from '../steering/on-demand-evaluation.js';
import type { StepDescription } from '../trace/trace.js';
import type { Saving } from './default-hooks.js';
import type { Identity } from './identity.js';
import type { Facts, KnownData } from './known-data.js';
import type { FrontEnd } from './record.js';
import type { ReplayOptions } from './replay.js';
import type { IfChanged } from './rules.js';
import type { FrontEndEdits } from './step-edits.js';

export interface TrainingCall {
  readonly frontEnd: FrontEnd;
  /** The `LayersModel` or the `Estimator`. The process remembers which folders this object has trained in. */
  readonly owner: object;
  /** Where to save and resume. Without it, nothing is compared, saved or recovered. */
  readonly saving: Saving | undefined;
  /** Where to log. */
  readonly logs: { readonly modelDir?: string | undefined; readonly sinks?: readonly Sink[] | undefined };
  readonly ifChanged?: IfChanged | undefined;
  /** In epochs for `fit`, and otherwise in steps. `steps` are to be added to those that the folder has. */
  readonly limit: { readonly from?: number; readonly to?: number | undefined; readonly steps?: number | undefined };
  readonly seed: number;
  /** Added to the global step when random numbers are drawn. A run with a folder must leave it out. */
  readonly randomStepOffset?: number | undefined;
  readonly clock?: Clock | undefined;
  readonly resumeInput?: boolean | undefined;
  readonly replay?: ReplayOptions | undefined;
  /** This process's part in a cluster, if it is in one. */
  readonly replica?: Replica | undefined;

  /** `data` is the whole of the training data, and `input` gives this process's batches of it. */
  openInput(): Promise<{ readonly data: KnownData; readonly input: Input }>;
  /** A guess at a batch, for a front end that must not read its input before its callbacks have begun. */
  standInFor?(checkpoint: Checkpoint | undefined): Batch | undefined;
  /** Traces the model, and passes it to `body`. */
  withModel<Result>(parts: CallParts, body: (model: TrainableModel) => Promise<Result>): Promise<Result>;
}

/** What the run has opened by the time that the model is traced. */
interface CallParts {
  /** A batch to trace on. It is absent if the input is empty. */
  readonly sample: Batch | undefined;
  readonly feed: InputFeed;
  readonly sinks: RunSinks;
}

interface Replica {
  /** 0 for the chief, which alone writes to the folder. */
  readonly rank: number;
  /** Runs `step` in sync with the other processes until the job ends, and returns the closed session. */
  run(parts: LoopParts, step: Fetches): Promise<Session>;
  /** Returns once `whatIsMissing` returns nothing, or throws when the cluster's timeout expires. */
  waitFor(whatIsMissing: () => Promise<string | undefined>): Promise<void>;
}

export interface TrainableModel {
  readonly graph: StepGraph;
  /** What one training step fetches. */
  readonly step: Fetches;
  /** The front end's own hooks and the user's, in order. The run adds the default ones. */
  readonly hooks: readonly HookOrFactory[];
  /** The hooks and callbacks that the user gave, which may change what the step reads. */
  readonly listeners: readonly object[];
  /** False if none of them listens for the end or the start of an epoch. */
  readonly hasEpochListeners?: boolean | undefined;
  readonly edits?: FrontEndEdits | undefined;
  /** The user's hooks that only the chief runs, for the other processes of a cluster. */
  readonly chiefOnlyHooks?: readonly HookOrFactory[];
  /** The data of each evaluation, by name. `undefined` means that the folder's run must not have that evaluation. */
  readonly evaluations: Readonly<Record<string, KnownData | undefined>>;
  /** The parts of the model and of the settings that are not in the trace. An `undefined` one cannot be known now. */
  readonly facts: { readonly model: Readonly<Record<string, string | undefined>>; readonly settings: Facts };
  /** The user's names for parts of the computation, such as the loss. They only explain a difference in it. */
  readonly labels?: Facts | undefined;
  /** Replaces the computed identity, for a front end that describes the run itself. */
  readonly ownIdentity?: OwnIdentity | undefined;

  /** Serves the `evaluate` command: scores the session's weights without calling a hook or changing any state. */
  readonly evaluateOnDemand?: OnDemandEvaluation | undefined;

  /** The step as it is now, traced for inputs of these types. */
  describe(signature: Signature): StepDescription;
  /** How far the checkpoint's run has come, in the unit of the call's limit. */
  progressOf(checkpoint: Checkpoint): number;
  /** What the call that ended at this checkpoint returned. It is kept for each phase, so it must be small. */
  resultOf?(checkpoint: Checkpoint): SavedState;
  /** Whether a call with no step to take still has an evaluation or an export to make. */
  hasWorkAt?(checkpoint: Checkpoint): boolean;
  /** Throws if the checkpoint cannot be restored, before anything has been changed. */
  check?(checkpoint: Checkpoint): void;
  /** Gives the user's callbacks the state that they have in the checkpoint, outside any session. */
  restoreCallbacks?(checkpoint: Checkpoint): Promise<void>;
  /** For a model whose weights the user holds between calls. */
  inspect?(): ModelState;
  /** For any other model that has layers which the user can reach: gives them a finished call's weights. */
  showWeights?: ((checkpoint: Checkpoint) => Promise<void>) | undefined;
  /** Opens a workspace. With `isFresh`, it holds the weights to start a new run from. */
  openWorkspace(options: { readonly isFresh: boolean }): Promise<Workspace>;
}

export interface OwnIdentity {
  readonly now: Identity;
  /** The identity that a checkpoint without a record implies, if it implies one. */
  of(checkpoint: Checkpoint): Identity | undefined;
  /** The changes to name in a refusal, where some only follow from others. */
  causesAmong(changes: readonly Change[]): Change[];
}

/** Enough to tell what has been done to a model since its last call. */
export interface ModelState {
  /** Digests of its weights, and of the step's other variables, such as a stateful layer's or a loss weight. */
  readonly weights: string;
  readonly states: string;
  /** A new object after each `compile`. */
  readonly compilation: unknown;
  readonly optimizer: unknown;
  /** The steps that this optimizer has taken. */
  readonly steps: number;
}

/** A model whose hook factories have been called. */
export interface ReadyModel extends Omit<TrainableModel, 'hooks' | 'chiefOnlyHooks'> {
  readonly hooks: readonly Hook[];
  readonly chiefOnlyHooks: readonly Hook[];
}

/** How a call ended. */
export interface Outcome {
  readonly globalStep: number;
  readonly stopReason: StopReason;
  /** The step of the checkpoint that the call started from, if there was one. */
  readonly resumedFrom: number | undefined;
  /** For a replay, the state after its last step. */
  readonly replayed?: Checkpoint;
  /** Present if the call had been made before. `result` is what the front end's `resultOf` returned for it. */
  readonly recorded?: {
    readonly result: SavedState;
    /** Where its phase ended, in the unit of its limit, if later phases have followed. */
    readonly until: number | undefined;
  };
}
