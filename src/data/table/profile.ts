// Tallies what the cells of one column look like. `infer.ts` decides the column's type from that.
import { isCenturyAmbiguous, isCompactDate, readDate } from './dates.js';
import {
  DURATION,
  isCode,
  isFailure,
  isSameUnit,
  type NumberReading,
  readNumber,
  secondsIn,
  spellsGap,
} from './numbers.js';

/** A cell that a message can point to. */
export interface LocatedCell {
  readonly line: number;
  readonly cell: string;
}

/** Counts the cells of one kind, and remembers the first. */
class Tally {
  count = 0;
  first: LocatedCell | undefined;

  add(cell: string, line: number): void {
    this.count++;
    this.first ??= { cell, line };
  }
}

/** Cells that have two readings: a point or a comma as the decimal mark, the day or the month first. */
export class TwoReadings {
  readonly all = new Tally();
  readonly onlyFirst = new Tally();
  readonly onlySecond = new Tally();
  readonly ambiguous = new Tally();

  add(cell: string, line: number, first: number, second: number): void {
    this.all.add(cell, line);
    if (Number.isNaN(second)) this.onlyFirst.add(cell, line);
    else if (Number.isNaN(first)) this.onlySecond.add(cell, line);
    else if (first !== second) this.ambiguous.add(cell, line);
  }
}

/** This limit bounds the memory, and is enough to tell a few distinct values from many. */
export const MOST_DISTINCT_KEPT = 1000;
const MOST_KINDS_KEPT = 8;

export class ColumnProfile {
  filledCount = 0;
  /** Cells such as `NA`, which are gaps among numbers and dates. */
  gapCount = 0;
  readonly numbers = new TwoReadings();
  readonly dates = new TwoReadings();
  /** Numbers with a unit after them. */
  readonly measures = new TwoReadings();
  readonly words = new Tally();
  readonly failures = new Tally();
  readonly codes = new Tally();
  /** Whole numbers that float32 would round. */
  readonly longIntegers = new Tally();
  /** Dates such as `03/02/68`, which may be in 1968 or 2068. */
  readonly ambiguousYears = new Tally();
  /** The count of numbers such as `20240131`, which could be dates. */
  compactDateCount = 0;
  listCount = 0;
  hasFractions = false;
  /** The first cell with each unit. */
  readonly #units = new Map<string, LocatedCell>();
  /** The first cell with each currency sign or `%`. A bare number has `''`. */
  readonly symbols = new Map<string, LocatedCell>();
  readonly distinctWords = new Set<string>();
  readonly distinct = new Set<string>();

  /** The first cell with each unit. Among durations such as `2h 50m`, the `m` of a lone `45m` is not another unit. */
  get units(): ReadonlyMap<string, LocatedCell> {
    return this.#units.has(DURATION) ? new Map([...this.#units].filter(([unit]) => !secondsIn(unit))) : this.#units;
  }

  /** The number of cells that are evidence for the column's type. */
  get valueCount(): number {
    return this.filledCount - this.gapCount - this.failures.count;
  }

  /** Counts a cell, and returns its reading if it is a number. */
  add(cell: string, line: number): NumberReading | undefined {
    if (cell === '') return undefined;
    this.filledCount++;
    if (this.distinct.size < MOST_DISTINCT_KEPT) this.distinct.add(cell);
    const number = readNumber(cell);
    if (number) this.#addNumber(cell, line, number);
    else if (spellsGap(cell)) this.gapCount++;
    else {
      const date = readDate(cell);
      if (date) this.dates.add(cell, line, date.dayFirst, date.monthFirst);
      else this.#addWord(cell, line);
      if (date && isCenturyAmbiguous(cell, date)) this.ambiguousYears.add(cell, line);
    }
    return number;
  }

  #addNumber(cell: string, line: number, { withPoint, withComma, symbol, unit }: NumberReading): void {
    const kinds = unit ? this.#units : this.symbols;
    const kind = unit || symbol;
    const isNew = kinds.size < MOST_KINDS_KEPT && !kinds.has(kind);
    if (isNew && ![...kinds.keys()].some((known) => isSameUnit(known, kind))) kinds.set(kind, { cell, line });
    if (cell.length === 8 && isCompactDate(cell)) this.compactDateCount++;
    (unit ? this.measures : this.numbers).add(cell, line, withPoint, withComma);
    if (!Number.isInteger(withPoint) && !Number.isInteger(withComma)) this.hasFractions = true;
    else if (isCode(cell)) this.codes.add(cell, line);
    else if (withPoint === withComma && Math.fround(withPoint) !== withPoint) this.longIntegers.add(cell, line);
  }

  #addWord(cell: string, line: number): void {
    this.words.add(cell, line);
    if (this.distinctWords.size < MOST_KINDS_KEPT) this.distinctWords.add(cell);
    if (cell.startsWith('[') && cell.endsWith(']')) this.listCount++;
    else if (isFailure(cell)) this.failures.add(cell, line);
  }
}
