// The commands that a live run takes. The command line, the dashboard and the run itself all check them here.
import { InvalidArgumentError } from '../runtime/errors.js';
import { describeValue, didYouMean, listNames } from '../runtime/wording.js';

const ACTIONS = ['hold', 'continue', 'save', 'evaluate', 'rate', 'watch', 'unwatch', 'stop'] as const;

/** The `kind` of the event that a run logs for each command. The event's `details` hold the command. */
export const COMMAND_EVENT = 'command';

/** The start of the tags under which watched tensors are logged. */
export const WATCH_PREFIX = 'watch/';

export type Command =
  | { readonly action: 'hold' | 'continue' | 'save' | 'evaluate' | 'stop'; readonly value?: undefined }
  | { readonly action: 'rate'; readonly value: number }
  | { readonly action: 'watch' | 'unwatch'; readonly value: string };

/** What a run says once a command has taken effect. */
export interface Answer {
  /** The step after which it took effect. */
  readonly step: number;
  /** What was done, such as `Rate set to 0.001`. */
  readonly message: string;
}

/** Checks a command as it was typed or stored. Throws `InvalidArgumentError` with the reason. */
export function parseCommand(given: unknown): Command {
  const { action: word, value } = (given ?? {}) as { action?: unknown; value?: unknown };
  const action = ACTIONS.find((each) => each === word);
  if (action === undefined) {
    const hint = typeof word === 'string' ? didYouMean(word, ACTIONS) : '';
    throw new InvalidArgumentError(
      `There is no command ${describeValue(word)}.${hint} The commands are ${listNames(ACTIONS)}.`,
    );
  }
  if (action === 'rate') return { action, value: parseRate(value) };
  if (action === 'watch' || action === 'unwatch') {
    if (typeof value === 'string' && value.trim() !== '') return { action, value: value.trim() };
    throw new InvalidArgumentError(`"${action}" needs the name of a tensor, such as dense_1/output.`);
  }
  if (value === undefined) return { action };
  throw new InvalidArgumentError(`"${action}" takes no value, but got ${describeValue(value)}.`);
}

function parseRate(value: unknown): number {
  const isDecimal = typeof value === 'string' && /^\s*\+?[\d.]+(e[+-]?\d+)?\s*$/i.test(value);
  const rate = isDecimal || typeof value === 'number' ? Number(value) : Number.NaN;
  // The engine holds the rate as a float32, in which a smaller one is 0 and a larger one is infinite.
  if (Math.fround(rate) > 0 && Number.isFinite(Math.fround(rate))) return rate;
  const got = value === undefined ? '' : `, but got ${describeValue(value)}`;
  const expected = rate > 0 ? 'a number that a float32 can hold' : 'a positive number';
  throw new InvalidArgumentError(`The rate must be ${expected}, such as 0.001 or 1e-3${got}.`);
}
