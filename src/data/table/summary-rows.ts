// Watches for the rows that people add to a table and that would pass for data: totals, averages and footnotes.
import { describeValue } from '../../runtime/wording.js';
import type { NumberReading } from './numbers.js';
import type { TableFile } from './problems.js';
import type { TextRecord } from './records.js';

const SUMMARY_WORD =
  /^(?:(?:grand |sub-? ?)?total(?:s|e|es)?|sum|summe|gesamt|totaal|somme|suma|average|avg|mean|итого|合计|合計|총계)[:.]?$/i;
const LONGEST_SUMMARY_WORD = 12;
/** Totals, averages and a note may all follow the data. */
const CLOSING_ROWS = 3;
/** With fewer rows or columns than these, data could look like a summary by chance. */
const FEWEST_ROWS = 5;
const FEWEST_COLUMNS = 4;

/** One column's numbers under one decimal mark. */
class RunningSum {
  #sum = 0;
  #largest = 0;

  /** Adds the value, and says whether it was the sum of several before it. */
  add(value: number): boolean {
    if (Number.isNaN(value)) return false;
    const size = Math.abs(value);
    const isTotal = size > 1.5 * this.#largest && Math.abs(value - this.#sum) <= 1e-3 * size;
    this.#sum += value;
    this.#largest = Math.max(this.#largest, size);
    return isTotal;
  }
}

interface Suspect {
  readonly rowNumber: number;
  readonly line: number;
  readonly index: number;
  readonly why: string;
  /** False once the like of it has turned out to be common in this table. */
  isRare(): boolean;
}

export class SummaryRowWatch {
  readonly #sums: [RunningSum, RunningSum][] = [];
  readonly #wordCounts = new Map<string, number>();
  #suspects: Suspect[] = [];
  #rowCount = 0;
  #loneCellRows = 0;
  #numberCount = 0;
  #totalCount = 0;

  /** Takes each number of a row, before the row itself. */
  addNumber(index: number, { withPoint, withComma }: NumberReading): void {
    this.#sums[index] ??= [new RunningSum(), new RunningSum()];
    const [point, comma] = this.#sums[index];
    const [isPointTotal, isCommaTotal] = [point.add(withPoint), comma.add(withComma)];
    this.#numberCount++;
    if (isPointTotal || isCommaTotal) this.#totalCount++;
  }

  addRow({ cells, line }: TextRecord): void {
    const rowNumber = this.#rowCount++;
    const index = cells.findIndex(Boolean);
    const cell = cells[index]!;
    const suspect = (why: string, isRare: () => boolean) => {
      this.#suspects = [...this.#suspects.slice(1 - CLOSING_ROWS), { rowNumber, line, index, why, isRare }];
    };
    if (this.#totalCount > this.#numberCount / 2) {
      suspect('its numbers are the sums of those above, so this looks like a row of totals', () => true);
    } else if (cell.length <= LONGEST_SUMMARY_WORD && SUMMARY_WORD.test(cell)) {
      this.#wordCounts.set(cell, (this.#wordCounts.get(cell) ?? 0) + 1);
      suspect(`${describeValue(cell)} looks like the start of a row of totals`, () => this.#wordCounts.get(cell) === 1);
    } else if (cells.length >= FEWEST_COLUMNS && this.#numberCount === 0 && cells.findLastIndex(Boolean) === index) {
      this.#loneCellRows++;
      suspect(
        `${describeValue(cell)} stands alone, like a footnote`,
        () => this.#loneCellRows === this.#closingSuspects().length,
      );
    }
    this.#numberCount = 0;
    this.#totalCount = 0;
  }

  /** Call at the end of the file. */
  check(file: TableFile, names: readonly string[]): void {
    const found = this.#closingSuspects().find(
      ({ isRare, line }) => isRare() && !file.options.keepLines?.includes(line),
    );
    if (!found) return;
    const column = names[found.index]!;
    throw file.error(
      { line: found.line, column },
      (option) =>
        `${found.why}. Leave it out with ${option(file.skipping(found.line))}, ` +
        `or keep it with ${option({ keepLines: [found.line] })}.`,
    );
  }

  #closingSuspects(): Suspect[] {
    return this.#suspects.filter(({ rowNumber }) => rowNumber >= Math.max(FEWEST_ROWS, this.#rowCount - CLOSING_ROWS));
  }
}
