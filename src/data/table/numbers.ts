// Numbers as spreadsheets write them. A cell is read under both decimal marks, and its column chooses between them.
import { roundToDigits } from '../../runtime/numbers.js';

/** `NaN` stands for a reading that the cell rules out. */
export interface NumberReading {
  readonly withPoint: number;
  readonly withComma: number;
  /** A currency sign or `%`, or `''`. */
  readonly symbol: string;
  /** A word after the number, such as `mm`, one of the {@link CLOCK_UNITS}, or `''`. */
  readonly unit: string;
}

/** Rules out most words and dates at a glance. */
const NO_NUMBER = /^(?:\p{L}|\d+[-/])/u;
/** A sign on either side of a currency, the digits with their marks, and then a currency, `%` or a unit. */
const DECORATED =
  /^([-+]?)(\p{Sc}?) ?([-+]?)([.,]?\d(?:[\d.,' ]*[\d.,])?(?:e[-+]?\d+)?) ?(?:([%\p{Sc}])|([\p{L}°][\p{L}/]{0,7}[23]?))?$/iu;
const LONGEST_NUMBER = 400;
const LONGEST_PLAIN_NUMBER = 30;
const CODE_OF_ZERO = 48;
const EXACT_POWERS_OF_TEN = Array.from({ length: 23 }, (_, power) => Number(`1e${power}`));

/** Thousands come in threes, or in twos and a last three as in India. */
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
  return readPlain(cell) ?? readClock(cell) ?? readDecorated(cell);
}

/** True for a number without a unit. */
export const isPlainNumber = (cell: string): boolean => readNumber(cell)?.unit === '';

/** Amounts of time and times of day are read as seconds. The forms are two units, as `12:30` may also be minutes. */
export const CLOCK_UNITS = ['h:mm', 'h:mm:ss'] as const;
/** With the days that Python and pandas write in front, or with AM or PM behind. */
const CLOCK = /^(-?)(?:(\d{1,6}) days?,? )?(\d{1,6}):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?(?:\s?([ap])\.?m\.?)?$/i;

function readClock(cell: string): NumberReading | undefined {
  const match = cell.includes(':') && CLOCK.exec(cell);
  if (!match) return undefined;
  const [, minus, days, hour = '', minute, second, half] = match;
  // Python writes minus an hour as "-1 day, 23:00:00", with the sign on the days alone.
  const [daysSign, clockSign] = minus ? (days ? [-1, 1] : [1, -1]) : [1, 1];
  const clock = secondsOnClock(hour, minute!, second, half);
  const seconds = daysSign * Number(days ?? 0) * 86_400 + clockSign * clock;
  return { withPoint: seconds, withComma: seconds, symbol: '', unit: CLOCK_UNITS[second ? 1 : 0] };
}

/** `half` is the `a` or `p` of a clock of twelve hours. */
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
  // One division of two exact numbers rounds as reading the text does.
  const isExact = Number.isSafeInteger(digits) && fractionLength < EXACT_POWERS_OF_TEN.length;
  const value = isExact ? digits / EXACT_POWERS_OF_TEN[fractionLength]! : Number(cell.replace(',', '.'));
  if (markAt === undefined) return bare(value, value);
  const mayMarkThousands = fractionLength === 3 && markAt - start <= 3 && cell[start] !== '0';
  const inThousands = mayMarkThousands ? digits : Number.NaN;
  return cell[markAt] === '.' ? bare(value, inThousands) : bare(inThousands, value);
}

const bare = (withPoint: number, withComma: number): NumberReading => ({ withPoint, withComma, symbol: '', unit: '' });

function readDecorated(cell: string): NumberReading | undefined {
  if (cell.length > LONGEST_NUMBER || NO_NUMBER.test(cell)) return undefined;
  // Full-width digits, no-break spaces, true minus signs, Swiss apostrophes, and the brackets of accountants.
  const text = cell
    .normalize('NFKC')
    .replace(/[−–]/, '-')
    .replaceAll('’', "'")
    .replace(/^\((.+)\)$/, '-$1');
  const [, outerSign, prefix = '', innerSign, digits, suffix = '', unit = ''] = DECORATED.exec(text) ?? [];
  if (digits === undefined || (outerSign && innerSign)) return undefined;
  const sign = outerSign === '-' || innerSign === '-' ? -1 : 1;
  const withPoint = sign * valueUnder(digits, WITH_POINT, suffix === '%');
  const withComma = sign * valueUnder(digits, WITH_COMMA, suffix === '%');
  if (Number.isNaN(withPoint) && Number.isNaN(withComma)) return undefined;
  return { withPoint, withComma, symbol: prefix + suffix, unit };
}

/** Whether numbers that carry the unit, currency sign or `%` that is `found` can stand among those that carry `usual`. */
export function unitsAgree(usual: string, found: string): boolean {
  // A bare number may stand among amounts of money or of grams, but among percentages 5 could be either 5% or 500%.
  if (found === '') return usual !== '%' && !CLOCK_UNITS.some((unit) => unit === usual);
  return found === usual || (usual === '' && /\p{Sc}/u.test(found));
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

const GAP = /^(?:n\.?\/?a\.?|#n\/?a|<na>|[-+]?nan|nat|\(?null\)?|none|nil|missing|undefined|\\n|[?.]|[-–—]+)$/i;

/** The usual markers of a missing number or date. In a text column, they are ordinary text. */
export const spellsGap = (cell: string): boolean => GAP.test(cell);

/** What a formula leaves when it fails. */
export const isFailure = (cell: string): boolean =>
  /^(?:#[\p{L}/0]+[!?]|#{3,}|Err:\d+|[-+]?(?:inf|infinity|∞))$/iu.test(cell);
