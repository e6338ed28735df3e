// Dates as people write them, read as days since 1970. A time without a zone is UTC, so a file means the same
// everywhere.
import { secondsOnClock } from './numbers.js';

/** A cell's value under each order of day and month. It is `NaN` if the cell is not valid under that order. */
interface DateReading {
  readonly dayFirst: number;
  readonly monthFirst: number;
}

export const MS_PER_DAY = 86_400_000;
const SHORTEST_DATE = 6;
const LONGEST_DATE = 90;
const SHORTEST_MONTH = 28;
/** Years of two digits are read as in POSIX: 69 is 1969, and 68 is 2068. */
export const DEFAULT_FIRST_YEAR = 1969;
/** From this year on, POSIX's reading is no likelier than the one a hundred years before. */
export const FIRST_AMBIGUOUS_YEAR = 2040;
const MONTH_LANGUAGES = ['nl', 'pt', 'it', 'es', 'fr', 'de', 'en-GB', 'en-US'];

const ISO_DAY = /^(\d{4})-(\d\d)-(\d\d)$/;
const COMPACT_DAY = /^((?:19|20)\d\d)(\d\d)(\d\d)$/;
const TIME =
  /(?:t|(?<=\d{4}):|,? (?:at )?)(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?(?:([ap])\.?m\.?)? ?(?:z|utc|gmt)? ?(?:([-+])(\d\d?):?(\d\d)?(?: utc| \(.+\))?)?$/;
const WEEKDAY = /^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? /;
const YEAR_FIRST = /^(\d{4})(?:([-/.]) ?(\d\d?)\2 ?(\d\d?)\.?|[-/](\d\d)|[年년] ?(\d\d?)[月월] ?(\d\d?)[日일])$/;
const MONTH_THEN_YEAR = /^(\d\d)[-/]((?:19|20)\d\d)$/;
/** C's `ctime` puts the time before the year, as in `Jan 31 10:00:00 2024`. */
const TIME_BEFORE_YEAR = /^(\p{L}{3}) +(\d\d?) (\d\d:.+) (\d{4})$/u;
const ISO_WITHOUT_MARKS = /^(\d{4})(\d\d)(\d\d)t(\d\d)(\d\d)(\d\d)/;
const YEAR_LAST = /^(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)$/;
const DAY_THEN_NAME = /^(?:(\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?(?:of |de )?)?(\p{L}{3,})\.?,?[-/ ]?(?:de )?(\d{4}|\d\d)$/u;
const NAME_THEN_DAY = /^(\p{L}{3,})\.?[-/ ](\d\d?)(?:st|nd|rd|th)?(?:, ?|[-/ ])(\d{4}|\d\d)$/u;
const YEAR_THEN_NAME = /^(\d{4})[-/ ](\p{L}{3,})[-/ ](\d\d?)$/u;

let monthNumbers: Map<string, number> | undefined;

function monthNamed(name: string): number {
  monthNumbers ??= new Map(
    MONTH_LANGUAGES.flatMap((language) =>
      (['long', 'short'] as const).flatMap((month) => {
        const { format } = new Intl.DateTimeFormat(language, { month, timeZone: 'UTC' });
        const nameOf = (index: number) => format(Date.UTC(2000, index)).toLowerCase().replace('.', '');
        return Array.from({ length: 12 }, (_, index) => [nameOf(index), index + 1] as const);
      }),
    ),
  );
  return monthNumbers.get(name) ?? Number.NaN;
}

function daysOf(firstYear: number, yearText: string, month: number, day: number): number {
  const written = Number(yearText);
  const year = yearText.length > 2 ? written : written + 100 * Math.ceil((firstYear - written) / 100);
  const time = Date.UTC(year, month - 1, day);
  const isInMonth = day >= 1 && (day <= SHORTEST_MONTH || time < Date.UTC(year, month));
  // Date.UTC would take the year 0050 for 1950.
  return year >= 100 && month >= 1 && month <= 12 && isInMonth ? time / MS_PER_DAY : Number.NaN;
}

/** Reads the forms in which day and month cannot be mistaken for each other. */
function unambiguousDays(text: string, firstYear: number): number {
  let match = YEAR_FIRST.exec(text);
  if (match)
    return daysOf(firstYear, match[1]!, Number(match[3] ?? match[5] ?? match[6]), Number(match[4] ?? match[7] ?? 1));
  match = MONTH_THEN_YEAR.exec(text);
  if (match) return daysOf(firstYear, match[2]!, Number(match[1]), 1);
  match = NAME_THEN_DAY.exec(text);
  if (match) return daysOf(firstYear, match[3]!, monthNamed(match[1]!), Number(match[2]));
  match = DAY_THEN_NAME.exec(text);
  // "Jan 24" may be a day or a year.
  if (match && (match[1] || match[3]!.length === 4))
    return daysOf(firstYear, match[3]!, monthNamed(match[2]!), Number(match[1] ?? 1));
  match = YEAR_THEN_NAME.exec(text);
  return match ? daysOf(firstYear, match[1]!, monthNamed(match[2]!), Number(match[3])) : Number.NaN;
}

function fractionOfDay(time: RegExpExecArray): number {
  const [, hour = '', minute = '', second, half, sign, zoneHour = '0', zoneMinute = '0'] = time;
  if (Number(hour) > 24 || Number(minute) > 59) return Number.NaN;
  const zoneMinutes = (sign === '-' ? -1 : 1) * (Number(zoneHour) * 60 + Number(zoneMinute));
  return (secondsOnClock(hour, minute, second, half) - zoneMinutes * 60) / 86_400;
}

const unambiguous = (days: number): DateReading | undefined =>
  Number.isNaN(days) ? undefined : { dayFirst: days, monthFirst: days };

/** A two-digit year is read as one of the hundred years that start at `firstYear`. */
export function readDate(cell: string, firstYear: number = DEFAULT_FIRST_YEAR): DateReading | undefined {
  // A fast path for by far the most common form.
  const iso = ISO_DAY.exec(cell) ?? COMPACT_DAY.exec(cell);
  if (iso) return unambiguous(daysOf(firstYear, iso[1]!, Number(iso[2]), Number(iso[3])));
  if (cell.length < SHORTEST_DATE || cell.length > LONGEST_DATE || !/\d\d|[０-９]/.test(cell)) return undefined;
  const whole = cell
    .normalize('NFKC')
    .toLowerCase()
    .replace(WEEKDAY, '')
    .replace(TIME_BEFORE_YEAR, '$1 $2 $4 $3')
    .replace(ISO_WITHOUT_MARKS, '$1-$2-$3t$4:$5:$6');
  const time = whole.includes(':') && TIME.exec(whole);
  const text = time ? whole.slice(0, time.index) : whole;
  const fraction = time ? fractionOfDay(time) : 0;

  const yearLast = YEAR_LAST.exec(text);
  if (!yearLast) return unambiguous(unambiguousDays(text, firstYear) + fraction);
  const [, first, separator, second, year = ''] = yearLast;
  // 1.2.10 is a version.
  if (separator === '.' && year.length === 2 && text.length < 8) return undefined;
  const dayFirst = daysOf(firstYear, year, Number(second), Number(first)) + fraction;
  const monthFirst = daysOf(firstYear, year, Number(first), Number(second)) + fraction;
  return Number.isNaN(dayFirst) && Number.isNaN(monthFirst) ? undefined : { dayFirst, monthFirst };
}

/** True for a date such as `20240131`, which is a number too. */
export const isCompactDate = (cell: string): boolean => COMPACT_DAY.test(cell) && readDate(cell) !== undefined;

const FIRST_AMBIGUOUS_DAY = Date.UTC(FIRST_AMBIGUOUS_YEAR, 0) / MS_PER_DAY;

/**
 * Whether a date that was read with the default first year has a year of two digits that could be in either century.
 */
export function isCenturyAmbiguous(cell: string, { dayFirst, monthFirst }: DateReading): boolean {
  if (!(dayFirst >= FIRST_AMBIGUOUS_DAY || monthFirst >= FIRST_AMBIGUOUS_DAY)) return false;
  const earlier = readDate(cell, FIRST_AMBIGUOUS_YEAR - 100)!;
  return earlier.dayFirst < dayFirst || earlier.monthFirst < monthFirst;
}
