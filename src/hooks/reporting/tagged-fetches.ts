// How built-in hooks and their factories are told what to fetch.
import { UnknownFetchError } from '../../runtime/errors.js';
import { is, type Rule, rule } from '../../runtime/options.js';
import { filterValues, ownValue } from '../../runtime/records.js';
import { GLOBAL_STEP } from '../../runtime/variables.js';
import { didYouMean, listNames } from '../../runtime/wording.js';
import { type Fetches, isSingleFetch } from '../../session/fetch.js';
import type { Session } from '../../session/hook.js';

type ByTag = Readonly<Record<string, Fetches>>;

/**
 * Tensors, variables or names, by the tag that each is reported under. In a list, each is tagged with its own name.
 * A function chooses them once the session exists.
 */
export type TaggedFetches = ByTag | readonly Fetches[] | ((session: Session) => ByTag | readonly Fetches[]);

export const isTaggedFetches: Rule = rule(
  'a list of tensors, variables or names, or an object with one of those under each tag',
  (value) =>
    is.function.accepts(value) ||
    (typeof value === 'object' &&
      value !== null &&
      !isSingleFetch.accepts(value) &&
      Object.values(value).every(isSingleFetch.accepts)),
);

/** Returns each fetch with its tag: a list's in order, an object's sorted. Throws for one that the graph lacks. */
export function resolveTags(tagged: TaggedFetches, session: Session): [tag: string, fetch: Fetches][] {
  const fetches = typeof tagged === 'function' ? tagged(session) : tagged;
  for (const fetch of Object.values(fetches)) session.rankOf(fetch);
  if (!Array.isArray(fetches)) return sortedEntries(fetches as ByTag);
  return fetches.map((fetch: Fetches, index) => [
    typeof fetch === 'string' ? fetch : (session.nameOf(fetch) ?? `tensor_${index}`),
    fetch,
  ]);
}

export function sortedEntries<T>(record: Readonly<Record<string, T>>): [string, T][] {
  return Object.entries(record).sort(([a], [b]) => (a < b ? -1 : 1));
}

/** What a factory's `tensors` option picks from a model's named tensors: those names, or every scalar. */
export function pickTensors(owner: string, tensors: ByTag, names?: readonly string[]): (session: Session) => ByTag {
  if (names === undefined) {
    return (session) => filterValues(tensors, (fetch, name) => name !== GLOBAL_STEP && session.rankOf(fetch) === 0);
  }
  return (session) => {
    const known = [...Object.keys(tensors), ...session.fetchNames()];
    const unknown = names.find((name) => !known.includes(name));
    if (unknown === undefined) return Object.fromEntries(names.map((name) => [name, ownValue(tensors, name) ?? name]));
    throw new UnknownFetchError(
      `${owner} asks for "${unknown}", but the model has ${listNames(new Set(known))}.${didYouMean(unknown, known)} ` +
        'Mark a tensor with named() to add it.',
    );
  };
}
