// Where in the user's code something happened, read from the stack.
import { OWN_FOLDERS } from '#platform/trace/own-folders';
import type { SourceLine } from '../runtime/diagnosis.js';
import { TraceError } from '../runtime/errors.js';

const POSITION = /([^\s(@][^(]*:\d+:\d+)\)?$/;

const isOwn = (frame: string): boolean => OWN_FOLDERS.some((folder) => frame.includes(folder));
const isPlumbing = (frame: string): boolean => /@tensorflow[/\\_+]|tfjs-(core|layers)|node:/.test(frame);

function framesOf({ stack = '' }: Pick<Error, 'stack'>): string[] {
  return stack.split('\n').flatMap((line) => POSITION.exec(line.replace(/^\s*at (async )?/, ''))?.[1] ?? []);
}

function wholeStack(): Error {
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = Number.POSITIVE_INFINITY;
  const error = new Error();
  Error.stackTraceLimit = stackTraceLimit;
  return error;
}

/** The stack at one moment. Formatting it may load source maps, so that waits until a message needs it. */
export class CallSite {
  readonly #error = wholeStack();

  /** `file:line:column` of the innermost call that is neither TF.js's nor hookstep's. */
  toString(): string {
    const frames = framesOf(this.#error).filter((frame) => !isPlumbing(frame));
    return frames.find((frame) => !isOwn(frame)) ?? frames.at(-1) ?? 'an unknown line';
  }

  /** The innermost call in the user's code, within a traced function. `depth` is the stack's outside that function. */
  userLine(depth: number): SourceLine | undefined {
    const frames = framesOf(this.#error).slice(0, -depth);
    const frame = frames.find((each) => !isPlumbing(each) && !isOwn(each));
    const [, location, line] = /^(.*):(\d+):\d+$/.exec(frame ?? '') ?? [];
    if (location === undefined) return undefined;
    // On Windows, the path in a file URL starts with a slash before the drive.
    const file = location.startsWith('file://')
      ? decodeURIComponent(location.replace(/^file:\/\/(\/(?=\w:))?/, ''))
      : location;
    return { file, line: Number(line) };
  }
}

function rawStack(): string {
  const { prepareStackTrace } = Error;
  Error.prepareStackTrace = (_, calls) => calls.join('\n');
  const { stack = '' } = wholeStack();
  Error.prepareStackTrace = prepareStackTrace;
  return stack;
}

/** The positions on the stack, innermost first, for comparing rather than showing: source maps are not applied. */
export const rawFrames = (): string[] => framesOf({ stack: rawStack() });

/** The same frames, each with its function's name. */
export const namedFrames = (): string[] => rawStack().split('\n');

/** The calls that a model function has made to get here, innermost first. `depth` is the stack's outside it. */
export function callsBelow(depth: number): string[] {
  const frames = rawFrames().slice(0, -depth);
  return frames.filter((frame) => !isPlumbing(frame) && !isOwn(frame));
}

/** An error that names the user's line. */
export function errorAt(message: string, site = new CallSite(), options?: ErrorOptions): TraceError {
  return new TraceError(`${message} (at ${site})`, options);
}
