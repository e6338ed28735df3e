// The data rows of a file: its records without the empty, skipped and repeated ones. Cells are trimmed, and a gap is
// ''.

import { formatCount } from '../../runtime/wording.js';
import { LIMITS, type TableFile } from './problems.js';
import type { Bookmark, Layout, RecordChunks, TextRecord } from './records.js';

/** Why a row is left out or padded. */
type Irregularity = 'header' | 'ragged';

export class RowReader {
  readonly #file: TableFile;
  readonly #layout: Layout;
  readonly #skipLines: ReadonlySet<number>;
  readonly #missing: ReadonlySet<string>;
  /** The width of the header, without its trailing empty cells. */
  readonly #width: number;
  readonly #unreported = new Map<Irregularity, { readonly firstLine: number; count: number }>();
  /** A file is read many times, and each row is reported once. */
  #lastIrregularLine = 0;

  constructor(file: TableFile, layout: Layout) {
    this.#file = file;
    this.#layout = layout;
    this.#skipLines = new Set(file.options.skipLines);
    this.#missing = new Set(file.options.missing);
    this.#width = layout.names.findLastIndex(Boolean) + 1;
  }

  async *read(start: Bookmark = this.#layout.dataStart): RecordChunks {
    const keepsEmpty = this.#file.options.emptyRows === 'keep';
    // Spreadsheets leave empty rows below a table, so an empty row is kept only if a filled row follows.
    let waiting: TextRecord[] = [];
    for await (const records of this.#layout.read(start)) {
      const rows: TextRecord[] = [];
      for (const record of records) {
        if (this.#skipLines.has(record.line)) continue;
        const filledWidth = this.#trim(record);
        if (filledWidth === 0) {
          if (keepsEmpty) (this.#layout.hasHeaderRow ? waiting : rows).push(record);
        } else if (!this.#layout.hasHeaderRow || this.#isData(record, filledWidth)) {
          for (const empty of waiting) rows.push(empty);
          if (waiting.length > 0) waiting = [];
          rows.push(this.#missing.size > 0 ? this.#withGaps(record) : record);
        }
      }
      yield rows;
    }
  }

  /** Warns of the rows that were left out or padded since the last call. */
  report(): void {
    const raggedAction = this.#file.options.raggedRows === 'pad' ? 'filled with gaps' : 'left out';
    for (const [kind, { firstLine, count }] of this.#unreported) {
      const what = kind === 'header' ? 'repeats the header, and is left out' : `is ragged, and is ${raggedAction}`;
      const others = count > 1 ? `, with ${formatCount(count - 1)} more like it` : '';
      this.#file.note({ line: firstLine }, `this row ${what}${others}.`);
    }
    this.#unreported.clear();
  }

  #isData(record: TextRecord, filledWidth: number): boolean {
    const { cells, line } = record;
    const { names } = this.#layout;
    if (this.#width > 1 && names.every((name, index) => name === (cells[index] ?? ''))) {
      this.#count('header', line);
      return false;
    }

    const isShort = cells.length < this.#width;
    if (!isShort && filledWidth <= names.length) return true;
    const { raggedRows } = this.#file.options;
    const isPadded = raggedRows === 'pad' && isShort;
    if (!isPadded && raggedRows !== 'skip') throw this.#raggedError(record);
    this.#count('ragged', line);
    return isPadded;
  }

  /** Trims each cell, and returns the row's width without its trailing empty cells. */
  #trim({ cells, line }: TextRecord): number {
    let filledWidth = 0;
    for (let index = 0; index < cells.length; index++) {
      const cell = cells[index]!.trim();
      if (cell.length > LIMITS.cellLength) {
        const location = { line, column: this.#layout.names[index] };
        throw this.#file.error(location, `the cell is past the limit of ${formatCount(LIMITS.cellLength)} characters.`);
      }
      cells[index] = cell;
      if (cell !== '') filledWidth = index + 1;
    }
    return filledWidth;
  }

  #withGaps(record: TextRecord): TextRecord {
    const { cells: written, line, next } = record;
    return { cells: written.map((cell) => (this.#missing.has(cell) ? '' : cell)), line, next, written };
  }

  #count(kind: Irregularity, line: number): void {
    if (line <= this.#lastIrregularLine) return;
    this.#lastIrregularLine = line;
    const tally = this.#unreported.get(kind);
    if (tally) tally.count++;
    else this.#unreported.set(kind, { firstLine: line, count: 1 });
  }

  #raggedError({ cells: { length }, line }: TextRecord): Error {
    const column = this.#layout.names[Math.min(length, this.#width - 1)];
    return this.#file.error({ line, column }, (option) => {
      const remedy =
        length < this.#width
          ? `Fill short rows with gaps with ${option({ raggedRows: 'pad' })}`
          : 'A cell that holds the delimiter needs quotes. Add them';
      return (
        `the row has ${length} ${length === 1 ? 'cell' : 'cells'}, but the header has ${this.#width}. ${remedy}, ` +
        `or leave out this row with ${option(this.#file.skipping(line))}, or all such with ${option({ raggedRows: 'skip' })}.`
      );
    });
  }
}
