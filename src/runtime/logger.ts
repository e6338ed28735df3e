// The process-wide log: notes, warnings, and the lines of logging hooks. Metrics go to a Writer instead.
import { isQuiet } from '#platform/runtime/replaying';
import { writeLogLine } from '#platform/runtime/terminal';
import { checkArgument, is } from './options.js';

const LEVELS = ['debug', 'info', 'warn', 'error'] as const;

/** The severity of a log message. */
export type LogLevel = (typeof LEVELS)[number];

/** Receives every message at or above the verbosity. */
export type Logger = (level: LogLevel, message: string) => void;

const standardLogger: Logger = (level, message) =>
  writeLogLine(level === 'warn' ? `warning: ${message}` : level === 'error' ? `error: ${message}` : message);

let logger = standardLogger;
let verbosity: LogLevel = 'info';

/** Sets the lowest level that is logged. The default is `'info'`, the level of logging hooks. */
export function setVerbosity(level: LogLevel): void {
  checkArgument('setVerbosity: the level', level, is.oneOf(...LEVELS));
  verbosity = level;
}

/** Replaces the logger, and returns the previous one. With no argument, it restores logging to standard error. */
export function setLogger(replacement: Logger = standardLogger): Logger {
  checkArgument('setLogger: the logger', replacement, is.function);
  const previous = logger;
  logger = replacement;
  return previous;
}

export function isLogged(level: LogLevel): boolean {
  return LEVELS.indexOf(level) >= LEVELS.indexOf(verbosity) && !isQuiet();
}

const at = (level: LogLevel) => (message: string) => {
  if (isLogged(level)) logger(level, message);
};

export const log: Readonly<Record<LogLevel, (message: string) => void>> = {
  debug: at('debug'),
  info: at('info'),
  warn: at('warn'),
  error: at('error'),
};
