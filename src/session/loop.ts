// The one loop. Every face of hookstep opens one of these, runs it, and closes it.
import { yieldToEventLoop } from '#platform/runtime/event-loop';
import { FailedPreconditionError, OutOfRangeError } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { isPromise } from '../runtime/promises.js';
import { type RunSinks, sessionWriterFor } from '../sinks/run-sinks.js';
import { outcomeOf } from '../sinks/sink.js';
import { Context } from './context.js';
import { Executor } from './executor.js';
import { MergedFeeds } from './feeds.js';
import type { Fetches, Results } from './fetch.js';
import { collectLeaves } from './fetch-tree.js';
import type { Feeds, GraphBuilder, StopReason } from './hook.js';
import { HookList } from './hook-list.js';
import type { SessionParts } from './parts.js';
import { RawSession } from './raw-session.js';
import { DEFAULT_MAX_RECOVERIES, RecoveryBudget } from './recovery.js';
import { Schedule } from './schedule.js';

// Under a frame at 60 Hz, so a page stays smooth, and long enough that yielding costs a fraction of a percent.
const YIELD_EVERY_MS = 10;

export class Loop {
  readonly session: RawSession;
  readonly context: Context;
  readonly #parts: SessionParts;
  readonly #executor: Executor;
  readonly #hooks = new HookList();
  readonly #recoveries: RecoveryBudget;
  readonly #tensors: GraphBuilder['tensors'];
  readonly #schedule: Schedule;
  /** Serves `writer.to` in a session that has no `SinkHook`. */
  readonly #ownSinks: RunSinks | undefined;
  #completedRuns = 0;
  #yieldAtMs = 0;
  #isRunning = false;
  #isClosing = false;

  private constructor(parts: SessionParts) {
    this.#parts = parts;
    this.#executor = new Executor(parts.graph, parts.workspace, parts.input);
    const { writer, ownSinks } = sessionWriterFor(parts.writer);
    this.#ownSinks = ownSinks;
    this.session = new RawSession(parts, this.#executor, this.#hooks, writer);
    this.context = new Context(this.session, this.#executor, this.#hooks);
    this.#recoveries = new RecoveryBudget(parts.maxRecoveries ?? DEFAULT_MAX_RECOVERIES, this.session.clock);
    this.#tensors = { ...parts.graph.namedTensors(), ...parts.tensors };
    this.#hooks.attach(parts.hooks ?? [], this.#tensors, this.context);
    this.#schedule = new Schedule(this.#hooks.all, this.session.clock);
  }

  /** Calls `begin`, restores or initialises the variables, and calls `afterCreateSession`. */
  static async open(parts: SessionParts): Promise<Loop> {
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

  shouldStop(): boolean {
    return this.#isClosing || this.session.stopReason !== undefined;
  }

  /** `runOnce`, tried again after each recovery. */
  async run<const F extends Fetches>(fetches: F, feeds?: Feeds): Promise<Results<F>> {
    for (;;) {
      try {
        return await this.runOnce(fetches, feeds);
      } catch (error) {
        await this.recover(error);
      }
    }
  }

  /**
   * One run with every hook. Nothing here is awaited unless it returns a promise, and the loops go by index because in
   * an async function `for...of` allocates for each hook.
   */
  async runOnce<const F extends Fetches>(fetches: F, feeds?: Feeds): Promise<Results<F>> {
    this.#checkCanRun();
    const { context, session } = this;
    const { stopwatch } = context;
    this.#isRunning = true;
    try {
      context.originalArgs = { fetches, feeds };
      const stepBefore = session.globalStep;
      const leaves = collectLeaves(fetches);
      const callerCount = leaves.length;
      let allFeeds: MergedFeeds | undefined;

      // Before the step, each hook may add fetches and feeds.
      stopwatch.startIfRequested();
      let roster = this.#schedule.before(this.#progress() + 1);
      for (let place = 0; place < roster.beforeRun.length; place++) {
        const hook = roster.beforeRun[place]!;
        let request = hook.methods.beforeRun!(context);
        if (isPromise(request)) request = await request;
        hook.fetches = request ? request.fetches : undefined;
        if (!request) continue;
        hook.checkRequest(request);
        hook.firstLeaf = leaves.length;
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
        stopwatch: stopwatch.running ? stopwatch : undefined,
        batchUse: this.#parts.takesBatchOnEveryRun ? 'always' : undefined,
      });
      this.#executor.draw = session.globalStep === stepBefore ? this.#executor.draw + 1 : 0;
      this.#completedRuns++;

      // The boundary has one order, with the saver last, so that checkpoint N holds all that step N caused.
      roster = this.#schedule.after(roster, this.#progress());
      for (let place = 0; place < roster.afterRun.length; place++) {
        const hook = roster.afterRun[place]!;
        const done = hook.methods.afterRun!(context, { results: results.of(hook.fetches, hook.firstLeaf) });
        if (isPromise(done)) await done;
      }
      for (let place = 0; place < roster.betweenRuns.length; place++) {
        const hook = roster.betweenRuns[place]!;
        const done = hook.methods.betweenRuns!(context);
        if (isPromise(done)) await done;
      }
      if (performance.now() >= this.#yieldAtMs) await this.#yield();
      session.ending.admitPause();
      for (let place = 0; place < roster.savers.length; place++) {
        const hook = roster.savers[place]!;
        const done = hook.methods.betweenRuns!(context);
        if (isPromise(done)) await done;
      }

      if (stopwatch.running) await stopwatch.finish(session.globalStep);
      return results.of(fetches, 0) as Results<F>;
    } finally {
      this.#isRunning = false;
    }
  }

  /** Pauses between runs, without another step: the savers have their turn at once. */
  async pauseNow(message: string): Promise<void> {
    const { ending } = this.session;
    ending.requestPause(message);
    ending.admitPause();
    for (const { hook, methods } of this.#hooks.all) if (hook.runsLast) await methods.betweenRuns?.(this.context);
  }

  /** Rethrows `error`, unless it is one that may pass: then returns to the last checkpoint. */
  async recover(error: unknown): Promise<void> {
    await this.#recoveries.spend(error, this.session.globalStep);
    await this.#createSession({ isRecovery: true }).catch((next: unknown) => this.recover(next));
  }

  /** Python's `with`: runs `body` and closes, with its error if it throws. The end of input is a clean finish. */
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

  /** Runs `fetches` until a hook or the input ends it, and closes. */
  async runToEnd(fetches: Fetches): Promise<StopReason> {
    await this.use(async () => {
      while (!this.shouldStop()) await this.run(fetches);
    });
    return this.session.stopReason!;
  }

  /** Calls `end` if the finish is clean, and `close` whatever happens. Calling it again does nothing. */
  async close(error?: unknown): Promise<void> {
    if (this.#isClosing) return;
    this.#isClosing = true;
    const { ending } = this.session;
    if (error instanceof OutOfRangeError) ending.stop ??= { kind: 'endOfInput', message: 'the input ran out' };
    else if (error !== undefined) return this.#release(error);
    try {
      ending.finished = !ending.pausing;
      if (ending.finished) await this.#hooks.announce('end', this.session);
    } catch (fromEnd) {
      await this.#release(fromEnd);
      throw fromEnd;
    }
    await this.#release();
  }

  async #begin(): Promise<void> {
    let isFinal = false;
    try {
      await this.#hooks.begin({
        tensors: this.#tensors,
        extend: (build) => {
          if (isFinal) throw new FailedPreconditionError('The graph is final. Extend it in begin(), and no later.');
          return this.#executor.extend(build);
        },
      });
    } finally {
      isFinal = true;
    }
  }

  async #createSession({ isRecovery }: { isRecovery: boolean }): Promise<void> {
    const { workspace, restore } = this.#parts;
    const checkpoint = await restore?.();
    if (checkpoint) {
      await this.session.restore(checkpoint);
    } else if (isRecovery && this.session.mode === 'train') {
      log.warn('There is no checkpoint to return to, so training starts over from step 0.');
      workspace.reset();
    } else {
      workspace.loadModel();
    }
    const { mode, globalStep, modelDir, restoredFrom, writer } = this.session;
    this.#ownSinks?.open({ mode, globalStep, modelDir, restoredFrom: restoredFrom?.path });
    for (const { hook } of this.#hooks.all) for (const outlet of hook.outlets ?? []) writer.to(outlet);
    await this.#hooks.announce('afterCreateSession', this.session, this.context);
    this.#schedule.start(this.#progress());
  }

  async #release(error?: unknown): Promise<void> {
    try {
      await this.#hooks.close(error);
    } finally {
      this.session.closed = true;
      await this.#ownSinks?.close(outcomeOf(error, this.session.stopReason));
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
    if (this.shouldStop()) {
      const why = this.session.stopReason?.message ?? 'it is closing';
      throw new FailedPreconditionError(`The session has stopped (${why}). Check shouldStop() before each run.`);
    }
  }
}
