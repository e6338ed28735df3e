// Decides a column's type from its profile. A few stray cells do not change it: `notation.ts` reports them by line.
import { describeValue } from '../../runtime/wording.js';
import { CLOCK_UNITS } from './numbers.js';
import type { TableFile } from './problems.js';
import { type ColumnProfile, type LocatedCell, MOST_DISTINCT_KEPT } from './profile.js';
import type { CellType } from './types.js';

/** Up to this many different values may be a set of categories that happen to start with digits. */
const FEW_VALUES = 12;
/** Up to this many distinct words may be markers of missing values, and up to this many units may be typos. */
const FEW_KINDS = 3;
/** How many cells of another kind are treated as mistakes: a count, or a share of the column. */
const MISTAKES = { count: 2, share: 0.1, shareAmongFewValues: 0.01 };
const DATE_NAME = /date|(?:^|[\W_])(?:day|time|on|at)$/i;

export function inferType(file: TableFile, name: string, profile: ColumnProfile, mayHoldLists: boolean): CellType {
  if (profile.valueCount === 0) return 'text';
  if (mayHoldLists && profile.listCount === profile.valueCount) return 'list';
  if (holdsDates(profile) || holdsCompactDates(name, profile)) return 'date';
  if (holdsMeasures(profile)) return 'number';

  const asText = ({ line, cell }: LocatedCell, why: string, type: 'number' | 'date' = 'number'): CellType => {
    file.note(
      { line, column: name },
      (option) =>
        `${describeValue(cell)} ${why}, so the column is read as text. ` +
        `For ${type}s, pass ${option({ types: { [name]: type } })}.`,
    );
    return 'text';
  };
  if (profile.dates.all.count > profile.valueCount / 2) {
    const stray = profile.words.first ?? profile.numbers.all.first ?? profile.measures.all.first;
    return asText(stray!, 'is one of many cells that are not dates', 'date');
  }
  if (!holdsMostlyNumbers(profile)) return 'text';
  const code = profile.hasFractions ? undefined : (profile.codes.first ?? repeatedLongInteger(profile));
  if (code) return asText(code, 'looks like a code');
  if (mayBeSerialDates(name, profile)) {
    file.note(
      { column: name },
      "it is read as numbers. If they are a spreadsheet's counts of days, format it as dates there.",
    );
  }
  if (areStraysFew(profile)) return 'number';
  const stray = profile.words.first ?? profile.measures.all.first ?? profile.dates.all.first;
  return asText(stray!, 'is one of many cells that are not numbers');
}

const isVaried = ({ hasFractions, distinct }: ColumnProfile): boolean => hasFractions || distinct.size > FEW_VALUES;

/** True if the column is named like a date, and a spreadsheet would show its numbers as days of 1982 to 2036. */
function mayBeSerialDates(name: string, { distinct }: ColumnProfile): boolean {
  return DATE_NAME.test(name) && [...distinct].every((cell) => /^[34]\d{4}(?:[.,]\d+)?$/.test(cell));
}

/** Numbers such as `20240131` are dates if all are valid ones. A few might be so by chance, and need a date's name. */
function holdsCompactDates(name: string, profile: ColumnProfile): boolean {
  return profile.compactDateCount === profile.valueCount && (isVaried(profile) || DATE_NAME.test(name));
}

/** Some codes, such as 1990-12, look like dates, so nearly all cells must be dates. */
function holdsDates({ dates, valueCount }: ColumnProfile): boolean {
  const dateCount = dates.all.count;
  const mostMistakes = Math.max(MISTAKES.share * valueCount, Math.min(MISTAKES.count, dateCount - 1));
  return dateCount > 0 && valueCount - dateCount <= mostMistakes;
}

/** `12 kg` and `1.5kg` are measurements, whatever the unit. `12A` and `14B` are labels, such as seats. */
function holdsMeasures(profile: ColumnProfile): boolean {
  const { measures, valueCount, units, hasFractions } = profile;
  if (measures.all.count <= (1 - MISTAKES.share) * valueCount || units.size > FEW_KINDS || !isVaried(profile))
    return false;
  const areClocks = CLOCK_UNITS.every((unit) => units.has(unit));
  return units.size === 1 || areClocks || hasFractions || [...units.values()].every(({ cell }) => /\s/.test(cell));
}

/** Many fractions mixed with one or two distinct words are numbers with missing values, however many are missing. */
function holdsMostlyNumbers({ numbers, valueCount, hasFractions, distinctWords }: ColumnProfile): boolean {
  if (numbers.all.count >= valueCount / 2) return true;
  return hasFractions && numbers.all.count > FEW_VALUES && distinctWords.size <= FEW_KINDS;
}

/**
 * Stray cells are a few mistakes, or one or two words that mark missing values. Otherwise the digits are labels, as in
 * 2, 4, 5more.
 */
function areStraysFew(profile: ColumnProfile): boolean {
  const { valueCount, numbers, words, distinctWords } = profile;
  const strayCount = valueCount - numbers.all.count;
  if (!isVaried(profile)) return strayCount <= Math.max(MISTAKES.count, MISTAKES.shareAmongFewValues * valueCount);
  const areGapWords = strayCount <= words.count && distinctWords.size <= FEW_KINDS;
  return areGapWords || strayCount <= Math.max(MISTAKES.count, MISTAKES.share * valueCount);
}

/** Amounts too large for float32 seldom repeat or share a length. Account and product numbers do. */
function repeatedLongInteger({ longIntegers, distinct, filledCount }: ColumnProfile): LocatedCell | undefined {
  if (!longIntegers.first || distinct.size >= MOST_DISTINCT_KEPT) return undefined;
  const values = [...distinct];
  const doCollide = new Set(values.map((cell) => Math.fround(Number(cell)))).size < new Set(values.map(Number)).size;
  const isOneLength = values.every(({ length }) => length === values[0]!.length);
  const doRepeat = distinct.size <= filledCount / 2;
  const areFew = distinct.size <= FEW_VALUES;
  const areCodes = doRepeat ? areFew || isOneLength || doCollide : areFew && doCollide;
  return areCodes ? longIntegers.first : undefined;
}
