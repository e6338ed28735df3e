// How logging hooks print values. Numbers come out as Python prints them, so lines match deepr's to the digit.
import { type Shape, sizeOf, type Value } from '../../runtime/value.js';

const DIGITS = 7;

// NumPy's limits: a larger tensor shows only the ends of each axis.
const MOST_ELEMENTS_SHOWN = 1000;
const ELEMENTS_AT_EACH_END = 3;

/** What a logging hook may be asked to print. */
export type LoggedValue = number | boolean | string | Value;

/** `toFixed`, except that an exact tie goes to the even digit: 0.125 is `0.12`. */
export function formatFixed(value: number, digits: number): string {
  if (Number.isNaN(value)) return 'nan';
  if (!Number.isFinite(value)) return value > 0 ? 'inf' : '-inf';
  // Only an odd multiple of 2^-(digits + 1) lies exactly halfway.
  const isTie = Math.abs((value * 2 ** (digits + 1)) % 2) === 1;
  const scale = 10 ** digits;
  return (isTie ? (2 * Math.round((value * scale) / 2)) / scale : value).toFixed(digits);
}

function formatNumber(value: number): string {
  return Number.isInteger(value) ? BigInt(value).toString() : formatFixed(value, DIGITS);
}

function formatTensor({ shape, data }: Value): string {
  const isAbridged = data.length > MOST_ELEMENTS_SHOWN;
  const formatAxes = ([length, ...inner]: Shape, offset: number): string => {
    if (length === undefined) return formatNumber(data[offset]!);
    const formatRows = (first: number, count: number): string[] =>
      Array.from({ length: count }, (_, index) => formatAxes(inner, offset + (first + index) * sizeOf(inner)));
    const end = ELEMENTS_AT_EACH_END;
    const rows =
      isAbridged && length > 2 * end
        ? [...formatRows(0, end), '...', ...formatRows(length - end, end)]
        : formatRows(0, length);
    return `[${rows.join(', ')}]`;
  };
  return formatAxes(shape, 0);
}

/** The value as a number, if it is one, holds one element, or is text that spells one. */
function asNumber(value: LoggedValue): number | undefined {
  if (typeof value === 'object') return value.data.length === 1 ? value.data[0] : undefined;
  if (typeof value !== 'string') return Number(value);
  return value.trim() === '' || Number.isNaN(Number(value)) ? undefined : Number(value);
}

/** The entries that can be a point on a curve. */
export function numbersAmong(entries: readonly (readonly [tag: string, value: LoggedValue])[]): Record<string, number> {
  const numbers = entries.map(([tag, value]) => [tag, asNumber(value)]);
  return Object.fromEntries(numbers.filter(([, number]) => number !== undefined));
}

/** `loss = 0.1000000`: whole numbers as they are, others with seven decimals, and tensors as nested lists. */
export function defaultFormatter(tag: string, value: LoggedValue): string {
  const number = asNumber(value);
  if (number !== undefined) return `${tag} = ${formatNumber(number)}`;
  return `${tag} = ${typeof value === 'object' ? formatTensor(value) : value}`;
}
