// Watches for the rows that people add to a table and that would pass for data: totals, averages and footnotes.
// A name proves nothing, as "Average" may be a grade and "Total loss" a category. The row's numbers must add up.
import { describeValue, formatCount } from '../../runtime/wording.js';
import { type NumberReading, readNumber } from './numbers.js';
import type { TableFile } from './problems.js';
import type { TextRecord } from './records.js';

/** The numbers of a row, by the index of their cells. */
type RowNumbers = readonly (NumberReading | undefined)[];

/** As in `Total North`, or in Excel's `North Total`. */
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
/** A number that hardly exceeds one before it says nothing by being near the sum. */
const LEAST_SUM_OVER_LARGEST = 1.5;
const MOST_LINES_LISTED = 100;

/** One column's numbers under one decimal mark. */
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
    return this.#standsOut(value) && Math.abs(value - this.#sum) <= TOLERANCE.sum * Math.abs(value);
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
  shareThat(test: 'isSum' | 'isPastSum' | 'isMean', numbers: RowNumbers): number {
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

  /** How a row sums up the rows that were added, if it does. In a row that is called a total, one sum is enough. */
  judge(caption: string, numbers: RowNumbers): Summary | undefined {
    const sumShare = this.shareThat('isSum', numbers);
    if (sumShare > 0 && NAMES_TOTAL.test(caption)) return 'named total';
    if (sumShare > 0.5) return 'total';
    return NAMES_AVERAGE.test(caption) && this.shareThat('isMean', numbers) > 0.5 ? 'average' : undefined;
  }
}

type Summary = 'named total' | 'total' | 'average';

/** The cell that says what a row is, if any does: its first text. */
const captionOf = (cells: readonly string[]): string => cells.find((cell) => /\p{L}/u.test(cell)) ?? '';

interface Finding {
  readonly row: TextRecord;
  readonly why: string;
  /** The row's own, and those of others like it. */
  readonly lines: readonly number[];
}

/** Rows that sum up those since the last subtotal. As 2 is the sum of 1 and 1, they also need a name or a gap of their own. */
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
    // The subtotal of a single row is no larger than that row, so it is known only by being like an earlier one.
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

  /** From `closingLine` on, the rows are for other rules to judge. */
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

function isFootnote({ row: { cells }, caption }: EdgeRow): boolean {
  const index = cells.findIndex(Boolean);
  return cells.length >= FEWEST_COLUMNS && cells.findLastIndex(Boolean) === index && FOOTNOTE.test(caption);
}

/** The first row and the last few, which may sum up all the others. */
class EdgeRows {
  /** Of the rows in between. The first row is among them unless it is called a summary. */
  readonly sums = new ColumnSums();
  #opening: EdgeRow | undefined;
  readonly #closing: EdgeRow[] = [];
  /** In a table that has these, a closing row that looks like a footnote or an average is one more of them. */
  readonly #inData = { footnotes: false, averages: false };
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
    this.#inData.footnotes ||= isFootnote(edge);
    this.#inData.averages ||= NAMES_AVERAGE.test(edge.caption);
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
    if (isFootnote(edge) && !this.#inData.footnotes)
      return `${describeValue(edge.caption)} stands alone, like a footnote`;
    const summary = this.sums.judge(edge.caption, edge.numbers);
    if (!summary || (summary === 'average' && this.#inData.averages)) return undefined;
    const [what, kind] = summary === 'average' ? ['means', 'averages'] : ['sums', 'totals'];
    return `its numbers are the ${what} of the other rows, so this looks like a row of ${kind}`;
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
    const caption = captionOf(row.cells);
    this.#subtotals.add(row, caption, numbers);
    this.#edgeRows.add({ row, caption, numbers });
    this.#lastLine = row.line;
  }

  /** Refuses a summary among the rows that were added. `areAll` is false when the file has more. */
  check(areAll: boolean): void {
    const atEdges = areAll ? this.#edgeRows.find() : [];
    const subtotals = this.#subtotals.find(areAll ? this.#edgeRows.closingLine : Infinity);
    for (const finding of subtotals ? [subtotals, ...atEdges] : atEdges) this.#refuse(finding);
  }

  /** Refuses a total among the rows that come after those that were added, whose sums are not kept. */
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
