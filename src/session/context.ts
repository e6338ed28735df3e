// The one object through which hooks see and steer a run.
import type { SavedCheckpoint } from '../checkpoint/checkpoint.js';
import { checkArgument, is, rule } from '../runtime/options.js';
import type { SessionWriter } from '../sinks/writer.js';
import type { Executor } from './executor.js';
import type { Coordinator, Evaluation, RunArgs, RunContext, StopReason } from './hook.js';
import type { HookList } from './hook-list.js';
import type { RawSession } from './raw-session.js';
import { Stopwatch } from './stopwatch.js';

const isStopReason = rule('an object with a kind and a message', (value) => {
  const { kind, message } = (value ?? {}) as Partial<StopReason>;
  return is.oneOf('maxSteps', 'endOfInput', 'hook').accepts(kind) && typeof message === 'string';
});

export class Context implements RunContext {
  originalArgs: RunArgs = {};
  readonly stopwatch = new Stopwatch();
  readonly #executor: Executor;
  readonly #hooks: HookList;

  constructor(
    readonly session: RawSession,
    executor: Executor,
    hooks: HookList,
  ) {
    this.#executor = executor;
    this.#hooks = hooks;
  }

  get globalStep(): number {
    return this.session.globalStep;
  }

  get batchSize(): number {
    return this.#executor.batchSize;
  }

  get writer(): SessionWriter {
    return this.session.writer;
  }

  get stopRequested(): boolean {
    return this.session.ending.stop !== undefined;
  }

  get pausing(): boolean {
    return this.session.ending.pausing;
  }

  // Arrow functions, so that a hook may take them out of the context: `afterRun({ requestStop })`.
  readonly requestStop = (reason: string | StopReason = 'a hook asked to stop'): void => {
    checkArgument('requestStop: the reason', reason, is.either(is.string, isStopReason));
    this.session.ending.stop ??= typeof reason === 'string' ? { kind: 'hook', message: reason } : reason;
  };

  readonly requestPause = (message: string): void => {
    this.session.ending.requestPause(message);
  };

  readonly requestTimings: Coordinator['requestTimings'] = (listener, { ops = false } = {}) => {
    this.stopwatch.request({ listener, ops });
  };

  readonly announceEvaluation = (evaluation: Evaluation): Promise<void> =>
    this.#hooks.announce('afterEvaluation', this, evaluation);

  readonly announceCheckpoint = (checkpoint: SavedCheckpoint): Promise<void> =>
    this.#hooks.announce('afterCheckpoint', this, checkpoint);
}
