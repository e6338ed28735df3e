// Dates as people write them, read as days since 1970. A time without a zone is UTC, so a file means the same everywhere.

/** `NaN` stands for a reading that the cell rules out. */
export interface DateReading {
  readonly dayFirst: number;
  readonly monthFirst: number;
}

const MS_PER_DAY = 86_400_000;
const LONGEST_DATE = 60;
/** As in POSIX: 69 is 1969, and 68 is 2068. */
const CENTURY_PIVOT = 69;
const MONTH_LANGUAGES = ['nl', 'pt', 'it', 'es', 'fr', 'de', 'en-GB', 'en-US'];

const TIME =
  /(?:t|,? (?:at )?)(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?(?:([ap])\.?m\.?)? ?(?:z|utc|gmt)? ?(?:([-+])(\d\d):?(\d\d)?)?$/;
const WEEKDAY = /^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? /;
const YEAR_FIRST = /^(\d{4})(?:([-/.]) ?(\d\d?)\2 ?(\d\d?)\.?|[-/](\d\d)|[年년] ?(\d\d?)[月월] ?(\d\d?)[日일])$/;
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

function daysOf(yearText: string, month: number, day: number): number {
  const written = Number(yearText);
  const year = yearText.length > 2 ? written : written + (written < CENTURY_PIVOT ? 2000 : 1900);
  const date = new Date(Date.UTC(year, month - 1, day));
  const exists = date.getUTCFullYear() === year && date.getUTCMonth() === month - 1 && date.getUTCDate() === day;
  return exists ? date.getTime() / MS_PER_DAY : Number.NaN;
}

/** The forms in which day and month cannot be mistaken for each other. */
function plainDays(text: string): number {
  let match = YEAR_FIRST.exec(text);
  if (match) return daysOf(match[1]!, Number(match[3] ?? match[5] ?? match[6]), Number(match[4] ?? match[7] ?? 1));
  match = NAME_THEN_DAY.exec(text);
  if (match) return daysOf(match[3]!, monthNamed(match[1]!), Number(match[2]));
  match = DAY_THEN_NAME.exec(text);
  // "Jan 24" may be a day or a year.
  if (match && (match[1] || match[3]!.length === 4))
    return daysOf(match[3]!, monthNamed(match[2]!), Number(match[1] ?? 1));
  match = YEAR_THEN_NAME.exec(text);
  return match ? daysOf(match[1]!, monthNamed(match[2]!), Number(match[3])) : Number.NaN;
}

function fractionOfDay([
  ,
  hour,
  minute,
  second = '0',
  half,
  sign,
  zoneHour = '0',
  zoneMinute = '0',
]: RegExpExecArray): number {
  const hours = half ? (Number(hour) % 12) + (half === 'p' ? 12 : 0) : Number(hour);
  if (Number(hour) > 24 || Number(minute) > 59) return Number.NaN;
  const zoneMinutes = (sign === '-' ? -1 : 1) * (Number(zoneHour) * 60 + Number(zoneMinute));
  return ((hours * 60 + Number(minute) - zoneMinutes) * 60 + Number(second.replace(',', '.'))) / 86_400;
}

export function readDate(cell: string): DateReading | undefined {
  if (cell.length < 6 || cell.length > LONGEST_DATE || !/\d\d|[０-９]/.test(cell)) return undefined;
  const whole = cell.normalize('NFKC').toLowerCase().replace(WEEKDAY, '');
  const time = TIME.exec(whole);
  const text = time ? whole.slice(0, time.index) : whole;
  const fraction = time ? fractionOfDay(time) : 0;

  const [match, first, separator, second, year = ''] = YEAR_LAST.exec(text) ?? [];
  // 1.2.10 is a version.
  if (separator === '.' && year.length === 2 && text.length < 8) return undefined;
  const dayFirst = fraction + (match ? daysOf(year, Number(second), Number(first)) : plainDays(text));
  const monthFirst = match ? fraction + daysOf(year, Number(first), Number(second)) : dayFirst;
  return Number.isNaN(dayFirst) && Number.isNaN(monthFirst) ? undefined : { dayFirst, monthFirst };
}
