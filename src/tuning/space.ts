// A search space, and the seeded draws from it.
import { uniformAt } from '../graph/random.js';
import { checkExactlyOne, checkOptions, is, rule } from '../runtime/options.js';
import { mapValues } from '../runtime/records.js';
import { hashText } from '../trace/hash.js';

type Range = readonly [low: number, high: number];

/** The values that one parameter may take. `logUniform` makes each factor of ten equally likely. */
export type Dimension =
  { readonly choice: readonly unknown[] } | { readonly uniform: Range } | { readonly logUniform: Range };

/** The parameters of a search, by name. */
export type SearchSpace = Readonly<Record<string, Dimension>>;

/** One draw from `Space`. */
export type ParamsOf<Space extends SearchSpace> = {
  -readonly [Name in keyof Space]: Space[Name] extends { readonly choice: readonly (infer Choice)[] } ? Choice : number;
};

const isRange = (above: number, expected: string) =>
  rule(expected, (value) => {
    const [low, high] = Array.isArray(value) && value.length === 2 ? value : [];
    return Number.isFinite(low) && Number.isFinite(high) && above < low && low <= high;
  });

export function checkSpace(space: SearchSpace): void {
  for (const [name, dimension] of Object.entries(space)) {
    const owner = `tune: "${name}" in the space`;
    const given: { choice?: unknown; uniform?: unknown; logUniform?: unknown } = dimension;
    checkOptions(owner, given, {
      choice: is.nonEmptyListOf(is.anything),
      uniform: isRange(Number.NEGATIVE_INFINITY, 'two numbers, [low, high]'),
      logUniform: isRange(0, 'two numbers above 0, [low, high]'),
    });
    checkExactlyOne(owner, given, ['choice', 'uniform', 'logUniform']);
  }
}

/** Each value depends only on the seed, the trial and its own name, so a search can be given more trials later. */
export function drawParams(space: SearchSpace, seed: number, trial: number): Record<string, unknown> {
  return mapValues(space, (dimension, name) => {
    const share = uniformAt(hashText(name, seed), 0, trial);
    if ('choice' in dimension) return dimension.choice[Math.floor(share * dimension.choice.length)];
    const [low, high] = 'uniform' in dimension ? dimension.uniform : dimension.logUniform;
    return 'uniform' in dimension ? low + share * (high - low) : low * (high / low) ** share;
  });
}

/** Converts a parameter to a value that a log or a file can hold. */
export function describeParam(value: unknown): string | number | boolean {
  if (typeof value === 'number' || typeof value === 'boolean' || typeof value === 'string') return value;
  if (typeof value === 'function') return value.name || String(value);
  return JSON.stringify(value) ?? String(value);
}
