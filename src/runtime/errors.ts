// The errors that callers may catch. Each spells out its name, because bundlers rename classes.
import type { Diagnosis } from './diagnosis.js';

/** The base of every error that hookstep raises on purpose. */
export class HookstepError extends Error {
  override name = 'HookstepError';
}

/** An option or argument is unknown, of the wrong type, or at odds with another. */
export class InvalidArgumentError extends HookstepError {
  override name = 'InvalidArgumentError';
}

/** The call is valid but comes at the wrong time, such as `run` on a closed session. */
export class FailedPreconditionError extends HookstepError {
  override name = 'FailedPreconditionError';
}

/** The input has no more batches. `MonitoredSession.use` treats this as a clean finish. */
export class OutOfRangeError extends HookstepError {
  override name = 'OutOfRangeError';
}

/** A transient failure interrupted a step. A monitored session recovers from it. */
export class AbortedError extends HookstepError {
  override name = 'AbortedError';
}

/** A peer cannot be reached. A monitored session recovers from it. */
export class UnavailableError extends HookstepError {
  override name = 'UnavailableError';
}

/** A file, checkpoint, variable or metric that was asked for does not exist. */
export class NotFoundError extends HookstepError {
  override name = 'NotFoundError';
}

/** A fetch or a feed names something that the graph does not have. */
export class UnknownFetchError extends NotFoundError {
  override name = 'UnknownFetchError';
}

/** A table or a batch is malformed. */
export class DataError extends HookstepError {
  override name = 'DataError';
}

/** A stored checkpoint, export or run log is truncated or corrupted. */
export class DataLossError extends HookstepError {
  override name = 'DataLossError';
}

/** A stored file comes from a newer hookstep. */
export class UnsupportedVersionError extends HookstepError {
  override name = 'UnsupportedVersionError';
}

/** A checkpoint's variables do not match the model's. */
export class CheckpointMismatchError extends HookstepError {
  override name = 'CheckpointMismatchError';
}

/**
 * The model folder holds a different run from the one that this call describes. Nothing has been changed. It extends
 * `CheckpointMismatchError`, since variables that do not fit are one such difference.
 */
export class RunMismatchError extends CheckpointMismatchError {
  override name = 'RunMismatchError';

  constructor(
    message: string,
    /** What differs. Training and evaluation data are both `'data'`. */
    readonly part: 'model' | 'data' | 'settings' | 'hooks',
  ) {
    super(message);
  }
}

/** Past steps cannot be replayed exactly, or a replay's results differ from those that the run recorded. */
export class ReplayError extends HookstepError {
  override name = 'ReplayError';
}

/** SIGINT or SIGTERM paused the run. Its state is saved, and repeating the call resumes from there. */
export class InterruptedError extends HookstepError {
  override name = 'InterruptedError';

  constructor(
    /** `'SIGINT'` or `'SIGTERM'`. */
    readonly signal: string,
    /** The steps that had been completed. */
    readonly globalStep: number,
  ) {
    super(`Training was interrupted by ${signal} at step ${globalStep}. The same call again will go on from there.`);
  }
}

/** Another process is training in the model folder. */
export class FolderLockedError extends HookstepError {
  override name = 'FolderLockedError';
}

/** Memory or disk space has run out, or a graph is past a stated limit. */
export class ResourceExhaustedError extends HookstepError {
  override name = 'ResourceExhaustedError';
}

/** A model function did something that a compiled step cannot repeat, such as reading a value. */
export class TraceError extends HookstepError {
  override name = 'TraceError';
}

/** The chosen engine cannot run here, or cannot run this graph. */
export class EngineError extends HookstepError {
  override name = 'EngineError';
}

/** Training diverged: the loss, a gradient or a weight is NaN or infinite. */
export class NanLossError extends HookstepError {
  override name = 'NanLossError';
  /** The cause, as data. It is absent if the step was not guarded, as in a synchronous cluster. */
  declare readonly diagnosis: Diagnosis | undefined;

  constructor(message: string, options: ErrorOptions & { readonly diagnosis?: Diagnosis } = {}) {
    super(message, options);
    // Not enumerable, so that printing the error does not print the batch.
    Object.defineProperty(this, 'diagnosis', { value: options.diagnosis });
  }
}

/** Whether a monitored session may recover from it. */
export function isRecoverable(error: unknown): error is AbortedError | UnavailableError {
  return error instanceof AbortedError || error instanceof UnavailableError;
}

/** Returns the message of any thrown value. */
export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
