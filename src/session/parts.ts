import type { Checkpoint } from '../checkpoint/checkpoint.js';
import type { Clock } from '../runtime/clock.js';
import type { Writer } from '../sinks/writer.js';
import type { Fetches } from './fetch.js';
import type { HookOrFactory, Mode } from './hook.js';
import type { InputFeed } from './input-feed.js';
import type { StepGraph } from './step-graph.js';
import type { Workspace } from './workspace.js';

/** What a loop is put together from, by `MonitoredSession`, `Estimator` and `fit` alike. */
export interface SessionParts {
  readonly graph: StepGraph;
  /** Holds the variables of `graph`. It stays the caller's to dispose. */
  readonly workspace: Workspace;
  readonly hooks?: readonly HookOrFactory[] | undefined;
  /** Fills the placeholders that a run does not feed. The loop closes it. */
  readonly input?: InputFeed | undefined;
  /** So that the input ends even when the fetches ignore it. */
  readonly takesBatchOnEveryRun?: boolean | undefined;
  /** Called after `begin`, and for every recovery. With no checkpoint, the session starts from the workspace as it is. */
  readonly restore?: (() => Promise<Checkpoint | undefined>) | undefined;
  /** Handed to hook factories beside the graph's named tensors, and in place of those with the same name. */
  readonly tensors?: Readonly<Record<string, Fetches>> | undefined;
  readonly mode?: Mode | undefined;
  readonly isChief?: boolean | undefined;
  readonly modelDir?: string | undefined;
  readonly seed?: number | undefined;
  readonly clock?: Clock | undefined;
  readonly writer?: Writer | undefined;
  /** How many times in a row to recover from an `AbortedError` or an `UnavailableError`. */
  readonly maxRecoveries?: number | undefined;
}
