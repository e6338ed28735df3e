// Determines the decimal mark, date order and unit of each column, and throws if a table is ambiguous.
import { describeValue } from '../../runtime/wording.js';
import {
  ambiguityError,
  centuryError,
  mixedNotationError,
  mixedUnitsError,
  type NamedColumn,
  strayError,
} from './cell-errors.js';
import { CLOCK_UNITS, DURATION } from './numbers.js';
import type { TableFile } from './problems.js';
import type { ColumnProfile, LocatedCell, TwoReadings } from './profile.js';
import type { DateOrder, DecimalMark } from './types.js';

interface ProfiledColumn extends NamedColumn {
  /** The column's index in a row. */
  readonly index: number;
  readonly profile: ColumnProfile;
}

/** A field is `undefined` if no cell or option determines it. */
interface Notation {
  readonly decimal?: DecimalMark | undefined;
  readonly dateOrder?: DateOrder | undefined;
}

/** What a column's own cells show about its notation. */
interface Evidence {
  readonly shown: Notation;
  /** The unit, currency sign or `%` that the numbers carry, or `''`. */
  readonly unit: string;
  /** The first cell whose value depends on the notation. */
  readonly ambiguous?: LocatedCell | undefined;
}

/** A column with everything that is needed to read its cells. */
export interface TypedColumn extends ProfiledColumn, Evidence, Notation {}

export function settleNotation(
  file: TableFile,
  columns: readonly ProfiledColumn[],
  delimiter: string | undefined,
): TypedColumn[] {
  const examined = columns.map((column) => ({ ...column, ...evidenceOf(file, column) }));
  // A file is written by one program, so one column's notation also applies to the ambiguous columns.
  const usualDecimal = file.options.decimal ?? theOnly(examined.map(({ shown }) => shown.decimal));
  const usualOrder = file.options.dateOrder ?? theOnly(examined.map(({ shown }) => shown.dateOrder));
  return examined.map((column) => {
    const { type, shown, ambiguous } = column;
    let decimal = shown.decimal ?? usualDecimal;
    const dateOrder = shown.dateOrder ?? usualOrder;
    if (ambiguous && type === 'number') decimal ??= customaryDecimal(file, column, ambiguous, delimiter);
    if (ambiguous && type === 'date' && !dateOrder) throw ambiguityError(file, column, ambiguous);
    return { ...column, decimal, dateOrder };
  });
}

/** The one value that all defined entries share, or `undefined`. */
export function theOnly<T>(values: readonly (T | undefined)[]): T | undefined {
  const given = new Set(values.filter((value) => value !== undefined));
  return given.size === 1 ? [...given][0] : undefined;
}

function evidenceOf(file: TableFile, column: ProfiledColumn): Evidence {
  const { words, numbers, measures, dates, ambiguousYears } = column.profile;
  if (column.type === 'date') {
    const areNumbersDates = numbers.all.count === column.profile.compactDateCount;
    refuseStrays(file, column, [words.first, areNumbersDates ? undefined : numbers.all.first, measures.all.first]);
    const dateOrder = shownBy(file, column, dates, ['dmy', 'mdy']);
    if (ambiguousYears.first && !file.options.firstYear) throw centuryError(file, column, ambiguousYears.first);
    if (dateOrder === 'dmy' && !file.options.dateOrder) warnIfYearFirst(file, column);
    return { shown: { dateOrder }, unit: '', ambiguous: dates.ambiguous.first };
  }
  if (column.type !== 'number') return { shown: {}, unit: '' };
  const hasUnit = measures.all.count > numbers.all.count;
  const [usual, odd] = hasUnit ? [measures, numbers] : [numbers, measures];
  refuseStrays(file, column, [words.first, dates.all.first, odd.all.first]);
  const kind = theOnlyKind(file, column, hasUnit ? column.profile.units : column.profile.symbols);
  if (hasUnit) {
    const clock = kind === DURATION ? 'durations or times of day' : 'hours and minutes';
    const reading = CLOCK_UNITS.includes(kind)
      ? `${clock}, in seconds`
      : `numbers, without the unit ${describeValue(kind)}`;
    file.note({ column: column.name }, `its cells are read as ${reading}.`);
  }
  const decimal = shownBy(file, column, usual, ['.', ',']);
  return { shown: { decimal }, unit: kind, ambiguous: usual.ambiguous.first };
}

/**
 * `23-01-05` is read as 23 January 2005, though some programs mean 5 January 2023. In that case the "years" look like
 * the days of a month, and the "days" have few values.
 */
function warnIfYearFirst(file: TableFile, { name, profile }: ProfiledColumn): void {
  const short = [...profile.distinct].filter((cell) => /^\d\d\D\d\d\D\d\d(?!\d)/.test(cell));
  const days = new Set(short.map((cell) => Number(cell.slice(0, 2))));
  const years = new Set(short.map((cell) => Number(cell.slice(6, 8))));
  if (years.size <= 2 * days.size || [...years].some((year) => year < 1 || year > 31)) return;
  file.note(
    { column: name },
    `${describeValue(short[0])} is read as day, month and year. If the year comes first, write it with four digits.`,
  );
}

function refuseStrays(file: TableFile, column: ProfiledColumn, strays: readonly (LocatedCell | undefined)[]): void {
  const [earliest] = strays.filter((stray) => stray !== undefined).sort((a, b) => a.line - b.line);
  if (earliest) throw strayError(file, column, earliest);
}

/** The one unit, currency sign or `%` that a column's numbers carry, or `''`. */
function theOnlyKind(file: TableFile, column: ProfiledColumn, kinds: ReadonlyMap<string, LocatedCell>): string {
  // As in `unitsAgree`, a bare number is accepted except among percentages.
  const [first, second] = [...kinds].filter(([kind]) => kind !== '' || kinds.has('%'));
  if (first && second) throw mixedUnitsError(file, column, first[1], second[1]);
  return first?.[0] ?? '';
}

/** The reading that the unambiguous cells require, if there are any. Throws if they disagree. */
function shownBy<const Choice>(
  file: TableFile,
  column: ProfiledColumn,
  { onlyFirst, onlySecond }: TwoReadings,
  [first, second]: readonly [Choice, Choice],
): Choice | undefined {
  if (!onlySecond.first) return onlyFirst.first ? first : undefined;
  if (!onlyFirst.first) return second;
  throw onlyFirst.count >= onlySecond.count
    ? mixedNotationError(file, column, onlyFirst.first, onlySecond.first)
    : mixedNotationError(file, column, onlySecond.first, onlyFirst.first);
}

/** Locales with decimal commas separate cells with semicolons, so in such a file a lone 1.234 is ambiguous. */
export function isPointCustomary(cell: string, delimiter: string | undefined): boolean {
  return delimiter !== ';' && cell.includes('.');
}

function customaryDecimal(
  file: TableFile,
  column: ProfiledColumn,
  ambiguous: LocatedCell,
  delimiter: string | undefined,
): DecimalMark {
  if (file.options.assumesDecimal === false) throw ambiguityError(file, column, ambiguous);
  if (isPointCustomary(ambiguous.cell, delimiter)) return '.';
  if (delimiter !== ',') throw ambiguityError(file, column, ambiguous);
  file.note(
    { line: ambiguous.line, column: column.name },
    (option) =>
      `the comma in ${describeValue(ambiguous.cell)} is read as marking thousands. ` +
      `If it marks decimals, pass ${option({ decimal: ',' })}.`,
  );
  return '.';
}
