// Validates an options object when it is passed in, so that a mistake fails at once with the option's name.
import { InvalidArgumentError } from './errors.js';
import { describeValue, didYouMean, listNames } from './wording.js';

/** What one option may be. `expected` completes the sentence "it must be ...". */
export interface Rule {
  readonly expected: string;
  readonly required?: boolean;
  accepts(value: unknown): boolean;
}

/** A rule for every key of `Options`, so that a new option does not compile until it has one. */
export type Rules<Options> = { readonly [Key in keyof Options]-?: Rule };

export const rule = (expected: string, accepts: Rule['accepts']): Rule => ({ expected, accepts });

const numberRule = (expected: string, accepts: (value: number) => boolean): Rule =>
  rule(expected, (value) => typeof value === 'number' && accepts(value));

const isObject = (value: unknown): value is object =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** The rules that most options need. */
export const is = {
  anything: rule('anything', () => true),
  boolean: rule('true or false', (value) => typeof value === 'boolean'),
  string: rule('a string', (value) => typeof value === 'string'),
  nonEmptyString: rule('a string that is not empty', (value) => typeof value === 'string' && value !== ''),
  function: rule('a function', (value) => typeof value === 'function'),
  object: rule('an object', isObject),
  number: numberRule('a number', (value) => !Number.isNaN(value)),
  /** NaN too, as a loss may be. */
  anyNumber: numberRule('a number', () => true),
  infinity: numberRule('Infinity', (value) => value === Number.POSITIVE_INFINITY),
  positive: numberRule('a number above 0', (value) => value > 0),
  nonNegative: numberRule('a number, 0 or more', (value) => value >= 0),
  fraction: numberRule('a number from 0 to 1', (value) => value >= 0 && value <= 1),
  fractionBelowOne: numberRule('a number from 0 up to, but not, 1', (value) => value >= 0 && value < 1),
  integer: numberRule('a whole number', Number.isSafeInteger),
  positiveInteger: numberRule('a whole number, 1 or more', (value) => Number.isSafeInteger(value) && value > 0),
  nonNegativeInteger: numberRule('a whole number, 0 or more', (value) => Number.isSafeInteger(value) && value >= 0),
  oneOf: (...choices: readonly unknown[]): Rule =>
    rule(`one of ${choices.map((choice) => JSON.stringify(choice)).join(', ')}`, (value) => choices.includes(value)),
  either: (...rules: readonly Rule[]): Rule =>
    rule(rules.map(({ expected }) => expected).join(', or '), (value) => rules.some((each) => each.accepts(value))),
  listOf: (item: Rule): Rule =>
    rule(`a list in which each item is ${item.expected}`, (value) => Array.isArray(value) && value.every(item.accepts)),
  nonEmptyListOf: (item: Rule): Rule =>
    rule(
      `a list of one or more items, each ${item.expected}`,
      (value) => Array.isArray(value) && value.length > 0 && value.every(item.accepts),
    ),
  recordOf: (item: Rule): Rule =>
    rule(
      `an object in which each value is ${item.expected}`,
      (value) => isObject(value) && Object.values(value).every(item.accepts),
    ),
  orNull: ({ expected, accepts }: Rule): Rule =>
    rule(`${expected}, or null`, (value) => value === null || accepts(value)),
  required: (inner: Rule): Rule => ({ ...inner, required: true }),
} as const;

/** Checks one positional argument. `label` is how the message refers to it: `Dataset.batch: the size`. */
export function checkArgument(label: string, value: unknown, { expected, accepts }: Rule): void {
  if (!accepts(value)) throw new InvalidArgumentError(`${label} must be ${expected}, but got ${describeValue(value)}.`);
}

/** Refuses unknown, missing and ill-typed options. An option that is `undefined` counts as absent. */
export function checkOptions<Options extends object>(owner: string, options: Options, rules: Rules<Options>): void {
  checkArgument(`${owner}: the options`, options, is.object);
  const known = Object.keys(rules);
  for (const key of Object.keys(options)) {
    if (known.includes(key)) continue;
    throw new InvalidArgumentError(
      `${owner} has no option "${key}".${didYouMean(key, known)} Its options are ${listNames(known)}.`,
    );
  }
  for (const [key, optionRule] of Object.entries<Rule>(rules)) {
    const value = options[key as keyof Options];
    if (value !== undefined) checkArgument(`${owner}: "${key}"`, value, optionRule);
    else if (optionRule.required) throw new InvalidArgumentError(`${owner} needs "${key}": ${optionRule.expected}.`);
  }
}

/** Refuses options that exclude each other, such as a period in steps and one in seconds. */
export function checkAtMostOne<Options extends object>(
  owner: string,
  options: Options,
  keys: readonly (keyof Options & string)[],
): void {
  const given = keys.filter((key) => options[key] !== undefined);
  if (given.length > 1) throw new InvalidArgumentError(`${owner} takes only one of ${listNames(given)}.`);
}

/** Like {@link checkAtMostOne}, where one of them must be given. */
export function checkExactlyOne<Options extends object>(
  owner: string,
  options: Options,
  keys: readonly (keyof Options & string)[],
): void {
  checkAtMostOne(owner, options, keys);
  if (keys.every((key) => options[key] === undefined)) {
    throw new InvalidArgumentError(`${owner} needs one of ${listNames(keys)}.`);
  }
}
