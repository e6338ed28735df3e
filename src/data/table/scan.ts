// Reads a table twice: first to learn its types and refuse what is ambiguous, then row by row as often as is wanted.
import type { MaybePromise } from '../../runtime/promises.js';
import type { SavedState } from '../../runtime/saved-state.js';
import type { Cursor } from '../batch.js';
import { iterate } from '../source.js';
import { cellReader } from './cells.js';
import { Header } from './header.js';
import { inferColumns, type ProfiledColumn, type TypedColumn } from './infer.js';
import { findLayout, type Layout } from './layout.js';
import { formatCount, type TableFile } from './problems.js';
import { ColumnProfile } from './profile.js';
import type { Bookmark, TextRecord } from './records.js';
import { readRows } from './rows.js';
import { SummaryRowWatch } from './summary-rows.js';
import type { Table, TableColumn, TableRow } from './types.js';

const DEFAULT_INFER_ROWS = 100_000;

export async function scan(file: TableFile): Promise<ScannedTable> {
  const layout = await findLayout(file);
  const { profiles, rowCount } = await profileRows(file, layout);
  if (rowCount === 0) throw file.error({}, 'there is a header, but no rows of data.');
  const names = layout.names.map(
    (name, index) => name || (profiles[index]!.filledCount > 0 ? `column ${index + 1}` : ''),
  );
  const header = new Header(file, names);
  const columns = inferColumns(file, chooseColumns(file, header, profiles), rowCount, layout.delimiter);
  return new ScannedTable(file, layout, header, columns, rowCount);
}

async function profileRows(file: TableFile, layout: Layout): Promise<{ profiles: ColumnProfile[]; rowCount: number }> {
  const { inferRows = DEFAULT_INFER_ROWS, raggedRows } = file.options;
  const missing = new Set(['', ...(file.options.missing ?? [])]);
  const profiles: ColumnProfile[] = [];
  const watch = new SummaryRowWatch();
  const irregular = { header: [] as number[], ragged: [] as number[] };
  let rowCount = 0;
  let isWhole = true;

  for await (const rows of readRows(file, layout, layout.dataStart, (kind, line) => irregular[kind].push(line))) {
    while (profiles.length < layout.names.length) profiles.push(new ColumnProfile());
    isWhole = rowCount + rows.length <= inferRows;
    for (const row of isWhole ? rows : rows.slice(0, inferRows - rowCount)) {
      for (let index = 0; index < profiles.length; index++) {
        const cell = row.cells[index] ?? '';
        const number = missing.has(cell) ? undefined : profiles[index]!.add(cell, row.line);
        if (number) watch.addNumber(index, number);
      }
      watch.addRow(row);
      rowCount++;
    }
    if (!isWhole) break;
  }

  if (isWhole) watch.check(file, layout.names);
  const noteLines = ([line, ...others]: readonly number[], what: string) => {
    if (line)
      file.note({ line }, `${what}${others.length > 0 ? `, with ${formatCount(others.length)} more like it` : ''}.`);
  };
  noteLines(irregular.header, 'this row repeats the header, and is left out');
  noteLines(irregular.ragged, `this row is ragged, and is ${raggedRows === 'pad' ? 'filled with gaps' : 'left out'}`);
  return { profiles, rowCount };
}

function chooseColumns(file: TableFile, header: Header, profiles: readonly ColumnProfile[]): ProfiledColumn[] {
  const { columns, ignore = [], types = {} } = file.options;
  const ignored = new Set(ignore.flatMap((name) => header.findAll(name)));
  const declared = new Map(Object.entries(types).map(([name, type]) => [header.find(name), type]));
  return (columns ?? header.names.filter((name, index) => name !== '' && !ignored.has(index)))
    .map((name) => ({ name, index: header.find(name) }))
    .filter(({ index }) => !ignored.has(index))
    .map(({ name, index }) => ({
      name,
      key: header.keyAt(index),
      index,
      profile: profiles[index]!,
      declaredType: declared.get(index),
    }));
}

export class ScannedTable implements Table {
  readonly header: readonly string[];
  readonly columns: readonly TableColumn[];
  readonly rowCount: number;
  readonly #header: Header;
  readonly #byPlace: ReadonlyMap<number, TableColumn>;
  readonly #file: TableFile;
  readonly #layout: Layout;
  readonly #toRow: (record: TextRecord) => TableRow;

  constructor(file: TableFile, layout: Layout, header: Header, columns: readonly TypedColumn[], rowCount: number) {
    this.header = header.names.filter(Boolean);
    this.#header = header;
    this.#byPlace = new Map(columns.map(({ index, summary }) => [index, summary]));
    this.columns = columns.map(({ summary }) => summary);
    this.rowCount = rowCount;
    this.#file = file;
    this.#layout = layout;
    const readers = columns.map((column) => ({
      name: column.summary.name,
      index: column.index,
      read: cellReader(file, column, layout.delimiter),
    }));
    const blank: TableRow = Object.fromEntries(readers.map(({ name }) => [name, '']));
    const width = layout.names.length;
    this.#toRow = ({ cells, line }) => {
      const lateKey = file.options.columns ? -1 : cells.findLastIndex((cell, index) => index >= width && cell !== '');
      if (lateKey >= 0) {
        throw file.error(
          { line, column: layout.names[lateKey] },
          (option) =>
            `this column is not in the rows that were scanned. Scan them all with ${option({ inferRows: Infinity })}.`,
        );
      }
      const row = { ...blank };
      for (const { name, index, read } of readers) row[name] = read(cells[index] ?? '', line);
      return row;
    };
  }

  column(name: string): TableColumn {
    const place = this.#header.find(name);
    const column = this.#byPlace.get(place);
    if (!column)
      throw this.#file.error({ column: this.#header.names[place] }, 'this column is both asked for and left out.');
    return column;
  }

  /** Its position is a place in the file. */
  open(position?: SavedState): Cursor<TableRow> {
    let reached = (position as Bookmark | undefined) ?? this.#layout.dataStart;
    const chunks = readRows(this.#file, this.#layout, reached);
    let records: TextRecord[] = [];
    let index = 0;
    const next = (): MaybePromise<TableRow | undefined> => {
      const record = records[index++];
      if (record) {
        reached = record.next;
        return this.#toRow(record);
      }
      return chunks.next().then(({ done, value }) => {
        if (done) return undefined;
        [records, index] = [value, 0];
        return next();
      });
    };
    return { next, position: () => reached, close: () => chunks.return(undefined).then(() => {}) };
  }

  [Symbol.asyncIterator](): AsyncIterator<TableRow> {
    return iterate(this.open());
  }
}
