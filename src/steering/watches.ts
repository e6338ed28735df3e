// Logs the tensors that the `watch` command has named. They are fetched inside a step, so they do not change its
// results.
import { InvalidArgumentError, messageOf } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { clamp } from '../runtime/numbers.js';
import type { Value } from '../runtime/value.js';
import { listNames } from '../runtime/wording.js';
import type { RunArgs, RunContext, Session } from '../session/hook.js';
import { WATCH_PREFIX } from './command.js';

/** Samples thin out from four a second to one in 15 s as a watch ages, so that they do not fill a week's log. */
const msUntilSample = (ageMs: number): number => clamp(ageMs / 500, 250, 15_000);

/** Throws unless the step that `context` is about can compute `name` too. */
export function checkWatchable(name: string, { session, originalArgs }: RunContext): void {
  session.rankOf(name);
  const fed = session.inputsOf(originalArgs.fetches);
  const missing = session.inputsOf(name).filter((input) => !fed.includes(input));
  if (missing.length === 0) return;
  throw new InvalidArgumentError(`"${name}" needs ${listNames(missing)}, which a training step does not get.`);
}

export class Watches {
  #names: readonly string[] = [];
  #sampled: readonly string[] = [];
  #sinceMs = 0;
  #dueAtMs = 0;

  get isEmpty(): boolean {
    return this.#names.length === 0;
  }

  /** The first sample comes with the next step. */
  set(names: readonly string[]): void {
    this.#names = names;
    this.#sinceMs = this.#dueAtMs = performance.now();
  }

  /** What to add to this step, if a sample is due. */
  request(context: RunContext): RunArgs | undefined {
    if (this.isEmpty || performance.now() < this.#dueAtMs) return undefined;
    this.#sampled = this.#names.filter((name) => canWatch(name, context));
    return { fetches: this.#sampled };
  }

  /** Logs the results of `request`. */
  log(session: Session, results: readonly (number | Value)[]): void {
    for (const [index, name] of this.#sampled.entries()) logWatched(session, name, results[index]!);
    const now = performance.now();
    this.#dueAtMs = now + msUntilSample(now - this.#sinceMs);
  }
}

export function logWatched({ writer, globalStep }: Session, name: string, value: number | Value): void {
  if (typeof value === 'number') writer.scalars(globalStep, { [WATCH_PREFIX + name]: value });
  else writer.histogram(globalStep, WATCH_PREFIX + name, value);
}

/** A watch may have outlived its tensor, and a manually driven session may run something else in each call. */
function canWatch(name: string, context: RunContext): boolean {
  try {
    checkWatchable(name, context);
    return true;
  } catch (error) {
    log.debug(`This step is not watched: ${messageOf(error)}`);
    return false;
  }
}
