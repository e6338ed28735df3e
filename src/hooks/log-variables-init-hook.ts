import { log } from '../runtime/logger.js';
import { meanOf } from '../runtime/numbers.js';
import { checkOptions, is } from '../runtime/options.js';
import { sizeOf, type Value } from '../runtime/value.js';
import type { Session } from '../session/hook.js';
import { isModelState } from './num-params-hook.js';
import { defaultFormatter } from './reporting/format-value.js';
import { StartReportHook } from './reporting/start-report-hook.js';

const DEFAULT_BLACKLIST = ['adam', 'beta', 'stopping', 'step'];

/** Which variables to report. Each list holds parts of names, and is matched against the name in lower case. */
export interface LogVariablesInitHookOptions {
  readonly useMlflow?: boolean | undefined;
  /** If given, only variables that match one of these. */
  readonly whitelist?: readonly string[] | null | undefined;
  /** No variable that matches one of these. The default is `['adam', 'beta', 'stopping', 'step']`. */
  readonly blacklist?: readonly string[] | null | undefined;
}

const isNameList = is.orNull(is.listOf(is.string));

/** The Euclidean norm of each run of `length` elements. */
function normsOfRuns(data: ArrayLike<number>, length: number): Float64Array {
  const squares = new Float64Array(data.length / (length || 1));
  for (let index = 0; index < data.length; index++) squares[Math.floor(index / length)]! += data[index]! ** 2;
  return squares.map(Math.sqrt);
}

/** As in deepr, norms are taken along the last axis, and zero rows are slices along the first. */
function statisticsOf(value: number | Value): { averageNorm: number; zeroRows: number } {
  const { shape, data } = typeof value === 'number' ? { shape: [], data: [value] } : value;
  const norms = normsOfRuns(data, shape.length > 1 ? shape.at(-1)! : 1);
  return {
    averageNorm: meanOf(norms),
    zeroRows: normsOfRuns(data, sizeOf(shape.slice(1))).filter((norm) => norm === 0).length,
  };
}

/**
 * Logs each variable's average norm and number of zero rows when the session is created, to reveal a bad
 * initialization.
 */
export class LogVariablesInitHook extends StartReportHook {
  readonly #options: LogVariablesInitHookOptions;

  constructor(options: LogVariablesInitHookOptions = {}) {
    checkOptions('LogVariablesInitHook', options, {
      useMlflow: is.boolean,
      whitelist: isNameList,
      blacklist: isNameList,
    });
    super('LogVariablesInitHook', options);
    this.#options = options;
  }

  /** @internal */
  protected report(session: Session): Record<string, number> {
    const statistics: Record<string, number> = {};
    for (const { name } of session.variables.filter(isModelState)) {
      if (!this.#reports(name)) continue;
      const { averageNorm, zeroRows } = statisticsOf(session.getVariable(name));
      statistics[`${name}_init_average_norm`] = averageNorm;
      statistics[`${name}_init_num_zeros`] = zeroRows;
    }
    for (const [tag, value] of Object.entries(statistics)) log.info(defaultFormatter(tag, value));
    return statistics;
  }

  #reports(name: string): boolean {
    const { whitelist, blacklist = DEFAULT_BLACKLIST } = this.#options;
    const isInName = (part: string): boolean => name.toLowerCase().includes(part);
    return (whitelist?.some(isInName) ?? true) && !blacklist?.some(isInName);
  }
}
