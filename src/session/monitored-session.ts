// The loop as a public class, for programs that drive it themselves.
import { type Checkpoint, isCheckpoint } from '../checkpoint/checkpoint.js';
import { CheckpointFolder } from '../checkpoint/folder.js';
import { type InputSource, isInputSource, toInput } from '../data/input.js';
import { type EngineChoice, isEngineChoice } from '../engines/create-engine.js';
import { type Clock, isClock } from '../runtime/clock.js';
import { InvalidArgumentError, OutOfRangeError } from '../runtime/errors.js';
import { checkArgument, checkAtMostOne, checkOptions, is, type Rules } from '../runtime/options.js';
import type { MaybePromise } from '../runtime/promises.js';
import type { Writer } from '../sinks/writer.js';
import { type Graph, isGraph } from './define-graph.js';
import type { Fetches, Results } from './fetch.js';
import type { Feeds, HookOrFactory, Session, StopReason } from './hook.js';
import { InputFeed } from './input-feed.js';
import { Loop } from './loop.js';
import type { StepGraph } from './step-graph.js';
import { Workspace } from './workspace.js';

/** The options of {@link MonitoredSession.create}. */
export interface SessionOptions {
  readonly graph: Graph;
  readonly hooks?: readonly HookOrFactory[] | undefined;
  /** Batches that fill the placeholders a run does not feed. At their end, `run` throws an `OutOfRangeError`. */
  readonly input?: InputSource | (() => MaybePromise<InputSource>) | undefined;
  /** Set this to false to start the input from its beginning, whatever position the checkpoint holds. */
  readonly resumeInput?: boolean | undefined;
  /**
   * A folder whose newest checkpoint is restored, on creation and on recovery. To save checkpoints, add a
   * `CheckpointSaverHook`.
   */
  readonly modelDir?: string | undefined;
  /** A checkpoint to restore instead. */
  readonly checkpoint?: Checkpoint | undefined;
  readonly engine?: EngineChoice | undefined;
  readonly threads?: number | undefined;
  /** Seeds initializers and random ops. The default is 0. */
  readonly seed?: number | undefined;
  readonly clock?: Clock | undefined;
  /** What hooks get as `context.writer`. */
  readonly writer?: Writer | undefined;
  /** False on a cluster's other workers. Hooks can read it. */
  readonly isChief?: boolean | undefined;
  /** How many times in a row to recover from an `AbortedError` or an `UnavailableError`. The default is 12. */
  readonly maxRecoveries?: number | undefined;
}

export const SESSION_RULES: Rules<SessionOptions> = {
  graph: is.required(isGraph),
  hooks: is.listOf(is.anything),
  input: is.either(isInputSource, is.function),
  resumeInput: is.boolean,
  modelDir: is.nonEmptyString,
  checkpoint: isCheckpoint,
  engine: isEngineChoice,
  threads: is.positiveInteger,
  seed: is.integer,
  clock: isClock,
  writer: is.object,
  isChief: is.boolean,
  maxRecoveries: is.nonNegativeInteger,
};

/** The argument of a step function. */
export interface StepContext {
  /** The raw session, whose runs do not call hooks. */
  readonly session: Session;
  runWithHooks<const F extends Fetches>(fetches: F, feeds?: Feeds): Promise<Results<F>>;
  /** Requests a stop, and throws an `OutOfRangeError` that leaves the step function and the body of `use` at once. */
  requestStop(reason?: string): never;
}

/**
 * Runs a graph with hooks around each run, and recovers from transient failures.
 *
 * @example
 * const hooks = [new StopAtStepHook({ lastStep: 100 })];
 * await MonitoredSession.use({ graph, hooks }, async (session) => {
 *   while (!session.shouldStop()) await session.run(graph.outputs.train, { x: [[1], [2]], y: [[3], [5]] });
 * });
 */
export class MonitoredSession {
  readonly #loop: Loop;
  readonly #workspace: Workspace;
  #closing: Promise<void> | undefined;

  protected constructor(loop: Loop, workspace: Workspace) {
    if (!(loop instanceof Loop)) {
      throw new InvalidArgumentError('A session is not made with new. Use await MonitoredSession.create(options).');
    }
    this.#loop = loop;
    this.#workspace = workspace;
  }

  /** Calls the hooks' `begin`, restores or initialises the variables, and calls `afterCreateSession`. */
  static async create(options: SessionOptions): Promise<MonitoredSession> {
    checkOptions('MonitoredSession', options, SESSION_RULES);
    checkAtMostOne('MonitoredSession', options, ['checkpoint', 'modelDir']);
    const { input, resumeInput, checkpoint, engine, threads, ...shared } = options;
    const folder = options.modelDir === undefined ? undefined : new CheckpointFolder(options.modelDir);
    const graph = options.graph as StepGraph;
    const feed =
      input && new InputFeed(toInput(typeof input === 'function' ? await input() : input), { resume: resumeInput });
    const workspace = await Workspace.create(graph.traced.variables, { engine, threads, seed: options.seed });
    try {
      const loop = await Loop.open({
        ...shared,
        graph,
        workspace,
        input: feed,
        modelDir: folder?.modelDir,
        async restore() {
          const found = folder ? await folder.loadLatest() : checkpoint;
          return found && { checkpoint: found };
        },
      });
      return new this(loop, workspace);
    } catch (error) {
      workspace.dispose();
      throw error;
    }
  }

  /**
   * Like Python's `with`: creates a session, runs `body`, and closes the session, passing on any error. The end of
   * input counts as a clean finish.
   */
  static async use<Options, Result>(
    this: { create(options: Options): Promise<MonitoredSession> },
    options: Options,
    body: (session: MonitoredSession) => MaybePromise<Result>,
  ): Promise<Result | undefined> {
    checkArgument('use: the body', body, is.function);
    // biome-ignore lint/complexity/noThisInStatic: each subclass has its own `create`
    const session = await this.create(options);
    return session.#loop.use(() => body(session)).finally(() => session.close());
  }

  /** The number of steps completed. */
  get globalStep(): number {
    return this.#loop.session.globalStep;
  }

  /** Why the session stopped, once it has. */
  get stopReason(): StopReason | undefined {
    return this.#loop.session.stopReason;
  }

  /** The session that hooks see: it runs without them, and reads and sets variables. */
  get rawSession(): Session {
    return this.#loop.session;
  }

  /** Every name that can be fetched. */
  fetchNames(): string[] {
    return this.#loop.session.fetchNames();
  }

  /** True once a hook has asked to stop or pause, or the session is closed. */
  shouldStop(): boolean {
    return this.#loop.shouldStop();
  }

  /** Computes `fetches` in one step, together with the hooks' fetches, and returns the results in the same nesting. */
  run<const F extends Fetches>(fetches: F, feeds?: Feeds): Promise<Results<F>> {
    // A misspelt output, in a loop that waits for a stop, would otherwise spin forever.
    if (fetches === undefined) return Promise.reject(new InvalidArgumentError('run: the fetches are undefined.'));
    return this.#loop.run<F>(fetches, feeds);
  }

  /**
   * Runs a function that mixes runs with and without hooks. After a recovery the function is called again from its
   * start.
   */
  async runStepFn<Result>(stepFn: (context: StepContext) => MaybePromise<Result>): Promise<Result> {
    checkArgument('runStepFn: the step function', stepFn, is.function);
    const loop = this.#loop;
    const context: StepContext = {
      session: loop.session,
      runWithHooks: (fetches, feeds) => loop.runOnce(fetches, feeds),
      requestStop(reason = 'a step function asked to stop') {
        loop.ending.requestStop({ reason: { kind: 'hook', message: reason }, by: [] });
        throw new OutOfRangeError(reason);
      },
    };
    return loop.retrying(() => stepFn(context));
  }

  /**
   * Closes the session: calls each hook's `end` and then its `close`. If `error` is given, `end` is skipped. Calling it
   * again has no effect.
   */
  close(error?: unknown): Promise<void> {
    if (this.#closing) return this.#closing.catch(() => {});
    this.#closing = this.#loop.close(error).finally(() => this.#workspace.dispose());
    return this.#closing;
  }
}

/** A monitored session that does not recover: every error reaches the caller. */
export class SingularMonitoredSession extends MonitoredSession {
  static override create(options: Omit<SessionOptions, 'maxRecoveries'>): Promise<MonitoredSession> {
    // biome-ignore lint/complexity/noThisInStatic: `super` keeps `this`, and so the class of the result
    return super.create({ ...options, maxRecoveries: 0 });
  }
}
