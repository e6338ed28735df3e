import { checkOptions, is } from '../runtime/options.js';
import type { Fetches } from '../session/fetch.js';
import type { TensorHookFactory } from '../session/hook.js';
import type { Outlet } from '../sinks/writer.js';
import { checkLoggingSchedule, LOGGING_RULES, type LoggingOptions, LoggingTensorHook } from './logging-tensor-hook.js';
import { outletsOf } from './reporting/report-options.js';
import { pickTensors } from './reporting/tagged-fetches.js';

const OWNER = 'LoggingTensorHookFactory';

/** Which of a model's named tensors to log, and when. */
export interface LoggingTensorHookFactoryOptions extends LoggingOptions {
  /** The names of the tensors to log. The default is every scalar. */
  readonly tensors?: readonly string[] | undefined;
}

/** Makes a {@link LoggingTensorHook} for a model's named tensors and the global step. */
export class LoggingTensorHookFactory implements TensorHookFactory {
  readonly outlets: readonly Outlet[];
  readonly #options: LoggingTensorHookFactoryOptions;

  constructor(options: LoggingTensorHookFactoryOptions) {
    checkOptions(OWNER, options, { tensors: is.listOf(is.nonEmptyString), ...LOGGING_RULES });
    checkLoggingSchedule(OWNER, options);
    this.outlets = outletsOf(options);
    this.#options = options;
  }

  createFromTensors(tensors: Readonly<Record<string, Fetches>>): LoggingTensorHook {
    const picked = pickTensors(OWNER, tensors, this.#options.tensors);
    const hook = new LoggingTensorHook({ ...this.#options, tensors: picked, logGlobalStep: true });
    return Object.assign(hook, { settings: this.#options });
  }
}
