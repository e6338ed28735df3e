// The hook protocol: the methods that a hook may implement, and the arguments that they receive.
import type { LayerVariable, Tensor } from '@tensorflow/tfjs';
import type { Checkpoint, SavedCheckpoint } from '../checkpoint/checkpoint.js';
import type { KernelOrigin } from '../debug/profile.js';
import type { Direction } from '../metrics/metric.js';
import type { Clock } from '../runtime/clock.js';
import type { Diagnosis } from '../runtime/diagnosis.js';
import type { MaybePromise } from '../runtime/promises.js';
import type { SavedState } from '../runtime/saved-state.js';
import type { NestedNumbers, Value } from '../runtime/value.js';
import type { VariableInfo } from '../runtime/variables.js';
import type { LoggedExport } from '../sinks/sink.js';
import type { Outlet, SessionWriter } from '../sinks/writer.js';
import type { Fetches, Results } from './fetch.js';

/** What a session is for. A manually created session is in `'train'` mode. */
export type Mode = 'train' | 'eval' | 'predict';

/** A value that can be fed to a placeholder or a feedable. */
export type FeedValue = NestedNumbers | boolean | readonly boolean[] | ArrayLike<number> | Value | Tensor;

/** Values for placeholders and feedables, by name. */
export type Feeds = Readonly<Record<string, FeedValue>>;

/** The fetches and feeds that a caller or a hook requests for one run. */
export interface RunArgs<F extends Fetches = Fetches> {
  readonly fetches?: F;
  readonly feeds?: Feeds | undefined;
}

/** Why a run ended. The kind `'signal'` means that the run is only paused, and that repeating the call resumes it. */
export interface StopReason {
  readonly kind: 'maxSteps' | 'endOfInput' | 'hook' | 'signal';
  readonly message: string;
  /** The signal that paused it, such as `'SIGTERM'`. Absent for a pause that a hook requested. */
  readonly signal?: string;
}

/** The result of one scheduled evaluation. */
export interface Evaluation {
  readonly name: string;
  readonly globalStep: number;
  readonly metrics: Readonly<Record<string, number>>;
  /** Which way each metric improves, for those that declare it. */
  readonly directions: Readonly<Record<string, Direction>>;
  /** The names of all the run's evaluations, in order. */
  readonly names?: readonly string[];
}

/**
 * One timed part of a run: waiting for input, the engine, one op within the engine, or one hook's method. An op's span
 * also says where the op came from.
 */
export interface Span extends KernelOrigin {
  readonly kind: 'input' | 'engine' | 'op' | 'hook';
  /** The op's or the hook's name; otherwise the kind. */
  readonly name: string;
  readonly method?: string;
  /** The start time, as `performance.now()` measures it. */
  readonly startMs: number;
  readonly durationMs: number;
}

/** Where the time of one run went. */
export interface RunTimings {
  readonly globalStep: number;
  readonly spans: readonly Span[];
}

/** The graph as `begin` sees it. */
export interface GraphBuilder {
  /** What can be fetched by name, other than variables. */
  readonly tensors: Readonly<Record<string, Fetches>>;
  /** The model folder, if the call has already taken its lock. A saver locks any other folder itself. */
  readonly lockedFolder: string | undefined;
  /**
   * Adds operations, and returns their fetches. `build` runs once for each trace, and may use only the tensors that it
   * is given: the inputs and the named ones. After `begin` the graph is final, and this throws.
   */
  extend<Added>(build: (tensors: Readonly<Record<string, Tensor>>) => Added): Added;
}

/** The session as hooks see it. Its runs do not call hooks. */
export interface Session {
  /** The number of steps completed. */
  readonly globalStep: number;
  readonly mode: Mode;
  readonly isChief: boolean;
  /**
   * True while past steps are being replayed. A hook should then still do everything that affects training, but write
   * nothing.
   */
  readonly isReplay: boolean;
  readonly modelDir: string | undefined;
  readonly clock: Required<Clock>;
  readonly writer: SessionWriter;
  /** Every variable, the global step and optimizer slots included. */
  readonly variables: readonly VariableInfo[];
  /** The checkpoint that the session was last restored from, and whether the call that wrote it had finished. */
  readonly restoredFrom: Restored | undefined;
  /** Why the run is ending or pausing, once that is decided. */
  readonly stopReason: StopReason | undefined;
  /** The results of the run's scheduled evaluations, oldest first, those of earlier calls included. */
  readonly evaluations: readonly Evaluation[];
  run<const F extends Fetches>(fetches: F, feeds?: Feeds): Promise<Results<F>>;
  /** Like `run`, but it does not consume the batch that it reads, so it does not affect training. */
  peek<const F extends Fetches>(fetches: F, feeds?: Feeds): Promise<Results<F>>;
  /** Every name that can be fetched: named tensors, layers' outputs, gradients, the rate, inputs and variables. */
  fetchNames(): string[];
  /** The inputs that `fetches` need, from a feed or a batch. */
  inputsOf(fetches: Fetches): readonly string[];
  /** The name of a variable or a named tensor, which is the same in every process. */
  nameOf(fetch: Fetches): string | undefined;
  /** The rank of a single fetch's result, or 0 for a computed fetch. Throws if the graph does not have the fetch. */
  rankOf(fetch: Fetches): number;
  /** Returns a copy of a variable's value. Pass the variable or its name. */
  getVariable(variable: string | Tensor | LayerVariable): number | Value;
  setVariable(variable: string | Tensor | LayerVariable, value: FeedValue): void;
  /** Replaces the rate or schedule of every optimizer, from the next step on. Checkpoints keep it. */
  setLearningRate(rate: number): void;
  /** A copy of the whole state: variables, step, input position and each hook's saved state. */
  snapshot(): Promise<Checkpoint>;
  /** @internal Call it before an epoch's callbacks. They may change any value that the step's function reads. */
  endEpoch(): void;
  /** The graph that a training step runs, one entry for each op, for display. */
  describeGraph(): { name: string; op: string; inputs: string[] }[];
}

/** One way in which a call differs from the run that its model folder holds. */
export interface Change {
  readonly part: 'model' | 'data' | 'evaluation' | 'settings';
  /** What changed within that part: a setting, or the name of an evaluation. */
  readonly name: string;
  /** A clause for a message: `learningRate was 0.1 and is now 0.01`. */
  readonly description: string;
}

/** Where a restored session came from. */
export interface Restored {
  readonly path: string | undefined;
  readonly globalStep: number;
  /** Whether the call that wrote the checkpoint had finished. */
  readonly finished: boolean;
  /** Why that call stopped, if that was decided when it saved. */
  readonly stopReason: StopReason | undefined;
  /**
   * How this call differs from the one that wrote the checkpoint. A hook should forget its best score on an evaluation
   * that has changed.
   */
  readonly changes: readonly Change[];
  /** Whether this call begins a new phase of the run. A hook that stopped the last phase should start afresh. */
  readonly startsPhase: boolean;
  /** Whether a hook has called `rewindTo`. The steps after this one no longer belong to the run. */
  readonly isRewind: boolean;
}

/** The methods with which hooks control a run and notify each other. */
export interface Coordinator {
  readonly stopRequested: boolean;
  /** True from the step boundary at which a pause takes effect. The saver must then save. */
  readonly pausing: boolean;
  /** How many times `requestSave` has been called. A saver saves whenever this number has grown. */
  readonly saveRequests: number;

  /**
   * Ends the run after this step. If there are several requests, the first reason is kept. The checkpoint records who
   * asked: this hook, or `onBehalfOf` if the hook only passes on the request of a callback or a listener.
   */
  requestStop(reason?: string | StopReason, onBehalfOf?: Pick<Hook, 'name' | 'settings'>): void;
  /** Pauses the run at the next step boundary. The state is saved, and hooks receive `close` but not `end`. */
  requestPause(message: string, options?: Pick<StopReason, 'signal'>): void;
  /** Saves a checkpoint at the end of this step, whatever the saver's schedule. */
  requestSave(): void;
  /** Times the next run, or the rest of this one if called in `beforeRun`. With `ops`, also the engine's ops. */
  requestTimings(listener: (timings: RunTimings) => MaybePromise<void>, options?: { readonly ops?: boolean }): void;
  /**
   * Waits for `promise`, unless the run is asked to pause meanwhile. Then it rejects, which ends the hook's method and
   * lets the run pause. In `beforeRun`, the step is not taken.
   */
  interruptible<Result>(promise: PromiseLike<Result>): Promise<Result>;
  /**
   * Runs work that happens only because the call ends here, such as a final unscheduled evaluation. A later call that
   * continues training starts from the variables and the hooks' states as they were before that work.
   */
  wrapUp(work: () => unknown): Promise<void>;
  /** Adds a result to `session.evaluations`, and calls every hook's `afterEvaluation`. */
  announceEvaluation(evaluation: Evaluation): Promise<void>;
  /** Calls every hook's `afterCheckpoint`. */
  announceCheckpoint(checkpoint: SavedCheckpoint): Promise<void>;
  /** Calls every hook's `afterExport`. */
  announceExport(exported: LoggedExport): Promise<void>;
}

/**
 * The context that a hook receives during a run. Every call to the hook gets the same object, so copy any values that
 * you need to keep.
 */
export interface RunContext extends Coordinator {
  /** The number of steps completed: 0 in the first `beforeRun`, and 1 in the first `afterRun`. */
  readonly globalStep: number;
  /** The loss that the latest run minimized. It is absent if the run had no optimizer. */
  readonly loss: number | undefined;
  /**
   * Whether the latest step diverged and was skipped. It changed no variable, and its results should be left out of
   * averages.
   */
  readonly isSkipped: boolean;
  /** The number of examples in the latest batch. */
  readonly batchSize: number;
  /** What the caller passed to `run`. */
  readonly originalArgs: RunArgs;
  readonly session: Session;
  readonly writer: SessionWriter;
  /**
   * Abandons this run, and returns the variables, the input and every hook's state to an earlier snapshot. It throws to
   * end the hook's method. Hooks then get `afterCreateSession` again, and a saver sets its later checkpoints aside.
   */
  rewindTo(snapshot: Checkpoint): never;
}

/**
 * What to do with a step that diverged. `'skip'` advances the global step and changes no other variable. `'stop'` does
 * the same and ends the run. `'continue'` applies the update regardless, and later steps are no longer checked.
 */
export type DivergenceAction = 'skip' | 'stop' | 'continue';

/** How often a hook's per-step methods are called: after steps n, 2n, 3n and so on, or at an interval in seconds. */
export type Every =
  { readonly steps: number; readonly secs?: never } | { readonly secs: number; readonly steps?: never };

/**
 * JSON, non-finite numbers and typed arrays. `object` admits interface types, whose values are validated when it is
 * saved.
 */
export type HookState = SavedState | object;

/**
 * Code that observes and controls a run. Every member is optional, and every method may be async. {@link defineHook}
 * creates one with inferred types.
 */
export interface Hook {
  /** The hook's name in errors, profiles and checkpoints. The default is the name of its class. */
  readonly name?: string | undefined;
  /**
   * The hook's options, as plain data. A resumed run compares them with the saved ones: a stop that the hook requested
   * applies only while they are unchanged, and they distinguish hooks of the same name. Functions are compared by their
   * source text, and the values of tensors are ignored.
   */
  readonly settings?: unknown;
  /**
   * Limits `beforeRun`, `afterRun` and `betweenRuns` to the steps when it is due. Outside training, it counts runs
   * instead of steps.
   */
  readonly every?: Every | undefined;
  /** Runs the hook after the other hooks in every phase. A saver needs this to capture all the effects of a step. */
  readonly runsLast?: boolean | undefined;
  /** A getter, read before each step. While it is true, the loop may skip `beforeRun` and `afterRun` to save their cost. */
  readonly isIdle?: boolean | undefined;
  /** The folder that the hook saves checkpoints in. A run in that folder then adds no default saver. */
  readonly savesTo?: string | undefined;
  /** For a hook with `savesTo`: saves at once, between two steps, and resolves when the file is on disk. */
  saveNow?(session: Session): Promise<void>;
  /**
   * The callbacks or listeners on whose behalf the hook may request a stop. On resume, such a stop applies only while
   * its requester is still in this list.
   */
  readonly delegates?: readonly Pick<Hook, 'name' | 'settings'>[] | undefined;
  /**
   * True if the hook decides what happens when training diverges. The run then adds no default NaN guard. If false, the
   * hook's `onDivergence` is called only after those of the other hooks.
   */
  readonly handlesDivergence?: boolean | undefined;
  /** For `onDivergence`: the loss to check in a run that has no optimizer update. */
  readonly lossTensor?: Fetches;
  /** For `onDivergence`: a loss above this counts as a divergence too. It is read before each step. */
  readonly lossLimit?: number | undefined;
  /** The servers that the hook passes to `writer.to`. The run checks that each has an address before its first step. */
  readonly outlets?: readonly Outlet[] | undefined;
  /** Called once, before the session exists. This is the only time when the graph may be extended. */
  begin?(graph: GraphBuilder): MaybePromise<unknown>;
  /** Called after variables are initialised or restored, and again after every recovery. */
  afterCreateSession?(session: Session, coordinator: Coordinator): MaybePromise<unknown>;
  /** Called before each step. It may return fetches and feeds to add to the step. */
  beforeRun?(context: RunContext): MaybePromise<RunArgs | null | undefined | void>;
  /**
   * Called in place of the update, when a step's loss or a gradient is not finite. No variable has changed yet. It may
   * throw, return an action, or return nothing to leave the decision to the next hook.
   */
  onDivergence?(context: RunContext, diagnosis: Diagnosis): MaybePromise<DivergenceAction | undefined | void>;
  /** Called after each step, with the results of the fetches that `beforeRun` requested. */
  afterRun?(context: RunContext, values: { readonly results: unknown }): MaybePromise<unknown>;
  /** Called after every hook's `afterRun`, outside the step. Do slow work here. */
  betweenRuns?(context: RunContext): MaybePromise<unknown>;
  /** Called after each scheduled evaluation. */
  afterEvaluation?(context: RunContext, evaluation: Evaluation): MaybePromise<unknown>;
  /** Called once a checkpoint is safely on disk. That may be some steps later, so this method should only observe. */
  afterCheckpoint?(context: RunContext, checkpoint: SavedCheckpoint): MaybePromise<unknown>;
  /** Called after an exporter has written a model, and again at the end of a call for each exporter's newest export. */
  afterExport?(context: RunContext, exported: LoggedExport): MaybePromise<unknown>;
  /** Called on a clean finish, including at the end of the input. */
  end?(session: Session): MaybePromise<unknown>;
  /** Returns the state to keep in each checkpoint. */
  saveState?(): MaybePromise<HookState>;
  /** Receives the state that `saveState` returned. It is called before `afterCreateSession`. */
  restoreState?(state: HookState): MaybePromise<unknown>;
  /** Always called exactly once on every hook that began. `error` is the error that ended the run, if any. */
  close?(error?: unknown): MaybePromise<unknown>;
}

/** Creates a hook from the model's named tensors. It can be used wherever a hook can. */
export abstract class TensorHookFactory {
  abstract createFromTensors(tensors: Readonly<Record<string, Fetches>>): Hook;
}

/** A hook, or a factory that creates one. */
export type HookOrFactory = Hook | TensorHookFactory;
