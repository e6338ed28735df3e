import { log } from '../runtime/logger.js';
import { checkOptions, is } from '../runtime/options.js';
import type { Value } from '../runtime/value.js';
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

/** The length of each row along the last axis. In a vector, each element is a row. */
function rowNorms(value: number | Value): Float64Array {
  if (typeof value === 'number') return Float64Array.of(Math.abs(value));
  const { shape, data } = value;
  const width = shape.length > 1 ? shape.at(-1)! : 1;
  const squares = new Float64Array(data.length / (width || 1));
  for (let index = 0; index < data.length; index++) squares[Math.floor(index / width)]! += data[index]! ** 2;
  return squares.map(Math.sqrt);
}

/** Logs each variable's average norm and number of zero rows when the session is created, to show a bad start. */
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
      const norms = rowNorms(session.getVariable(name));
      statistics[`${name}_init_average_norm`] = norms.reduce((sum, norm) => sum + norm, 0) / norms.length;
      statistics[`${name}_init_num_zeros`] = norms.filter((norm) => norm === 0).length;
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
