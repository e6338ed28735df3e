// Detects the rows that people add to a table and that could be mistaken for data: totals, averages and footnotes.
// A name proves nothing, as "Average" may be a grade and "Total loss" a category. The row's numbers must add up.
import { describeValue, formatCount } from '../../runtime/wording.js';
import { type NumberReading, readNumber } from './numbers.js';
import type { TableFile } from './problems.js';
import type { TextRecord } from './records.js';

/** The numbers of a row, by the index of their cells. */
type RowNumbers = readonly (NumberReading | undefined)[];

/** Matches a word at the start or the end of a cell, as in `Total North` or Excel's `North Total`. */
const atEitherEnd = (words: string): RegExp => new RegExp(`^(?:${words})(?:[:. ]|$)| (?:${words})[:.]?$`, 'i');
const NAMES_TOTAL = atEitherEnd(
  '(?:grand |sub-? ?|sous-)?total(?:s|e|es)?|sum|(?:zwischen)?summe|gesamt|(?:gesamt)?ergebnis|(?:sub)?totaal|somme|suma|итого|合计|合計|小计|小計|총계',
);
const NAMES_AVERAGE = atEitherEnd('average|avg|mean');
/** A footnote is a sentence or starts with a mark. A word or two may be a category in a row of gaps. */
const FOOTNOTE = /^[*†#©]|:\s|\S\s+\S+\s+\S/;

/** Totals, averages and a note may all follow the data. */
const CLOSING_ROWS = 3;
/** With fewer rows or columns than these, data could look like a summary by chance. */
const FEWEST_ROWS = 5;
const FEWEST_COLUMNS = 4;
/** Numbers may have been rounded when they were saved, and a mean has fewer digits than a sum. */
const TOLERANCE = { sum: 1e-3, mean: 1e-2 };
/** A number that hardly exceeds the largest before it may be near their sum by chance. */
const LEAST_SUM_OVER_LARGEST = 1.5;
const MOST_LINES_LISTED = 100;

/** The sum of one column's numbers, read with one decimal mark. */
class RunningSum {
  #count = 0;
  #sum = 0;
  #largest = 0;

  add(value: number): void {
    if (Number.isNaN(value)) return;
    this.#count++;
    this.#sum += value;
    this.#largest = Math.max(this.#largest, Math.abs(value));
  }

  isSum(value: number): boolean {
    return this.#standsOut(value) && this.equalsSum(value);
  }

  /** Unlike `isSum`, this also accepts a small sum, as of profits and losses. */
  equalsSum(value: number): boolean {
    return Math.abs(value - this.#sum) < TOLERANCE.sum * Math.abs(value);
  }

  /** Whether the value could be the sum of these numbers and of more like them. */
  isPastSum(value: number): boolean {
    return this.#standsOut(value) && value / this.#sum >= 1;
  }

  isMean(value: number): boolean {
    return this.#count > 1 && Math.abs(value - this.#sum / this.#count) <= TOLERANCE.mean * Math.abs(value);
  }

  #standsOut(value: number): boolean {
    return Math.abs(value) > LEAST_SUM_OVER_LARGEST * this.#largest;
  }
}

class ColumnSums {
  readonly #columns: { readonly withPoint: RunningSum; readonly withComma: RunningSum }[] = [];

  add(numbers: RowNumbers): void {
    for (let index = 0; index < numbers.length; index++) {
      const number = numbers[index];
      if (!number) continue;
      this.#columns[index] ??= { withPoint: new RunningSum(), withComma: new RunningSum() };
      this.#columns[index]!.withPoint.add(number.withPoint);
      this.#columns[index]!.withComma.add(number.withComma);
    }
  }

  /** The share of a row's numbers that pass the test against their columns. */
  shareThat(test: 'isSum' | 'equalsSum' | 'isPastSum' | 'isMean', numbers: RowNumbers): number {
    let count = 0;
    let passed = 0;
    for (let index = 0; index < numbers.length; index++) {
      const number = numbers[index];
      const column = this.#columns[index];
      if (!number) continue;
      count++;
      if (column?.withPoint[test](number.withPoint) || column?.withComma[test](number.withComma)) passed++;
    }
    return passed / Math.max(count, 1);
  }

  /**
   * The kind of summary that a row is of the added rows, if any. In a row that is named as a total, one sum is enough.
   */
  judge(caption: string, numbers: RowNumbers): Summary | undefined {
    const sumShare = this.shareThat('isSum', numbers);
    if (sumShare > 0 && NAMES_TOTAL.test(caption)) return 'named total';
    if (sumShare > 0.5) return 'total';
    return NAMES_AVERAGE.test(caption) && this.shareThat('isMean', numbers) > 0.5 ? 'average' : undefined;
  }
}

type Summary = 'named total' | 'total' | 'average';

/** A row's caption is its first cell with a letter in it. */
const captionOf = (cells: readonly string[]): string => cells.find((cell) => /\p{L}/u.test(cell)) ?? '';

interface Finding {
  readonly row: TextRecord;
  readonly why: string;
  /** The lines of this row and of others like it. */
  readonly lines: readonly number[];
}

/**
 * Finds rows that sum up the rows since the last subtotal. Small numbers often add up by chance, so a subtotal must
 * also be named as one, or leave empty a column that ordinary rows fill.
 */
class Subtotals {
  #groupSums = new ColumnSums();
  readonly #lines: number[] = [];
  #first: TextRecord | undefined;
  #firstNamed: TextRecord | undefined;
  /** The columns that all such rows leave empty. */
  #sharedGaps: number[] | undefined;
  /** For each column, the first line on which an ordinary row leaves it empty. */
  readonly #firstGapLines: (number | undefined)[] = [];

  add(row: TextRecord, caption: string, numbers: RowNumbers): void {
    const { cells, line } = row;
    const summary = this.#groupSums.judge(caption, numbers);
    // The subtotal of a single row is no larger than that row, so it is recognized by its likeness to an earlier one.
    const isLikeEarlier = this.#firstNamed && NAMES_TOTAL.test(caption) && this.#sharedGaps!.some((gap) => !cells[gap]);
    if (!summary && !isLikeEarlier) {
      this.#groupSums.add(numbers);
      for (let gap = cells.indexOf(''); gap >= 0; gap = cells.indexOf('', gap + 1)) this.#firstGapLines[gap] ??= line;
      return;
    }
    this.#groupSums = new ColumnSums();
    this.#sharedGaps = (this.#sharedGaps ?? [...cells.keys()]).filter((index) => cells[index] === '');
    if (this.#sharedGaps.length > 0 || summary === 'named total') this.#lines.push(line);
    if (summary === 'named total') this.#firstNamed ??= row;
    this.#first ??= row;
  }

  /** Rows from `closingLine` on are left to `EdgeRows`. */
  find(closingLine: number): Finding | undefined {
    const isOtherwiseFilled = (index: number) => (this.#firstGapLines[index] ?? Infinity) >= closingLine;
    const row = this.#sharedGaps?.some(isOtherwiseFilled) ? this.#first : this.#firstNamed;
    if (!row || row.line >= closingLine) return undefined;
    return { row, why: 'this looks like a row of subtotals', lines: this.#lines.filter((line) => line >= row.line) };
  }
}

interface EdgeRow {
  readonly row: TextRecord;
  readonly caption: string;
  readonly numbers: RowNumbers;
}

/** Finds notes below the data: rows with one filled cell, of which at least one holds a sentence. */
class Footnotes {
  /** The lines of the candidate notes. They include a heading such as "Notes" just above the first sentence. */
  #lines: number[] = [];
  #first: TextRecord | undefined;
  #rowCount = 0;
  /** The number of ordinary rows since the first sentence. */
  #laterRowCount = 0;
  #nextLine = 0;
  /** The number of places where lines between two rows were empty or skipped. */
  #breakCount = 0;
  #followsBreak = false;

  add(row: TextRecord, caption: string): void {
    const { cells, line, next } = row;
    const isAfterBreak = this.#rowCount++ > 0 && line > this.#nextLine;
    this.#nextLine = next.line;
    if (isAfterBreak) this.#breakCount++;
    const index = cells.findIndex(Boolean);
    if (index < 0) return;
    if (cells.findLastIndex(Boolean) !== index || caption === '') {
      if (this.#first) this.#laterRowCount++;
      else this.#lines = [];
      this.#followsBreak = false;
      return;
    }
    this.#followsBreak ||= isAfterBreak && this.#breakCount === 1;
    if (this.#lines.length <= MOST_LINES_LISTED) this.#lines.push(line);
    // In a narrow table, a row with one cell is often data, unless the file's first empty line sets it apart.
    const standsOut = cells.length >= FEWEST_COLUMNS || (cells.length > 1 && this.#followsBreak);
    if (this.#first || !standsOut || !FOOTNOTE.test(caption)) return;
    this.#first = row;
    if (this.#rowCount <= FEWEST_ROWS) this.#laterRowCount = Infinity;
  }

  /** If such a row also occurs in the middle of the table, all of them are data. */
  find(): Finding[] {
    const row = this.#first;
    if (!row || this.#laterRowCount >= CLOSING_ROWS) return [];
    return [{ row, why: `${describeValue(captionOf(row.cells))} stands alone, like a footnote`, lines: this.#lines }];
  }
}

/** Checks whether the first row or one of the last few sums up all the others. */
class EdgeRows {
  /** The sums of the rows in between. They include the first row, unless it is named as a summary. */
  readonly sums = new ColumnSums();
  #opening: EdgeRow | undefined;
  readonly #closing: EdgeRow[] = [];
  /** If ordinary rows are named like averages, a closing row of that name is data too. */
  #hasAveragesInData = false;
  #rowCount = 0;

  get closingLine(): number {
    return this.#closing[0]?.row.line ?? 0;
  }

  add(edge: EdgeRow): void {
    const isNamed = ++this.#rowCount === 1 && (NAMES_TOTAL.test(edge.caption) || NAMES_AVERAGE.test(edge.caption));
    if (isNamed) this.#opening = edge;
    else if (this.#rowCount <= FEWEST_ROWS) this.#takeAsData(edge);
    else if (this.#closing.push(edge) > CLOSING_ROWS) this.#takeAsData(this.#closing.shift()!);
  }

  #takeAsData(edge: EdgeRow): void {
    this.sums.add(edge.numbers);
    this.#hasAveragesInData ||= NAMES_AVERAGE.test(edge.caption);
  }

  /** Call it once, after the table's last row. */
  find(): Finding[] {
    if (this.#rowCount <= FEWEST_ROWS) return [];
    const findings: Finding[] = [];
    for (const edge of this.#opening ? [...this.#closing, this.#opening] : this.#closing) {
      const why = this.#whyNotData(edge);
      if (why) findings.push({ row: edge.row, why, lines: [edge.row.line] });
      else this.sums.add(edge.numbers);
    }
    return findings;
  }

  #whyNotData(edge: EdgeRow): string | undefined {
    const isBalance = NAMES_TOTAL.test(edge.caption) && this.sums.shareThat('equalsSum', edge.numbers) > 0.5;
    const summary = isBalance ? 'named total' : this.sums.judge(edge.caption, edge.numbers);
    if (!summary || (summary === 'average' && this.#hasAveragesInData)) return undefined;
    const [what, kind] = summary === 'average' ? ['means', 'averages'] : ['sums', 'totals'];
    return `its numbers are the ${what} of the other rows, so this looks like a row of ${kind}`;
  }
}

export class SummaryRowDetector {
  readonly #subtotals = new Subtotals();
  readonly #edgeRows = new EdgeRows();
  readonly #footnotes = new Footnotes();
  #lastLine = 0;

  constructor(
    private readonly file: TableFile,
    private readonly names: readonly string[],
  ) {}

  add(row: TextRecord, numbers: RowNumbers): void {
    const caption = captionOf(row.cells);
    this.#subtotals.add(row, caption, numbers);
    this.#edgeRows.add({ row, caption, numbers });
    this.#footnotes.add(row, caption);
    this.#lastLine = row.line;
  }

  /** Throws if an added row is a summary. `areAll` is false if the file has more rows. */
  check(areAll: boolean): void {
    const atEdges = areAll ? [...this.#edgeRows.find(), ...this.#footnotes.find()] : [];
    const subtotals = this.#subtotals.find(areAll ? this.#edgeRows.closingLine : Infinity);
    for (const finding of subtotals ? [subtotals, ...atEdges] : atEdges) this.#refuse(finding);
  }

  /** Throws if a row after the scanned ones is a total. Only the sums of the scanned rows are known. */
  checkLater(row: TextRecord): void {
    if (row.line <= this.#lastLine || !NAMES_TOTAL.test(captionOf(row.cells))) return;
    if (this.#edgeRows.sums.shareThat('isPastSum', row.cells.map(readNumber)) <= 0.5) return;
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
