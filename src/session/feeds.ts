// Values that the caller and the hooks give for a run's inputs.

import type { Batch, Column } from '../data/batch.js';
import { toColumn } from '../data/columns.js';
import { InvalidArgumentError, UnknownFetchError } from '../runtime/errors.js';
import { checkArgument, is } from '../runtime/options.js';
import { ownValue } from '../runtime/records.js';
import { formatShape, sameShape } from '../runtime/value.js';
import { didYouMean, listNames } from '../runtime/wording.js';
import type { Trace } from '../trace/trace.js';
import type { Feeds } from './hook.js';
import type { StepGraph } from './step-graph.js';

/** The feeds of one run, and who gave each. */
export class MergedFeeds {
  readonly #feeds = new Map<string, { readonly value: unknown; readonly feeder: string }>();

  /** `feeder` names the source in messages, such as `the caller`. */
  add(feeds: Feeds, feeder: string): this {
    checkArgument(`The feeds of ${feeder}`, feeds, is.object);
    for (const [name, value] of Object.entries(feeds)) {
      const earlier = this.#feeds.get(name)?.feeder;
      if (earlier) {
        throw new InvalidArgumentError(`"${name}" is fed by both ${earlier} and ${feeder}. Feed it from one place.`);
      }
      this.#feeds.set(name, { value, feeder });
    }
    return this;
  }

  /** Converts each feed to the dtype of the input that it names. */
  toColumns(placeholders: StepGraph['placeholders'], feedables: Trace['feedables']): Batch {
    const columns: Record<string, Column> = {};
    for (const [name, { value }] of this.#feeds) {
      const type = ownValue(placeholders, name) ?? feedables.get(name);
      if (!type) {
        const known = [...Object.keys(placeholders), ...feedables.keys()];
        throw new UnknownFetchError(
          `Cannot feed "${name}".${didYouMean(name, known)} The placeholders and feedables are ${listNames(known)}.`,
        );
      }
      columns[name] = toColumn(value, `The feed "${name}"`, type.dtype);
    }
    return columns;
  }
}

/** The value of an input that the traced function added itself: a feedable, or what a feature column encodes. */
export function undeclaredFeed(name: string, { encoders, feedables }: Trace, columns: Batch): Column | undefined {
  const fallback = feedables.get(name);
  if (!fallback) return encoders.get(name)?.encode(columns);
  const fed = columns[name] ?? fallback;
  if (sameShape(fed.shape, fallback.shape)) return toColumn(fed, `The feed "${name}"`, fallback.dtype);
  throw new InvalidArgumentError(
    `The feedable "${name}" takes shape ${formatShape(fallback.shape)}, but got ${formatShape(fed.shape)}.`,
  );
}
