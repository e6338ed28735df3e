// Translates between the recordings' Python and our JavaScript: exceptions, None, and numbers that JSON lacks.
import { AbortedError, HookstepError, OutOfRangeError, UnavailableError } from 'hookstep';

const PYTHON_NAMES = {
  InvalidArgumentError: 'ValueError',
  FailedPreconditionError: 'RuntimeError',
  NotFoundError: 'KeyError',
  UnknownFetchError: 'KeyError',
  NanLossError: 'NanLossDuringTrainingError',
};

/** Where TensorFlow has several exceptions for what is one error here. */
const PYTHON_NAMES_BY_MESSAGE = [
  [/is fed by both/, 'RuntimeError'],
  [/which nothing feeds/, 'InvalidArgumentError'],
  [/a step function asked to stop/, 'StopIteration'],
] as const;

// Python's other way to end an input is StopIteration. JavaScript has no such exception.
const OUR_CLASSES = { AbortedError, UnavailableError, OutOfRangeError, StopIteration: OutOfRangeError };

/** An error for a case to throw. `UserError`, and any name that we have no class for, is a plain `Error`. */
export function errorNamed(pythonName: string): Error {
  return Object.assign(new (OUR_CLASSES[pythonName] ?? Error)(`${pythonName}, thrown by the case`), { pythonName });
}

/** The Python exception that one of our errors stands for. Anything else is a fault, and is rethrown. */
export function errorName(error, overrides: Record<string, string> = {}): string {
  if (error?.pythonName) return error.pythonName;
  if (!(error instanceof HookstepError)) throw error;
  const byMessage = PYTHON_NAMES_BY_MESSAGE.find(([pattern]) => pattern.test(error.message))?.[1];
  return overrides[error.name] ?? byMessage ?? PYTHON_NAMES[error.name] ?? error.name;
}

/** Runs `body`, and gives a case's `error`: `null`, or the name of what it threw. */
export async function errorOf(body: () => unknown, overrides?: Record<string, string>): Promise<string | null> {
  try {
    await body();
    return null;
  } catch (error) {
    return errorName(error, overrides);
  }
}

/** Options without those that are `None`, which is Python's way to leave one out. */
export function withoutNone(options: object = {}) {
  return Object.fromEntries(Object.entries(options).filter(([, value]) => value !== null));
}

/** A copy in which `"NaN"`, `"Infinity"` and `"-Infinity"` are numbers. */
export function withNonFinite<T>(value: T): T {
  return JSON.parse(JSON.stringify(value), (_key, each) =>
    ['NaN', 'Infinity', '-Infinity'].includes(each) ? Number(each) : each,
  );
}
