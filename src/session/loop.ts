// The training loop. Every front end opens one, runs it, and closes it.
import { yieldToEventLoop } from '#platform/runtime/event-loop';
import type { SavedCheckpoint } from '../checkpoint/checkpoint.js';
import { FailedPreconditionError, OutOfRangeError } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { isPromise } from '../runtime/promises.js';
import { type RunSinks, sessionWriterFor } from '../sinks/run-sinks.js';
import { type LoggedExport, outcomeOf } from '../sinks/sink.js';
import type { Writer } from '../sinks/writer.js';
import { beforeItsEnd } from './before-end.js';
import { Context, type ContextHost } from './context.js';
import { Ending, PausedWhileWaiting } from './ending.js';
import { Executor } from './executor.js';
import { MergedFeeds } from './feeds.js';
import type { Fetches, Results } from './fetch.js';
import { collectLeaves } from './fetch-tree.js';
import { Guard } from './guard.js';
import type { Coordinator, Evaluation, Feeds, GraphBuilder, HookOrFactory, RunArgs } from './hook.js';
import { AttachedHook, HookList, toHook } from './hook-list.js';
import { HookStates } from './hook-states.js';
import { RawSession, type RawSessionParts, type Start } from './raw-session.js';
import { DEFAULT_MAX_RECOVERIES, RecoveryBudget, RewindRequest } from './recovery.js';
import { HookSchedule } from './schedule.js';
import { Stopwatch } from './stopwatch.js';

// Under a frame at 60 Hz, so a page stays smooth, and long enough that yielding costs a fraction of a percent.
const YIELD_EVERY_MS = 10;

/** What a loop is made of. */
export interface LoopParts extends RawSessionParts {
  readonly hooks?: readonly HookOrFactory[] | undefined;
  /** Consume a batch on every run, even if no fetch needs it. */
  readonly takesBatchOnEveryRun?: boolean | undefined;
  /** Called after `begin`, and for every recovery. With no result, the session starts from the workspace as it is. */
  readonly restore?: (() => Promise<Start | undefined>) | undefined;
  /** Passed to hook factories along with the graph's named tensors. These override tensors of the same name. */
  readonly tensors?: Readonly<Record<string, Fetches>> | undefined;
  readonly writer?: Writer | undefined;
  /** How many times in a row to recover from an `AbortedError` or an `UnavailableError`. */
  readonly maxRecoveries?: number | undefined;
  /**
   * Set by the run module, which holds this folder's lock and runs the loop to its end. A recovery then also undoes a
   * stop, and the last checkpoint keeps what the end of the call overwrote.
   */
  readonly lockedFolder?: string | undefined;
}

export class Loop implements ContextHost {
  readonly session: RawSession;
  readonly ending = new Ending();
  readonly #parts: LoopParts;
  readonly #executor: Executor;
  readonly #hooks: HookList;
  readonly #schedule: HookSchedule;
  readonly #guard: Guard;
  readonly #recoveries: RecoveryBudget;
  readonly #stopwatch = new Stopwatch();
  readonly #tensors: GraphBuilder['tensors'];
  /** Serves `writer.to` in a session that has no `SinkHook`. */
  readonly #ownSinks: RunSinks | undefined;
  #originalArgs: RunArgs = {};
  #saveRequests = 0;
  #completedRuns = 0;
  /** The step that the latest run was meant to complete. Absent until the session has been created. */
  #attemptedStep: number | undefined;
  #yieldAtMs = 0;
  #isRunning = false;
  #isRetry = false;
  #isWrappingUp = false;
  #isClosing = false;

  private constructor(parts: LoopParts) {
    const { writer, ownSinks } = sessionWriterFor(parts.writer);
    this.#parts = parts;
    this.#ownSinks = ownSinks;
    this.#executor = new Executor(parts.graph, parts.workspace, parts.input, this.ending);
    let states: HookStates | undefined;
    const hookStates = (): HookStates => (states ??= new HookStates(this.#hooks.all));
    this.session = new RawSession(parts, { executor: this.#executor, ending: this.ending, hookStates, writer });
    this.#tensors = { ...parts.graph.namedTensors(), ...parts.tensors };
    // Every hook is checked before any of them begins.
    const hooks = (parts.hooks ?? []).map((given) => toHook(given, this.#tensors));
    this.#hooks = new HookList(hooks.map((hook) => new AttachedHook(hook, new Context(this, hook), this.#stopwatch)));
    this.#schedule = new HookSchedule(this.#hooks.all, this.session.clock);
    this.#guard = new Guard(this.#hooks.all);
    this.#recoveries = new RecoveryBudget(parts.maxRecoveries ?? DEFAULT_MAX_RECOVERIES, this.session.clock);
  }

  /** Calls `begin`, restores or initialises the variables, and calls `afterCreateSession`. */
  static async open(parts: LoopParts): Promise<Loop> {
    let loop: Loop | undefined;
    try {
      loop = new Loop(parts);
      await loop.#begin();
      await loop.#createSession({ isRecovery: false }).catch((error: unknown) => loop?.recover(error));
      return loop;
    } catch (error) {
      await (loop ? loop.#release(error) : parts.input?.close());
      throw error;
    }
  }

  /** Opens a loop, runs `fetches` until a hook or the input ends it, and returns its closed session. */
  static async runToEnd(parts: LoopParts, fetches: Fetches): Promise<RawSession> {
    const loop = await Loop.open(parts);
    await loop.use(async () => {
      while (!loop.shouldStop()) {
        try {
          await loop.runOnce(fetches);
        } catch (error) {
          await loop.recover(error);
        }
      }
    });
    return loop.session;
  }

  get batchSize(): number {
    return this.#executor.batchSize;
  }

  get loss(): number | undefined {
    return this.#executor.loss;
  }

  get isSkipped(): boolean {
    return this.#executor.isSkipped;
  }

  get originalArgs(): RunArgs {
    return this.#originalArgs;
  }

  get saveRequests(): number {
    return this.#saveRequests;
  }

  get isWrappingUp(): boolean {
    return this.#isWrappingUp;
  }

  shouldStop(): boolean {
    return this.#isClosing || this.ending.reason !== undefined;
  }

  /** `runOnce`, tried again after each recovery. */
  run<const F extends Fetches>(fetches: F, feeds?: Feeds): Promise<Results<F>> {
    return this.retrying(() => this.runOnce(fetches, feeds));
  }

  /** Calls `attempt` again after each recovery. A stop that the aborted attempt requested lets the next one run. */
  async retrying<Result>(attempt: () => Result | PromiseLike<Result>): Promise<Result> {
    for (;;) {
      try {
        return await attempt();
      } catch (error) {
        await this.recover(error);
        this.#isRetry = true;
      }
    }
  }

  /**
   * One run with every hook. Nothing here is awaited unless it returns a promise, and the loops go by index because in
   * an async function `for...of` allocates for each hook.
   */
  async runOnce<const F extends Fetches>(fetches: F, feeds?: Feeds): Promise<Results<F>> {
    this.#checkCanRun();
    const { session, ending } = this;
    const stopwatch = this.#stopwatch;
    this.#isRunning = true;
    try {
      this.#originalArgs = { fetches, feeds };
      this.#attemptedStep = session.globalStep + 1;
      const leaves = collectLeaves(fetches);
      const callerCount = leaves.length;
      let allFeeds: MergedFeeds | undefined;

      // Before the step, each hook may add fetches and feeds.
      stopwatch.startIfRequested();
      let roster = this.#schedule.before(this.#progress() + 1);
      for (let index = 0; index < roster.beforeRun.length; index++) {
        const hook = roster.beforeRun[index]!;
        let request = hook.methods.beforeRun!(hook.context);
        if (isPromise(request)) request = await request;
        hook.takeRequest(request, leaves.length);
        if (!request) continue;
        collectLeaves(request.fetches, leaves);
        if (request.feeds) allFeeds = (allFeeds ?? new MergedFeeds()).add(request.feeds, `the hook "${hook.name}"`);
      }
      if (feeds) allFeeds = (allFeeds ?? new MergedFeeds()).add(feeds, 'the caller');

      // The step computes all of them at once.
      stopwatch.startIfRequested(); // a `beforeRun` may just have asked
      const results = await this.#executor.run({
        leaves,
        callerCount,
        feeds: allFeeds,
        guard: this.#guard,
        checks: this.#parts.checks,
        stopwatch: stopwatch.running ? stopwatch : undefined,
        batchUse: this.#parts.takesBatchOnEveryRun ? 'always' : undefined,
      });
      this.#completedRuns++;

      // The order at the step boundary is fixed, with the saver last, so that checkpoint N holds all the effects of
      // step N.
      roster = this.#schedule.after(roster, this.#progress());
      for (let index = 0; index < roster.afterRun.length; index++) {
        const hook = roster.afterRun[index]!;
        const done = hook.methods.afterRun!(hook.context, { results: results.of(hook.fetches, hook.firstLeaf) });
        if (isPromise(done)) await done;
      }
      ending.reach(session.globalStep);
      for (let index = 0; index < roster.betweenRuns.length; index++) {
        const hook = roster.betweenRuns[index]!;
        const done = hook.methods.betweenRuns!(hook.context);
        if (isPromise(done)) await done;
      }
      if (performance.now() >= this.#yieldAtMs) await this.#yield();
      ending.admitPause();
      for (let index = 0; index < roster.savers.length; index++) {
        const hook = roster.savers[index]!;
        const done = hook.methods.betweenRuns!(hook.context);
        if (isPromise(done)) await done;
      }
      // A hook that runs last, such as one that holds the run, may have been waiting when the pause came.
      if (ending.isPauseOverdue) await this.pauseNow();

      if (stopwatch.running) await stopwatch.finish(session.globalStep);
      return results.of(fetches, 0) as Results<F>;
    } catch (error) {
      if (error instanceof PausedWhileWaiting) await this.pauseNow();
      throw error;
    } finally {
      this.#isRunning = false;
    }
  }

  /** Lets a requested pause take effect between two runs: the savers have their turn at once. */
  async pauseNow(): Promise<void> {
    this.ending.admitPause();
    for (const { hook, methods, context } of this.#hooks.all) if (hook.runsLast) await methods.betweenRuns?.(context);
  }

  /**
   * Rethrows `error`, unless it is a rewind or a transient failure. After a transient failure, it restores the last
   * checkpoint.
   */
  async recover(error: unknown): Promise<void> {
    if (error instanceof RewindRequest) {
      return this.#createSession(
        { isRecovery: true },
        { checkpoint: beforeItsEnd(error.snapshot), stop: null, isRewind: true },
      );
    }
    await this.#recoveries.spend(error, this.session.globalStep);
    if (this.#parts.lockedFolder !== undefined) this.ending.postponeStop(this.#attemptedStep ?? 0);
    await this.#createSession({ isRecovery: true }).catch((next: unknown) => this.recover(next));
  }

  /**
   * Like Python's `with`: runs `body`, then closes the loop, passing on any error. The end of input is a clean finish.
   */
  async use<Result>(body: () => Result | PromiseLike<Result>): Promise<Result | undefined> {
    let result: Result;
    try {
      result = await body();
    } catch (error) {
      await this.close(error);
      if (error instanceof OutOfRangeError) return undefined;
      throw error;
    }
    await this.close();
    return result;
  }

  /** Calls `end` if the finish is clean, and `close` whatever happens. Calling it again has no effect. */
  async close(error?: unknown): Promise<void> {
    if (this.#isClosing) return;
    this.#isClosing = true;
    if (error !== undefined && !(error instanceof OutOfRangeError)) return this.#release(error);
    if (error !== undefined && !(error instanceof PausedWhileWaiting)) {
      this.ending.requestStop({ reason: { kind: 'endOfInput', message: 'the input ran out' }, by: [] });
    }
    try {
      if (this.ending.finish()) await this.#end();
    } catch (fromEnd) {
      await this.#release(fromEnd);
      throw fromEnd;
    }
    await this.#release();
  }

  // What hooks may ask of the loop, by way of their contexts.

  requestSave(): void {
    this.#saveRequests++;
  }

  readonly requestTimings: Coordinator['requestTimings'] = (listener, { ops = false } = {}) =>
    this.#stopwatch.request({ listener, ops });

  async wrapUp(work: () => unknown): Promise<void> {
    const wasWrappingUp = this.#isWrappingUp;
    this.#isWrappingUp = true;
    try {
      await (this.#parts.lockedFolder === undefined ? work() : this.session.keepWhatIsOverwritten(work));
    } finally {
      this.#isWrappingUp = wasWrappingUp;
    }
  }

  announceEvaluation(evaluation: Evaluation): Promise<void> {
    this.session.endEpoch();
    this.session.recordEvaluation(evaluation);
    return this.#hooks.each((hook, context) => hook.afterEvaluation?.(context, evaluation));
  }

  announceCheckpoint(checkpoint: SavedCheckpoint): Promise<void> {
    return this.#hooks.each((hook, context) => hook.afterCheckpoint?.(context, checkpoint));
  }

  announceExport(exported: LoggedExport): Promise<void> {
    return this.#hooks.each((hook, context) => hook.afterExport?.(context, exported));
  }

  async #begin(): Promise<void> {
    let isFinal = false;
    try {
      await this.#hooks.begin({
        tensors: this.#tensors,
        lockedFolder: this.#parts.lockedFolder,
        extend: (build) => {
          if (isFinal) throw new FailedPreconditionError('The graph is final. Extend it in begin(), and no later.');
          return this.#executor.extend(build);
        },
      });
    } finally {
      isFinal = true;
    }
  }

  async #createSession({ isRecovery }: { readonly isRecovery: boolean }, given?: Start): Promise<void> {
    const { workspace, restore } = this.#parts;
    const { session } = this;
    const start = given ?? (await restore?.());
    if (start) {
      await session.restore(start, { isRecovery });
    } else if (this.#attemptedStep !== undefined && session.mode === 'train') {
      log.warn('There is no checkpoint to return to, so training starts over from step 0.');
      workspace.reset();
    } else {
      workspace.loadModel();
    }
    const { mode, globalStep, modelDir, restoredFrom, writer } = session;
    this.#ownSinks?.open({ mode, globalStep, modelDir, restoredFrom: restoredFrom?.path });
    for (const { hook } of this.#hooks.all) for (const outlet of hook.outlets ?? []) writer.to(outlet);
    await this.#hooks.each((hook, context) => hook.afterCreateSession?.(session, context));
    this.#schedule.start(this.#progress());
    this.#attemptedStep = globalStep;
  }

  #end(): Promise<void> {
    this.#parts.checks?.finish();
    this.#isWrappingUp = true;
    if (this.#parts.lockedFolder !== undefined) this.session.keepVariablesFromNowOn();
    return this.#hooks.each((hook) => hook.end?.(this.session));
  }

  async #release(error?: unknown): Promise<void> {
    try {
      await this.#hooks.close(error);
    } finally {
      this.session.close();
      await this.#ownSinks?.close(outcomeOf(error, this.ending.reason));
      await this.#parts.input?.close();
    }
  }

  /** What `every: { steps }` counts. Outside training the global step stands still. */
  #progress(): number {
    return this.session.mode === 'train' ? this.session.globalStep : this.#completedRuns;
  }

  async #yield(): Promise<void> {
    await yieldToEventLoop();
    this.#yieldAtMs = performance.now() + YIELD_EVERY_MS;
  }

  #checkCanRun(): void {
    this.session.checkOpen();
    if (this.#isRunning) {
      throw new FailedPreconditionError(
        'A run is already under way. Await each run before the next; inside a hook, use context.session.run.',
      );
    }
    if (this.shouldStop() && !this.#isRetry) {
      const why = this.ending.reason?.message ?? 'it is closing';
      throw new FailedPreconditionError(`The session has stopped (${why}). Check shouldStop() before each run.`);
    }
    this.#isRetry = false;
  }
}
