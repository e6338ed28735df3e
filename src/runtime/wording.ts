// Small pieces that error messages share.
import { closest, distance } from 'fastest-levenshtein';

const MOST_NAMES_LISTED = 30;
const LONGEST_TEXT_SHOWN = 60;
const SHORTEST_ABBREVIATION = 3;

/** `"a", "b", "c"`, cut short when there are very many. */
export function listNames(names: Iterable<string>): string {
  const all = [...names];
  const shown = all.slice(0, MOST_NAMES_LISTED).map((name) => JSON.stringify(name));
  if (all.length > shown.length) shown.push(`and ${all.length - shown.length} more`);
  return shown.join(', ') || 'none';
}

/** `1,200`, whatever the machine's locale is. */
export function formatCount(count: number): string {
  return count.toLocaleString('en-US');
}

/** Normalizes a name by removing case, `_` and `-`, which differ between languages' conventions. */
export function looseSpelling(name: string): string {
  return name.toLowerCase().replace(/[_-]/g, '');
}

/** ` Did you mean "x"?` when one of `known` is near enough to be what was meant, else nothing. */
export function didYouMean(name: string, known: Iterable<string>): string {
  const bySpelling = new Map([...known].map((candidate) => [looseSpelling(candidate), candidate]));
  if (bySpelling.size === 0) return '';
  const meant = likelyMeant(looseSpelling(name), [...bySpelling.keys()]);
  return meant === undefined ? '' : ` Did you mean "${bySpelling.get(meant)}"?`;
}

/** Prefers a name with one typo, then a truncated name, then one with more typos. */
function likelyMeant(typed: string, candidates: readonly string[]): string | undefined {
  const nearest = closest(typed, candidates);
  const typos = distance(typed, nearest);
  if (typos <= 1) return nearest;
  const completions = candidates.filter((candidate) => candidate.startsWith(typed));
  if (completions.length > 0 && typed.length >= SHORTEST_ABBREVIATION) return closest(typed, completions);
  return typos <= typed.length / 2 ? nearest : undefined;
}

/** A short description of any value, for "but got ...". */
export function describeValue(value: unknown): string {
  if (typeof value === 'string') {
    return JSON.stringify(value.length > LONGEST_TEXT_SHOWN ? `${value.slice(0, LONGEST_TEXT_SHOWN)}…` : value);
  }
  if (typeof value === 'function') return 'a function';
  if (value instanceof Promise) return 'a promise (is an `await` missing?)';
  if (Array.isArray(value)) return `a list of ${value.length}`;
  if (typeof value === 'object' && value !== null) return 'an object';
  return String(value);
}
