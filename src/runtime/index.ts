export type { Clock } from './clock.js';
export type { Diagnosis, OperandRange, SourceLine } from './diagnosis.js';
export {
  AbortedError,
  CheckpointMismatchError,
  DataError,
  DataLossError,
  EngineError,
  FailedPreconditionError,
  FolderLockedError,
  HookstepError,
  InterruptedError,
  InvalidArgumentError,
  NanLossError,
  NotFoundError,
  OutOfRangeError,
  ReplayError,
  ResourceExhaustedError,
  RunMismatchError,
  TraceError,
  UnavailableError,
  UnknownFetchError,
  UnsupportedVersionError,
} from './errors.js';
export { type Logger, type LogLevel, setLogger, setVerbosity } from './logger.js';
export type { SavedState } from './saved-state.js';
export type { DType, Shape, Value } from './value.js';
export type { VariableInfo } from './variables.js';
