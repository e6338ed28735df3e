// A table whose types are known. Its rows can be read any number of times.
import type { MaybePromise } from '../../runtime/promises.js';
import type { SavedState } from '../../runtime/saved-state.js';
import type { Cursor } from '../batch.js';
import { iterate } from '../source.js';
import { type CellReader, cellReader } from './cells.js';
import type { Header } from './header.js';
import type { TypedColumn } from './notation.js';
import type { TableFile } from './problems.js';
import type { ColumnProfile } from './profile.js';
import type { Bookmark, Layout, TextRecord } from './records.js';
import type { RowReader } from './rows.js';
import type { SummaryRowDetector } from './summary-rows.js';
import type { Table, TableColumn, TableRow } from './types.js';

/** The results of the first pass over a file, which later passes reuse. */
export interface Survey {
  readonly file: TableFile;
  readonly layout: Layout;
  readonly header: Header;
  readonly rows: RowReader;
  readonly summaryRows: SummaryRowDetector;
  readonly profiles: readonly ColumnProfile[];
  readonly rowCount: number;
}

export class ScannedTable implements Table {
  readonly header: readonly string[];
  readonly columns: readonly TableColumn[];
  readonly rowCount: number;
  readonly #survey: Survey;
  readonly #header: Header;
  readonly #readers: readonly { readonly name: string; readonly index: number; readonly read: CellReader }[];
  /** Copying this object gives every row the same shape, and treats a name such as `__proto__` as an ordinary key. */
  readonly #blankRow: TableRow;

  constructor(survey: Survey, columns: readonly TypedColumn[]) {
    const { file, layout, header, rowCount } = survey;
    this.header = header.names.filter(Boolean);
    this.rowCount = rowCount;
    this.columns = columns.map(({ name, index, type, profile, unit, decimal, dateOrder }) => {
      const spelledGaps = type === 'number' || type === 'date' ? profile.gapCount : 0;
      const missingCount = rowCount - profile.filledCount + spelledGaps;
      return { name, key: header.keyAt(index), type, missingCount, unit, decimal, dateOrder };
    });
    this.#survey = survey;
    this.#header = header;
    this.#readers = columns.map((column) => ({
      name: column.name,
      index: column.index,
      read: cellReader(file, column, layout.delimiter),
    }));
    this.#blankRow = Object.fromEntries(columns.map(({ name }) => [name, '']));
  }

  column(name: string): TableColumn {
    const wanted = this.#header.find(name);
    const column = this.columns[this.#readers.findIndex(({ index }) => index === wanted)];
    if (column) return column;
    throw this.#survey.file.error(
      { column: this.#header.names[wanted] },
      'this column is both asked for and left out.',
    );
  }

  /** Opens a cursor whose position is a bookmark in the file. */
  open(position?: SavedState): Cursor<TableRow> {
    return this.#open((record) => this.#toRow(record), position);
  }

  withText(names: readonly string[]): AsyncIterable<[TableRow, string[]]> {
    const indexes = names.map((name) => this.#header.find(name));
    const textsOf = ({ cells, written = cells }: TextRecord) => indexes.map((index) => written[index] ?? '');
    return iterate(this.#open((record) => [this.#toRow(record), textsOf(record)]));
  }

  #open<Row>(toRow: (record: TextRecord) => Row, position?: SavedState): Cursor<Row> {
    const { rows, layout } = this.#survey;
    let reached = (position as Bookmark | undefined) ?? layout.dataStart;
    const chunks = rows.read(reached);
    let records: TextRecord[] = [];
    let index = 0;
    const readChunk = async (): Promise<Row | undefined> => {
      const { done, value } = await chunks.next();
      if (done) {
        rows.report();
        return undefined;
      }
      [records, index] = [value, 0];
      return next();
    };
    const next = (): MaybePromise<Row | undefined> => {
      const record = records[index++];
      if (!record) return readChunk();
      reached = record.next;
      return toRow(record);
    };
    return { next, position: () => reached, close: () => chunks.return(undefined).then(() => {}) };
  }

  [Symbol.asyncIterator](): AsyncIterator<TableRow> {
    return iterate(this.open());
  }

  #toRow(record: TextRecord): TableRow {
    const { cells, line } = record;
    if (cells.length > this.#header.names.length) this.#refuseNewColumn(record);
    this.#survey.summaryRows.checkLater(record);
    const row = { ...this.#blankRow };
    for (const { name, index, read } of this.#readers) row[name] = read(cells[index] ?? '', line);
    return row;
  }

  /** In JSON, a new key may appear in any row, including one after the scanned rows. */
  #refuseNewColumn({ cells, line }: TextRecord): void {
    const { file, layout } = this.#survey;
    const index = cells.findLastIndex(Boolean);
    if (index < this.#header.names.length || file.options.columns) return;
    throw file.error(
      { line, column: layout.names[index] },
      (option) =>
        `this column is not in the rows that were scanned. Scan them all with ${option({ inferRows: Infinity })}.`,
    );
  }
}
