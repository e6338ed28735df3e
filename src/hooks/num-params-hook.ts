import { log } from '../runtime/logger.js';
import { checkOptions, is } from '../runtime/options.js';
import { sizeOf } from '../runtime/value.js';
import type { VariableInfo } from '../runtime/variables.js';
import type { Session } from '../session/hook.js';
import type { MonitoredSession } from '../session/monitored-session.js';
import { StartReportHook } from './reporting/start-report-hook.js';

/** The number of parameters in a session's variables. */
export interface NumParams {
  /** All parameters: weights, moving statistics, optimizer slots and the global step. */
  readonly global: number;
  readonly trainable: number;
}

/** Whether it would be a variable in TensorFlow too. The variable behind `setLearningRate` would not. */
export const isModelState = ({ role }: VariableInfo): boolean => role !== 'learningRate';

/** Counts a session's parameters. */
export function getNumParams(session: Session | MonitoredSession): NumParams {
  const { variables } = 'rawSession' in session ? session.rawSession : session;
  const count = (included: (variable: VariableInfo) => boolean): number =>
    variables.filter(included).reduce((sum, { shape }) => sum + sizeOf(shape), 0);
  return { global: count(isModelState), trainable: count(({ trainable }) => trainable) };
}

/** Where the counts go besides the log. */
export interface NumParamsHookOptions {
  readonly useMlflow?: boolean | undefined;
}

/** Logs the number of parameters when the session is created. */
export class NumParamsHook extends StartReportHook {
  constructor(options: NumParamsHookOptions = {}) {
    checkOptions('NumParamsHook', options, { useMlflow: is.boolean });
    super('NumParamsHook', options);
  }

  /** @internal */
  protected report(session: Session): Record<string, number> {
    const { global, trainable } = getNumParams(session);
    log.info(`Number of parameters (global) = ${global}`);
    log.info(`Number of parameters (trainable) = ${trainable}`);
    return { num_params_global: global, num_params_trainable: trainable };
  }
}
