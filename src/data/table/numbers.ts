// Numbers as spreadsheets write them. A cell is read under both decimal marks, and its column chooses between them.
import { roundToDigits } from '../../runtime/numbers.js';

/** A cell's value under each decimal mark. It is `NaN` if the cell is not valid under that mark. */
export interface NumberReading {
  readonly withPoint: number;
  readonly withComma: number;
  /** A currency sign or `%`, or `''`. */
  readonly symbol: string;
  /** A word after the number, such as `mm`, one of the {@link CLOCK_UNITS}, or `''`. */
  readonly unit: string;
}

/** A quick test that rejects most words and dates. */
const NO_NUMBER = /^(?:\p{L}(?!\p{L}?\p{Sc})|\d+[-/](?!\p{L}))/u;
/** A sign on either side of a currency, the digits with their marks, and then a currency, `%` or a unit. */
const DECORATED =
  /^([-+]?)((?:[a-z]{0,2}\p{Sc})?) ?([-+]?)([.,]?\d(?:[\d.,' ]*[\d.,])?(?:e[-+]?\d+)?) ?(?:([%\p{Sc}])|((?:(?:sq|cu|fl)\.? )?[\p{L}°/][\p{L}/]{0,11}[23]?)\.?)?$/iu;
/** A currency's code or abbreviation before an amount, as in `CHF 12.50`. */
const CURRENCY_FIRST = /^([A-Z]{3}|Rs|Rp|kr)\.?\s(-?\d[\d.,'’\s]*)$/;
const LONGEST_NUMBER = 400;
const LONGEST_PLAIN_NUMBER = 30;
const CODE_OF_ZERO = 48;
const EXACT_POWERS_OF_TEN = Array.from({ length: 23 }, (_, power) => Number(`1e${power}`));

/** Digits are grouped in threes, or as in India in twos with a final three. */
const withMarks = (decimal: string, group: string): RegExp =>
  new RegExp(
    `^(\\d*|[1-9]\\d{0,2}(?:[${group}' ]\\d{3})+|[1-9]\\d?(?:,\\d\\d)+,\\d{3})(?:[${decimal}](\\d*))?(e.+)?$`,
    'i',
  );
const WITH_POINT = withMarks('.', ',');
const WITH_COMMA = withMarks(',', '.');

function valueUnder(digits: string, pattern: RegExp, isPercentage: boolean): number {
  const [match, whole = '', fraction = '', exponent = 'e0'] = pattern.exec(digits) ?? [];
  if (match === undefined) return Number.NaN;
  // Moving the exponent rounds once, so 7.3% is exactly what 0.073 is.
  const power = Number(exponent.slice(1)) - (isPercentage ? 2 : 0);
  const value = Number(`${whole.replace(/\D/g, '')}.${fraction}e${power}`);
  return Number.isFinite(value) ? value : Number.NaN;
}

export function readNumber(cell: string): NumberReading | undefined {
  return readPlain(cell) ?? readClock(cell) ?? readDuration(cell) ?? readDecorated(withCurrencyLast(cell));
}

/** Reads a cell of a column whose unit is known. Among durations such as `2h 50m`, a lone `45m` is one too. */
export function readNumberIn(columnUnit: string | undefined, cell: string): NumberReading | undefined {
  const number = readNumber(cell);
  const seconds = columnUnit === DURATION && number && secondsIn(number.unit);
  if (!seconds) return number;
  return { withPoint: seconds * number.withPoint, withComma: seconds * number.withComma, symbol: '', unit: DURATION };
}

/** True for a number without a unit. */
export const isPlainNumber = (cell: string): boolean => readNumber(cell)?.unit === '';

/** The unit of durations and times of day that can be read in only one way. Their values are seconds. */
export const DURATION = 'h:mm:ss';
/** `12:30` is read as seconds too, but has a unit of its own, because it may also mean minutes and seconds. */
export const CLOCK_UNITS: readonly string[] = ['h:mm', DURATION];
/** A stopwatch's minutes and seconds, as in `1:26.5`. */
const LAP_TIME = /^[0-5]?\d:[0-5]\d\.\d+$/;
/** A clock time, which may have days before it, as Python and pandas write them, or AM or PM after it. */
const CLOCK = /^(-?)(?:(\d{1,6}) days?,? )?(\d{1,6}):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?(?:\s?([ap])\.?m\.?)?$/i;

function readClock(cell: string): NumberReading | undefined {
  const match = cell.includes(':') && CLOCK.exec(LAP_TIME.test(cell) ? `0:${cell.replace(/^\d:/, '0$&')}` : cell);
  if (!match) return undefined;
  const [, minus, days, hour = '', minute, second, half] = match;
  // Python writes minus an hour as "-1 day, 23:00:00", with the sign on the days alone.
  const [daysSign, clockSign] = minus ? (days ? [-1, 1] : [1, -1]) : [1, 1];
  const clock = secondsOnClock(hour, minute!, second, half);
  const seconds = daysSign * Number(days ?? 0) * 86_400 + clockSign * clock;
  return { withPoint: seconds, withComma: seconds, symbol: '', unit: CLOCK_UNITS[second ? 1 : 0]! };
}

const TIME_UNITS: readonly (readonly [spelling: RegExp, seconds: number])[] = [
  [/^d(?:ays?)?$/i, 86_400],
  [/^h(?:(?:ou)?rs?)?$/i, 3600],
  [/^m(?:in(?:ute)?s?)?$/i, 60],
  [/^s(?:ec(?:ond)?s?)?$/i, 1],
];

/** The length of a unit of time, such as `min`, or `undefined` for any other unit. */
export const secondsIn = (unit: string): number | undefined => TIME_UNITS.find(([name]) => name.test(unit))?.[1];

/** Two to four amounts with their units, as in `1h 26m`. */
const SPELLED_DURATION = /^(?:\d{1,6}(?:\.\d+)? ?[a-z]{1,7},? ?){2,4}$/i;
/** ISO 8601, as in `PT1H26M`. The `T` is required, because an `M` before it would be months. */
const ISO_DURATION = /^P(?:\d+D)?T(?:\d+(?:\.\d+)?[HMS]){1,3}$/;

function readDuration(cell: string): NumberReading | undefined {
  if (!SPELLED_DURATION.test(cell) && !ISO_DURATION.test(cell)) return undefined;
  let seconds = 0;
  for (const [, amount, unit = ''] of cell.replace('DT', 'D').matchAll(/([\d.]+) ?([a-z]+)/gi)) {
    seconds += Number(amount) * (secondsIn(unit) ?? Number.NaN);
  }
  return Number.isFinite(seconds) ? { withPoint: seconds, withComma: seconds, symbol: '', unit: DURATION } : undefined;
}

/** `half` is the `a` or `p` of AM and PM. */
export function secondsOnClock(hour: string, minute: string, second = '0', half?: string): number {
  const hours = half ? (Number(hour) % 12) + (half.toLowerCase() === 'p' ? 12 : 0) : Number(hour);
  return (hours * 60 + Number(minute)) * 60 + Number(second.replace(',', '.'));
}

/** Nearly every number is digits with one mark at most, as in `-12.5`. A loop reads it several times as fast. */
function readPlain(cell: string): NumberReading | undefined {
  if (cell.length > LONGEST_PLAIN_NUMBER) return undefined;
  const start = cell[0] === '-' ? 1 : 0;
  let digits = 0;
  let markAt: number | undefined;
  for (let at = start; at < cell.length; at++) {
    const digit = cell.charCodeAt(at) - CODE_OF_ZERO;
    if (digit >= 0 && digit <= 9) digits = 10 * digits + digit;
    else if (markAt === undefined && (cell[at] === '.' || cell[at] === ',')) markAt = at;
    else return undefined;
  }
  if (cell.length === start || markAt === start || markAt === cell.length - 1) return undefined;
  if (start > 0) digits = -digits;

  const fractionLength = markAt === undefined ? 0 : cell.length - markAt - 1;
  // Dividing two exact numbers rounds once, so the result is the same as from parsing the text.
  const isExact = Number.isSafeInteger(digits) && fractionLength < EXACT_POWERS_OF_TEN.length;
  const value = isExact ? digits / EXACT_POWERS_OF_TEN[fractionLength]! : Number(cell.replace(',', '.'));
  if (markAt === undefined) return bare(value, value);
  const mayMarkThousands = fractionLength === 3 && markAt - start <= 3 && cell[start] !== '0';
  const inThousands = mayMarkThousands ? digits : Number.NaN;
  return cell[markAt] === '.' ? bare(value, inThousands) : bare(inThousands, value);
}

const bare = (withPoint: number, withComma: number): NumberReading => ({ withPoint, withComma, symbol: '', unit: '' });

let currencies: ReadonlySet<string> | undefined;

/** Turns `CHF 12.50` into `12.50 CHF`, so that the currency is read as a unit. */
function withCurrencyLast(cell: string): string {
  const [, currency, amount] = CURRENCY_FIRST.exec(cell) ?? [];
  if (!currency) return cell;
  currencies ??= new Set([...Intl.supportedValuesOf('currency'), 'Rs', 'Rp', 'kr']);
  return currencies.has(currency) ? `${amount} ${currency}` : cell;
}

function readDecorated(cell: string): NumberReading | undefined {
  if (cell.length > LONGEST_NUMBER || NO_NUMBER.test(cell)) return undefined;
  // Normalize full-width digits, no-break spaces, minus signs and Swiss apostrophes. In a spreadsheet's accounting
  // format, brackets mark a negative amount, and `$ -` is zero.
  const text = cell
    .normalize('NFKC')
    .replace(/[−–]/, '-')
    .replaceAll('’', "'")
    .replace(/^(\p{Sc}?) *\((.+)\)$/u, '-$1$2')
    .replace(/^(\p{Sc}) *-$|^- +(\p{Sc})$/u, '$1$2 0')
    .replace(/(?<=\p{Sc}) +/u, ' ');
  const [, outerSign, prefix = '', innerSign, digits, suffix = '', unit = ''] = DECORATED.exec(text) ?? [];
  if (digits === undefined || (outerSign && innerSign)) return undefined;
  const sign = outerSign === '-' || innerSign === '-' ? -1 : 1;
  const withPoint = sign * valueUnder(digits, WITH_POINT, suffix === '%');
  const withComma = sign * valueUnder(digits, WITH_COMMA, suffix === '%');
  if (Number.isNaN(withPoint) && Number.isNaN(withComma)) return undefined;
  return { withPoint, withComma, symbol: prefix + suffix, unit };
}

const singular = (unit: string): string => unit.replace(/(?<=\p{L}{2})s$/u, '');

/** `1 year` and `2 years` have the same unit. */
export const isSameUnit = (a: string, b: string): boolean => a === b || singular(a) === singular(b);

/** Whether numbers with the unit `found` are comparable with those in `usual`. A currency sign or `%` is a unit too. */
export function unitsAgree(usual: string, found: string): boolean {
  // A bare number is accepted among amounts of money or of grams. Among percentages, 5 could be either 5% or 500%.
  if (found === '') return usual !== '%' && !CLOCK_UNITS.includes(usual);
  return isSameUnit(found, usual) || (usual === '' && /\p{Sc}/u.test(found));
}

/** The shortest decimal that rounds to this float32. Nine digits always do. */
export function shortestFloat32(value: number): number {
  for (let digits = 6; digits < 9; digits++) {
    const candidate = roundToDigits(value, digits);
    if (Math.fround(candidate) === value) return candidate;
  }
  return roundToDigits(value, 9);
}

/** True for digits that a number would not be written with, or that a double cannot tell from their neighbours. */
export function isCode(cell: string): boolean {
  return (
    /^(?:0\d+|\d+E\d+|0\d*e\d+)$/.test(cell) ||
    (cell.length > 15 && /^\d+$/.test(cell) && !Number.isSafeInteger(Number(cell)))
  );
}

const GAP =
  /^(?:n\.?\/?a\.?|#n\/?a|<na>|[-+]?nan|nat|\(?null\)?|none|nil|missing|undefined|\\n|[?.]|[-–—]+|0000-00-00[ 0:]*)$/i;

/** The usual markers of a missing number or date. In a text column, they are ordinary text. */
export const spellsGap = (cell: string): boolean => GAP.test(cell);

/** True for the error value of a formula, such as `#DIV/0!`, and for infinity. */
export const isFailure = (cell: string): boolean =>
  /^(?:#[\p{L}/0]+[!?]|#{3,}|Err:\d+|[-+]?(?:inf|infinity|∞))$/iu.test(cell);
