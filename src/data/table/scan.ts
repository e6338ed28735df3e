// Reads a table twice: first to learn its types and refuse what is ambiguous, then row by row as often as is wanted.
import type { MaybePromise } from '../../runtime/promises.js';
import type { SavedState } from '../../runtime/saved-state.js';
import type { Cursor } from '../batch.js';
import { iterate } from '../source.js';
import { type CellReader, cellReader } from './cells.js';
import { Header } from './header.js';
import { inferType } from './infer.js';
import { findLayout, type Layout } from './layout.js';
import { type ProfiledColumn, settleNotation, type TypedColumn } from './notation.js';
import type { TableFile } from './problems.js';
import { ColumnProfile } from './profile.js';
import type { Bookmark, TextRecord } from './records.js';
import { RowReader } from './rows.js';
import { SummaryRowWatch } from './summary-rows.js';
import type { Table, TableColumn, TableRow } from './types.js';

const DEFAULT_INFER_ROWS = 100_000;

/** What the first reading finds, and what later ones go on with. */
interface Survey {
  readonly file: TableFile;
  readonly layout: Layout;
  readonly rows: RowReader;
  readonly summaryRows: SummaryRowWatch;
  readonly profiles: readonly ColumnProfile[];
  readonly rowCount: number;
}

export async function scan(file: TableFile): Promise<ScannedTable> {
  const survey = await surveyRows(file, await findLayout(file));
  const { layout, profiles, rowCount } = survey;
  if (rowCount === 0) throw file.error({}, 'there is a header, but no rows of data.');
  const nameOfUnnamed = (index: number) => (profiles[index]!.filledCount > 0 ? `column ${index + 1}` : '');
  const names = layout.names.map((name, index) => name || nameOfUnnamed(index));
  const header = new Header(file, names);
  return new ScannedTable(survey, header, settleNotation(file, chooseColumns(survey, header), layout.delimiter));
}

async function surveyRows(file: TableFile, layout: Layout): Promise<Survey> {
  const { inferRows = DEFAULT_INFER_ROWS } = file.options;
  const rows = new RowReader(file, layout);
  const summaryRows = new SummaryRowWatch(file, layout.names);
  const profiles: ColumnProfile[] = [];
  let rowCount = 0;
  let isWhole = true;

  for await (const chunk of rows.read()) {
    while (profiles.length < layout.names.length) profiles.push(new ColumnProfile());
    for (const row of chunk.slice(0, inferRows - rowCount)) {
      const numbers = profiles.map((profile, index) => profile.add(row.cells[index] ?? '', row.line));
      summaryRows.add(row, numbers);
    }
    isWhole = rowCount + chunk.length <= inferRows;
    rowCount = Math.min(rowCount + chunk.length, inferRows);
    if (!isWhole) break;
  }
  summaryRows.check(isWhole);
  rows.report();
  return { file, layout, rows, summaryRows, profiles, rowCount };
}

function chooseColumns({ file, layout, profiles }: Survey, header: Header): ProfiledColumn[] {
  const { columns, ignore = [], types = {} } = file.options;
  const ignored = new Set(ignore.flatMap((name) => header.findAll(name)));
  const declaredTypes = new Map(Object.entries(types).map(([name, type]) => [header.find(name), type]));
  const names = columns ?? header.names.filter((name, index) => name !== '' && !ignored.has(index));
  // By place, so that a column which is named in two spellings is read once.
  return [...new Map(names.map((name) => [header.find(name), name]))]
    .filter(([index]) => !ignored.has(index))
    .map(([index, name]) => {
      const profile = profiles[index]!;
      const type = declaredTypes.get(index) ?? inferType(file, name, profile, layout.delimiter === undefined);
      return { name, index, profile, type, isDeclared: declaredTypes.has(index) };
    });
}

export class ScannedTable implements Table {
  readonly header: readonly string[];
  readonly columns: readonly TableColumn[];
  readonly rowCount: number;
  readonly #survey: Survey;
  readonly #header: Header;
  readonly #readers: readonly { readonly name: string; readonly index: number; readonly read: CellReader }[];
  /** Copying it gives every row one shape, and takes a name such as `__proto__` for a name. */
  readonly #blankRow: TableRow;

  constructor(survey: Survey, header: Header, columns: readonly TypedColumn[]) {
    const { file, layout, rowCount } = survey;
    this.header = header.names.filter(Boolean);
    this.rowCount = rowCount;
    this.columns = columns.map(({ name, index, type, profile, shown: { decimal, dateOrder } }) => {
      const spelledGaps = type === 'number' || type === 'date' ? profile.gapCount : 0;
      const missingCount = rowCount - profile.filledCount + spelledGaps;
      return { name, key: header.keyAt(index), type, missingCount, decimal, dateOrder };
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
    const place = this.#header.find(name);
    const column = this.columns[this.#readers.findIndex(({ index }) => index === place)];
    if (column) return column;
    throw this.#survey.file.error({ column: this.#header.names[place] }, 'this column is both asked for and left out.');
  }

  /** Its position is a place in the file. */
  open(position?: SavedState): Cursor<TableRow> {
    const { rows, layout } = this.#survey;
    let reached = (position as Bookmark | undefined) ?? layout.dataStart;
    const chunks = rows.read(reached);
    let records: TextRecord[] = [];
    let index = 0;
    const readChunk = async (): Promise<TableRow | undefined> => {
      const { done, value } = await chunks.next();
      if (done) {
        rows.report();
        return undefined;
      }
      [records, index] = [value, 0];
      return next();
    };
    const next = (): MaybePromise<TableRow | undefined> => {
      const record = records[index++];
      if (!record) return readChunk();
      reached = record.next;
      return this.#toRow(record);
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

  /** JSON Lines may bring a new key at any row. */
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
