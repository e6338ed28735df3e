// Watches for the rows that people add to a table and that would pass for data: totals, subtotals and footnotes.
// No one sign is proof, as "Average" may be a grade and 2 is the sum of 1 and 1. So each rule asks for two.
import { describeValue } from '../../runtime/wording.js';
import type { NumberReading } from './numbers.js';
import { formatCount, type TableFile } from './problems.js';
import type { TextRecord } from './records.js';

/** The numbers of a row, by the place of their cells. */
export type RowNumbers = readonly (NumberReading | undefined)[];

const TOTAL =
  '(?:grand |sub-? ?|sous-)?total(?:s|e|es)?|sum|(?:zwischen)?summe|gesamt|(?:gesamt)?ergebnis|(?:sub)?totaal|somme|suma|итого|合计|合計|小计|小計|총계';
const SUMMARY = `${TOTAL}|average|avg|mean`;
const SUMMARY_ALONE = new RegExp(`^(?:${SUMMARY})[:.]?$`, 'i');
/** As in `Total North`, or in Excel's `North Total`. */
const atEitherEnd = (words: string): RegExp => new RegExp(`^(?:${words})(?:[:. ]|$)| (?:${words})[:.]?$`, 'i');
const NAMES_TOTAL = atEitherEnd(TOTAL);
const NAMES_SUMMARY = atEitherEnd(SUMMARY);

/** Totals, averages and a note may all follow the data. */
const CLOSING_ROWS = 3;
/** With fewer rows or columns than these, data could look like a summary by chance. */
const FEWEST_ROWS = 5;
const FEWEST_COLUMNS = 4;
/** A sum may be of numbers that were rounded only when they were saved. */
const SUM_TOLERANCE = 1e-3;
/** A number that hardly exceeds one before it says nothing by being near the sum. */
const LEAST_SUM_OVER_LARGEST = 1.5;
const MOST_LINES_LISTED = 100;

/** One column's numbers under one decimal mark. */
class RunningSum {
  #sum = 0;
  #largest = 0;

  /** Adds the value, and says whether it was the sum of several before it. */
  add(value: number): boolean {
    if (Number.isNaN(value)) return false;
    const size = Math.abs(value);
    const isSum = size > LEAST_SUM_OVER_LARGEST * this.#largest && Math.abs(value - this.#sum) <= SUM_TOLERANCE * size;
    this.#sum += value;
    if (size > this.#largest) this.#largest = size;
    return isSum;
  }
}

class ColumnSums {
  readonly #columns: { readonly withPoint: RunningSum; readonly withComma: RunningSum }[] = [];

  /** Adds a row, and says whether most of its numbers were the sums of those before them. */
  add(numbers: RowNumbers): boolean {
    let votes = 0;
    for (let index = 0; index < numbers.length; index++) {
      const number = numbers[index];
      if (!number) continue;
      this.#columns[index] ??= { withPoint: new RunningSum(), withComma: new RunningSum() };
      const { withPoint, withComma } = this.#columns[index]!;
      const isSumWithPoint = withPoint.add(number.withPoint);
      const isSumWithComma = withComma.add(number.withComma);
      votes += isSumWithPoint || isSumWithComma ? 1 : -1;
    }
    return votes > 0;
  }
}

/** The cell that says what a row is, if any does: its first text. */
const captionOf = (cells: readonly string[]): string => cells.find((cell) => /\p{L}/u.test(cell)) ?? '';

interface Finding {
  readonly row: TextRecord;
  readonly why: string;
  /** The row's own, and those of others like it. */
  readonly lines: readonly number[];
}

/** Rows anywhere that have two of three signs: they are called a total, they add up, and they alone have some gap. */
class Subtotals {
  #groupSums = new ColumnSums();
  /** Of the rows that are called a summary or add up: those that look it in some other way too. */
  readonly #lines: number[] = [];
  #first: TextRecord | undefined;
  #proven: TextRecord | undefined;
  #sharedGaps: number[] | undefined;
  /** For each column, the first line on which a row with neither sign leaves it empty. */
  readonly #firstGapLines: (number | undefined)[] = [];

  add(row: TextRecord, numbers: RowNumbers): void {
    const { cells, line } = row;
    const caption = captionOf(cells);
    const addsUp = this.#groupSums.add(numbers);
    if (!addsUp && !NAMES_SUMMARY.test(caption)) {
      for (let gap = cells.indexOf(''); gap >= 0; gap = cells.indexOf('', gap + 1)) this.#firstGapLines[gap] ??= line;
      return;
    }
    if (addsUp) this.#groupSums = new ColumnSums();
    if (addsUp && NAMES_TOTAL.test(caption)) this.#proven ??= row;
    this.#sharedGaps = (this.#sharedGaps ?? [...cells.keys()]).filter((index) => cells[index] === '');
    if (this.#sharedGaps.length > 0 || (addsUp && NAMES_TOTAL.test(caption))) this.#lines.push(line);
    this.#first ??= row;
  }

  /** From `closingLine` on, the rows are for other rules to judge. */
  find(closingLine: number): Finding | undefined {
    const isOtherwiseFilled = (index: number) => (this.#firstGapLines[index] ?? Infinity) >= closingLine;
    const row = this.#sharedGaps?.some(isOtherwiseFilled) ? this.#first : this.#proven;
    if (!row || row.line >= closingLine) return undefined;
    return { row, why: 'this looks like a row of subtotals', lines: this.#lines.filter((line) => line >= row.line) };
  }

  /** Judges one row by its name and its gaps, which is cheap enough for rows that are not scanned. */
  isLikeOne({ cells }: TextRecord): boolean {
    const hasNewGap = () => cells.some((cell, index) => cell === '' && this.#firstGapLines[index] === undefined);
    return !this.#first && cells.includes('') && NAMES_TOTAL.test(captionOf(cells)) && hasNewGap();
  }
}

interface EdgeRow {
  readonly row: TextRecord;
  readonly addsUp: boolean;
  readonly standsAlone: boolean;
}

/** Rows that close the table, or open it, and have one sign that no other rows share. */
class EdgeRows {
  readonly #sums = new ColumnSums();
  #opening: TextRecord | undefined;
  readonly #closing: EdgeRow[] = [];
  readonly #wordCounts = new Map<string, number>();
  #aloneCount = 0;
  #rowCount = 0;

  get closingLine(): number {
    return this.#closing[0]?.row.line ?? 0;
  }

  add(row: TextRecord, numbers: RowNumbers): void {
    const { cells } = row;
    const index = cells.findIndex(Boolean);
    const cell = cells[index] ?? '';
    if (SUMMARY_ALONE.test(cell)) this.#wordCounts.set(cell, (this.#wordCounts.get(cell) ?? 0) + 1);
    const isOnlyText = index >= 0 && !numbers[index] && cells.findLastIndex(Boolean) === index;
    const standsAlone = isOnlyText && cells.length >= FEWEST_COLUMNS;
    if (standsAlone) this.#aloneCount++;
    const addsUp = this.#sums.add(numbers);
    this.#opening ??= row;
    if (++this.#rowCount > FEWEST_ROWS) this.#closing.push({ row, addsUp, standsAlone });
    if (this.#closing.length > CLOSING_ROWS) this.#closing.shift();
  }

  find(): Finding[] {
    if (!this.#opening || this.#rowCount <= FEWEST_ROWS) return [];
    const areAllAloneHere = this.#closing.filter(({ standsAlone }) => standsAlone).length === this.#aloneCount;
    const edges = [{ row: this.#opening, addsUp: false, standsAlone: false }, ...this.#closing];
    return edges.flatMap(({ row, addsUp, standsAlone }) => {
      const cell = row.cells.find(Boolean) ?? '';
      const found = (why: string): Finding => ({ row, why, lines: [row.line] });
      if (addsUp) return found('its numbers are the sums of those above, so this looks like a row of totals');
      if (this.#wordCounts.get(cell) === 1)
        return found(`${describeValue(cell)} looks like the start of a row of totals`);
      return standsAlone && areAllAloneHere ? found(`${describeValue(cell)} stands alone, like a footnote`) : [];
    });
  }
}

export class SummaryRowWatch {
  readonly #subtotals = new Subtotals();
  readonly #edgeRows = new EdgeRows();
  #lastLine = 0;

  constructor(
    private readonly file: TableFile,
    private readonly names: readonly string[],
  ) {}

  add(row: TextRecord, numbers: RowNumbers): void {
    this.#subtotals.add(row, numbers);
    this.#edgeRows.add(row, numbers);
    this.#lastLine = row.line;
  }

  /** Refuses a summary among the rows that were added. `areAll` is false when the file has more. */
  check(areAll: boolean): void {
    const atEdges = areAll ? this.#edgeRows.find() : [];
    const subtotals = this.#subtotals.find(areAll ? this.#edgeRows.closingLine : Infinity);
    for (const finding of subtotals ? [subtotals, ...atEdges] : atEdges) this.#refuse(finding);
  }

  /** Refuses a total among the rows that come after those that were added. */
  checkLater(row: TextRecord): void {
    if (row.line <= this.#lastLine || !this.#subtotals.isLikeOne(row)) return;
    this.#refuse({ row, why: 'this looks like a row of totals', lines: [row.line] });
  }

  #refuse({ row: { cells, line }, why, lines }: Finding): void {
    const { file } = this;
    if (file.options.keepLines?.includes(line)) return;
    throw file.error({ line, column: this.names[cells.findIndex(Boolean)] }, (option) => {
      const keep = option(file.keeping(line));
      if (lines.length === 1)
        return `${why}. Leave it out with ${option(file.skipping(line))}, or keep it with ${keep}.`;
      const remedy =
        lines.length > MOST_LINES_LISTED
          ? 'Save the table without them'
          : `Leave them out with ${option(file.skipping(...lines))}`;
      return `${why}, with ${formatCount(lines.length - 1)} more like it. ${remedy}, or keep them all with ${keep}.`;
    });
  }
}
