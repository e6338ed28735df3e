import { InvalidArgumentError } from '../runtime/errors.js';
import { checkArgument, is } from '../runtime/options.js';
import type { Feeds } from './hook.js';

/** The feeds of one run, and who gave each. */
export class MergedFeeds {
  readonly values = new Map<string, unknown>();
  readonly #feeders = new Map<string, string>();

  /** `feeder` is how a message refers to it: `the caller`. */
  add(feeds: Feeds, feeder: string): this {
    checkArgument(`The feeds of ${feeder}`, feeds, is.object);
    for (const [name, value] of Object.entries(feeds)) {
      const earlier = this.#feeders.get(name);
      if (earlier) {
        throw new InvalidArgumentError(`"${name}" is fed by both ${earlier} and ${feeder}. Feed it from one place.`);
      }
      this.#feeders.set(name, feeder);
      this.values.set(name, value);
    }
    return this;
  }
}
