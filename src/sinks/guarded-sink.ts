// Wraps one sink, so that nothing that the sink does can end or delay the run.
import { isReplaying } from '#platform/runtime/replaying';
import { messageOf } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { isPromise, type MaybePromise } from '../runtime/promises.js';
import type { RunOutcome, RunStart, Sink } from './sink.js';
import { waitAtMost } from './wait-at-most.js';

/** Longer than the built-in sinks wait for their servers, and within the ten seconds that a run may take to exit. */
const CLOSE_TIMEOUT_SECS = 9;

/** Calls that a sink may have under way, or waiting for it to open. Further ones are dropped. */
const MOST_UNFINISHED_CALLS = 100_000;

/** The ids of the runs that have each sink open. An evaluation within training must not close its sinks. */
const usersOf = new WeakMap<Sink, (string | undefined)[]>();

export class GuardedSink {
  readonly sink: Sink;
  readonly #unfinished = new Set<Promise<unknown>>();
  #opening: Promise<unknown> | undefined;
  #runId: string | undefined;
  #usable = true;
  #failures = 0;
  #firstFailure = '';

  /** A replay sends nothing anywhere, so it gets a stand-in with no methods. */
  constructor(sink: Sink) {
    this.sink = isReplaying() ? { outlet: sink.outlet } : sink;
  }

  open(start: RunStart): void {
    const users = usersOf.get(this.sink) ?? [];
    usersOf.set(this.sink, [...users, start.id]);
    this.#runId = start.id;
    if (users.includes(start.id)) return;
    const giveUp = (error: unknown): void => {
      this.#usable = false;
      log.warn(`${this.#name} could not be opened, so the run goes on without it: ${messageOf(error)}`);
    };
    try {
      const opened = this.sink.open?.(start);
      if (!isPromise(opened)) return;
      this.#opening = Promise.resolve(opened).catch(giveUp);
      this.#track(this.#opening);
    } catch (error) {
      giveUp(error);
    }
  }

  call(action: (sink: Sink) => MaybePromise<unknown>): void {
    if (!this.#usable) return;
    if (this.#unfinished.size >= MOST_UNFINISHED_CALLS) {
      this.#noteFailure('it does not keep up');
      return;
    }
    try {
      const result = this.#opening ? this.#opening.then(() => this.#usable && action(this.sink)) : action(this.sink);
      if (isPromise(result)) this.#track(result);
    } catch (error) {
      this.#noteFailure(error);
    }
  }

  async close(outcome: RunOutcome): Promise<void> {
    const users = usersOf.get(this.sink) ?? [];
    users.splice(users.indexOf(this.#runId), 1);
    const finish = async (): Promise<void> => {
      await Promise.all(this.#unfinished);
      if (users.includes(this.#runId)) return;
      this.call((sink) => (sink.close ? sink.close(outcome) : sink.flush?.()));
      await Promise.all(this.#unfinished);
    };
    await waitAtMost(CLOSE_TIMEOUT_SECS, finish());
    const lost = this.#failures + this.#unfinished.size;
    if (lost === 0) return;
    const cause = this.#firstFailure || `it had not finished after ${CLOSE_TIMEOUT_SECS} s`;
    log.warn(`${lost} ${lost === 1 ? 'call' : 'calls'} to ${this.#name} failed or had to be dropped: ${cause}`);
  }

  get #name(): string {
    const name = this.sink.name ?? this.sink.constructor?.name;
    return name && name !== 'Object' ? name : 'a sink';
  }

  #track(result: PromiseLike<unknown>): void {
    const settled: Promise<unknown> = Promise.resolve(result)
      .catch((error) => this.#noteFailure(error))
      .then(() => this.#unfinished.delete(settled));
    this.#unfinished.add(settled);
  }

  #noteFailure(error: unknown): void {
    if (this.#failures++ > 0) return;
    this.#firstFailure = messageOf(error);
    log.info(`The run goes on, though ${this.#name} failed: ${this.#firstFailure}`);
  }
}
