import type { SavedCheckpoint } from '../checkpoint/checkpoint.js';
import type { MaybePromise } from '../runtime/promises.js';
import type { LoggedExport } from '../sinks/sink.js';
import type { Results } from './fetch.js';
import type { Coordinator, Evaluation, GraphBuilder, Hook, HookState, RunArgs, RunContext, Session } from './hook.js';

/** The results that a `beforeRun` with this return type leads to: `undefined` wherever it asks for nothing. */
export type ResultsOfRequest<Request> = Request extends { readonly fetches?: infer F }
  ? 'fetches' extends keyof Request
    ? Results<F>
    : undefined
  : undefined;

/** The second argument of a hook class's `afterRun`, typed by what its `beforeRun` returns. */
export interface RunValues<H extends { beforeRun(context: never): unknown } = SessionRunHook> {
  readonly results: ResultsOfRequest<Awaited<ReturnType<H['beforeRun']>>>;
}

/** A base for hooks written as classes. Its methods do nothing; see {@link Hook} for when each is called. */
export class SessionRunHook implements Hook {
  begin(_graph: GraphBuilder): MaybePromise<unknown> {
    return;
  }
  afterCreateSession(_session: Session, _coordinator: Coordinator): MaybePromise<unknown> {
    return;
  }
  beforeRun(_context: RunContext): MaybePromise<RunArgs | null | undefined | void> {
    return;
  }
  afterRun(_context: RunContext, _values: { readonly results: unknown }): MaybePromise<unknown> {
    return;
  }
  betweenRuns(_context: RunContext): MaybePromise<unknown> {
    return;
  }
  afterEvaluation(_context: RunContext, _evaluation: Evaluation): MaybePromise<unknown> {
    return;
  }
  afterCheckpoint(_context: RunContext, _checkpoint: SavedCheckpoint): MaybePromise<unknown> {
    return;
  }
  afterExport(_context: RunContext, _exported: LoggedExport): MaybePromise<unknown> {
    return;
  }

  end(_session: Session): MaybePromise<unknown> {
    return;
  }
  saveState(): MaybePromise<HookState> {
    return;
  }
  restoreState(_state: HookState): MaybePromise<unknown> {
    return;
  }
  close(_error?: unknown): MaybePromise<unknown> {
    return;
  }
}
