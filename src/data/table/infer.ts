// Decides each column's type and notation from its profile, and refuses where a table could mean two things.
import { describeValue } from '../../runtime/wording.js';
import { isFailure } from './numbers.js';
import type { TableFile } from './problems.js';
import { type ColumnProfile, MOST_DISTINCT_KEPT, type Sighting, type TwoReadings } from './profile.js';
import type { CellType, DateOrder, DecimalMark, TableColumn } from './types.js';

export interface ProfiledColumn {
  readonly name: string;
  readonly key: string;
  /** Its place in a row. */
  readonly index: number;
  readonly profile: ColumnProfile;
  readonly declaredType: CellType | undefined;
}

/** A column with all that reading its cells needs. */
export interface TypedColumn {
  readonly summary: TableColumn;
  readonly index: number;
  /** Absent when no cell that was scanned depends on it. */
  readonly decimal: DecimalMark | undefined;
  readonly dateOrder: DateOrder | undefined;
  readonly unit: string;
}

/** Up to this many different values may be a set of categories that happen to start with digits. */
const FEW_VALUES = 12;

export function inferColumns(
  file: TableFile,
  columns: readonly ProfiledColumn[],
  rowCount: number,
  delimiter?: string,
): TypedColumn[] {
  const typed = columns.map((column) => {
    const { name, profile } = column;
    const type = column.declaredType ?? inferType(file, column, delimiter === undefined);
    const unit = type === 'number' ? checkNumbers(file, column) : '';
    if (type === 'date')
      refuseStray(file, name, type, [profile.words.first, profile.numbers.all.first, profile.measures.all.first]);
    const numbers = unit ? profile.measures : profile.numbers;
    const summary: TableColumn = {
      name,
      key: column.key,
      type,
      missingCount: rowCount - profile.filledCount + (type === 'number' || type === 'date' ? profile.gapCount : 0),
      decimal: type === 'number' ? shownBy(file, name, numbers, ['.', ','], 'decimal marks') : undefined,
      dateOrder:
        type === 'date' ? shownBy(file, name, profile.dates, ['dmy', 'mdy'], 'orders of day and month') : undefined,
    };
    const doubt =
      type === 'number' ? numbers.ambiguous.first : type === 'date' ? profile.dates.ambiguous.first : undefined;
    return { summary, index: column.index, unit, doubt };
  });

  // A file is written by one program, so what one column shows holds for those that show nothing.
  const fileDecimal = theOnly(typed.map(({ summary }) => summary.decimal));
  const fileOrder = theOnly(typed.map(({ summary }) => summary.dateOrder));
  return typed.map(({ summary, index, unit, doubt }) => {
    let decimal = summary.decimal ?? file.options.decimal ?? fileDecimal;
    const dateOrder = summary.dateOrder ?? file.options.dateOrder ?? fileOrder;
    if (doubt && summary.type === 'number') decimal ??= customaryDecimal(file, summary.name, doubt, delimiter);
    if (doubt && summary.type === 'date' && !dateOrder) throw ambiguityError(file, summary.name, 'date', doubt);
    return { summary, index, unit, decimal, dateOrder };
  });
}

function theOnly<T>(values: readonly (T | undefined)[]): T | undefined {
  const given = new Set(values.filter((value) => value !== undefined));
  return given.size === 1 ? [...given][0] : undefined;
}

function inferType(file: TableFile, { name, profile }: ProfiledColumn, isJson: boolean): CellType {
  const { numbers, dates, measures, words, distinct } = profile;
  const valueCount = profile.filledCount - profile.gapCount - profile.failures.count;
  if (valueCount === 0) return 'text';
  if (isJson && profile.listCount === valueCount) return 'list';
  // A column of codes such as 1990-12 has some that pass for dates, so dates must be nearly all.
  if (
    dates.all.count > 0 &&
    valueCount - dates.all.count <= Math.max(valueCount / 10, Math.min(2, dates.all.count - 1))
  )
    return 'date';
  const isVaried = profile.hasFractions || distinct.size > FEW_VALUES;
  if (measures.all.count > 0.9 * valueCount && isVaried && profile.units.size <= 3 && measuresAreSpaced(profile))
    return 'number';
  if (
    numbers.all.count < valueCount / 2 &&
    !(profile.hasFractions && numbers.all.count > FEW_VALUES && profile.distinctWords.size <= 3)
  )
    return 'text';

  const asText = (why: string, { line, cell }: Sighting): CellType => {
    file.note(
      { line, column: name },
      (option) =>
        `${describeValue(cell)} ${why}, so the column is read as text. For numbers, pass ${option({ types: { [name]: 'number' } })}.`,
    );
    return 'text';
  };
  const code = profile.hasFractions ? undefined : (profile.codes.first ?? repeatedLongInteger(profile));
  if (code) return asText('looks like a code', code);

  // Strays are a few slips, or one or two words that stand for a gap. Otherwise the digits are names, as in 2, 4, 5more.
  const strayCount = valueCount - numbers.all.count;
  const areSlips = strayCount <= Math.max(2, isVaried ? valueCount / 10 : valueCount / 100);
  const areGapWords = isVaried && strayCount <= words.count && profile.distinctWords.size <= 3;
  if (areSlips || areGapWords) return 'number';
  return asText('is one of many cells that are not numbers', (words.first ?? measures.all.first ?? dates.all.first)!);
}

/** `12 kg` and `1.5kg` are measures in whatever units. `12A` beside `14B` is a seat. */
function measuresAreSpaced({ units, hasFractions }: ColumnProfile): boolean {
  return units.size === 1 || hasFractions || [...units.values()].every(({ cell }) => /\s/.test(cell));
}

/** Amounts too large for float32 seldom repeat or share a length. Account and product numbers do. */
function repeatedLongInteger({ longIntegers, distinct, filledCount }: ColumnProfile): Sighting | undefined {
  if (!longIntegers.first || distinct.size >= MOST_DISTINCT_KEPT) return undefined;
  const values = [...distinct];
  const doCollide = new Set(values.map((cell) => Math.fround(Number(cell)))).size < new Set(values.map(Number)).size;
  const isOneLength = values.every(({ length }) => length === values[0]!.length);
  const doRepeat = distinct.size <= filledCount / 2;
  const areFew = distinct.size <= FEW_VALUES;
  return (doRepeat && (areFew || isOneLength)) || (doCollide && (doRepeat || areFew)) ? longIntegers.first : undefined;
}

/** Gives the unit that the column's cells carry, if they do. */
function checkNumbers(file: TableFile, { name, profile }: ProfiledColumn): string {
  const { numbers, measures, words, dates, units, symbols } = profile;
  const hasUnit = measures.all.count > numbers.all.count;
  refuseStray(file, name, 'number', [words.first, dates.all.first, (hasUnit ? numbers : measures).all.first]);
  // A bare number may stand among amounts of money, but among percentages it could be either 5% or 500%.
  const kinds = [...(hasUnit ? units : symbols)].filter(([kind]) => kind !== '' || symbols.has('%'));
  const [first, second] = kinds.map(([, sighting]) => sighting);
  if (first && second) {
    throw file.error(
      { line: second.line, column: name },
      (option) =>
        `${describeValue(second.cell)} is not in the unit of ${describeValue(first.cell)} on line ${first.line}. ` +
        `Use one unit, or read the column as text with ${option({ types: { [name]: 'text' } })}.`,
    );
  }
  if (!hasUnit) return '';
  const [unit] = kinds[0]!;
  file.note({ column: name }, `its cells are read as numbers, without the unit ${describeValue(unit)}.`);
  return unit;
}

function refuseStray(file: TableFile, name: string, type: CellType, strays: readonly (Sighting | undefined)[]): void {
  const [earliest] = strays.filter((stray) => stray !== undefined).sort((a, b) => a.line - b.line);
  if (earliest) throw strayError(file, name, type, earliest);
}

export function strayError(file: TableFile, column: string, type: CellType, { line, cell }: Sighting): Error {
  const missing = [...(file.options.missing ?? []), cell];
  return file.error({ line, column }, (option) => {
    const asText = isFailure(cell)
      ? ''
      : `, or read the column as text with ${option({ types: { [column]: 'text' } })}`;
    return (
      `${describeValue(cell)} is not a ${isFailure(cell) && type === 'number' ? 'finite number' : type}. ` +
      `Mend it, or take it as a gap with ${option({ missing })}, ` +
      `or leave out the row (if it holds units or totals) with ${option(file.skipping(line))}${asText}.`
    );
  });
}

/** The one reading that some cell insists on. */
function shownBy<const Choice>(
  file: TableFile,
  column: string,
  { onlyFirst, onlySecond }: TwoReadings,
  choices: [Choice, Choice],
  what: string,
): Choice | undefined {
  if (!onlyFirst.first || !onlySecond.first) return onlyFirst.first ? choices[0] : onlySecond.first && choices[1];
  const [usual, odd] =
    onlyFirst.count >= onlySecond.count ? [onlyFirst.first, onlySecond.first] : [onlySecond.first, onlyFirst.first];
  throw file.error(
    { line: odd.line, column },
    (option) =>
      `${describeValue(odd.cell)} and ${describeValue(usual.cell)} on line ${usual.line} have different ${what}. ` +
      `Mend one, or leave out the row with ${option(file.skipping(odd.line))}, ` +
      `or read the column as text with ${option({ types: { [column]: 'text' } })}.`,
  );
}

/** Those who write decimal commas separate cells with semicolons, so there a lone 1.234 could be either. */
export function isPointCustomary(cell: string, delimiter: string | undefined): boolean {
  return delimiter !== ';' && cell.includes('.');
}

function customaryDecimal(file: TableFile, column: string, doubt: Sighting, delimiter?: string): DecimalMark {
  if (isPointCustomary(doubt.cell, delimiter)) return '.';
  if (delimiter !== ',') throw ambiguityError(file, column, 'number', doubt);
  file.note(
    { line: doubt.line, column },
    (option) =>
      `the comma in ${describeValue(doubt.cell)} is read as marking thousands. If it marks decimals, pass ${option({ decimal: ',' })}.`,
  );
  return '.';
}

export function ambiguityError(
  file: TableFile,
  column: string,
  type: 'number' | 'date',
  { line, cell }: Sighting,
): Error {
  return file.error({ line, column }, (option) =>
    type === 'date'
      ? `${describeValue(cell)} is ambiguous, and no other date shows whether the day or the month comes first. ` +
        `Pass ${option({ dateOrder: 'dmy' })} for the day, or ${option({ dateOrder: 'mdy' })} for the month.`
      : `${describeValue(cell)} is ambiguous, and no other number shows whether its mark is for decimals or thousands. ` +
        `Name the decimal mark with ${option({ decimal: '.' })} or ${option({ decimal: ',' })}.`,
  );
}
