export { defineGraph, type Graph, placeholder } from './define-graph.js';
export { defineHook, type HookDefinition } from './define-hook.js';
export { evaluationsOf, type PastEvaluation } from './evaluation-history.js';
export { array, computed, type Fetch, type Fetches, type Results, scalar } from './fetch.js';
export type {
  Change,
  Coordinator,
  DivergenceAction,
  Evaluation,
  Every,
  Feeds,
  FeedValue,
  GraphBuilder,
  Hook,
  HookOrFactory,
  HookState,
  Mode,
  Restored,
  RunArgs,
  RunContext,
  RunTimings,
  Session,
  Span,
  StopReason,
} from './hook.js';
export { TensorHookFactory } from './hook.js';
export type { HookErrorInfo } from './hook-list.js';
export {
  MonitoredSession,
  type SessionOptions,
  SingularMonitoredSession,
  type StepContext,
} from './monitored-session.js';
export { type RunValues, SessionRunHook } from './session-run-hook.js';
export type { Placeholder } from './step-graph.js';
