export type { HealthFinding } from '../debug/health-findings.js';
export {
  CheckpointSaverHook,
  type CheckpointSaverHookOptions,
  type CheckpointSaverListener,
} from './checkpoint-saver-hook.js';
export { type DivergenceEvent, DivergenceHook, type DivergenceHookOptions } from './divergence-hook.js';
export {
  BestMode,
  EarlyStoppingHookFactory,
  type EarlyStoppingHookFactoryOptions,
} from './early-stopping-hook-factory.js';
export { FeedFnHook, type FeedFnHookOptions } from './feed-fn-hook.js';
export { FinalOpsHook, type FinalOpsHookOptions } from './final-ops-hook.js';
export { GlobalStepWaiterHook, type GlobalStepWaiterHookOptions } from './global-step-waiter-hook.js';
export { HealthHook, type HealthHookOptions } from './health-hook.js';
export { LogVariablesInitHook, type LogVariablesInitHookOptions } from './log-variables-init-hook.js';
export { LoggingTensorHook, type LoggingTensorHookOptions } from './logging-tensor-hook.js';
export { LoggingTensorHookFactory, type LoggingTensorHookFactoryOptions } from './logging-tensor-hook-factory.js';
export { NanTensorHook, type NanTensorHookOptions } from './nan-tensor-hook.js';
export { getNumParams, type NumParams, NumParamsHook, type NumParamsHookOptions } from './num-params-hook.js';
export { PauseOnSignalHook } from './pause-on-signal-hook.js';
export { ProfilerHook, type ProfilerHookOptions } from './profiler-hook.js';
export { ProgressBarHook, type ProgressBarHookOptions } from './progress-bar-hook.js';
export type { LoggedValue } from './reporting/format-value.js';
export { MaxResidentMemory, type MemoryOptions, ResidentMemory } from './resident-memory.js';
export { type Elapsed, SecondOrStepTimer, type SecondOrStepTimerOptions } from './second-or-step-timer.js';
export { SinkHook, type SinkHookOptions } from './sink-hook.js';
export { StepCounterHook, type StepCounterHookOptions } from './step-counter-hook.js';
export { StepsPerSecHook, type StepsPerSecHookOptions } from './steps-per-sec-hook.js';
export { StopAtStepHook, type StopAtStepHookOptions } from './stop-at-step-hook.js';
export {
  makeEarlyStoppingHook,
  stopIfHigherHook,
  stopIfLowerHook,
  stopIfNoDecreaseHook,
  stopIfNoIncreaseHook,
} from './stop-if-hooks.js';
export type { ShouldStopFn } from './stopping/stopping-rules.js';
export { SummarySaverHook, type SummarySaverHookOptions } from './summary-saver-hook.js';
export { SummarySaverHookFactory, type SummarySaverHookFactoryOptions } from './summary-saver-hook-factory.js';
