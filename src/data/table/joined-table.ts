// Joins several files into one table, which has the rows of each file in turn.
import { type MaybePromise, whenReady } from '../../runtime/promises.js';
import type { SavedState } from '../../runtime/saved-state.js';
import type { Cursor } from '../batch.js';
import { iterate } from '../source.js';
import type { ScannedTable } from './scanned-table.js';
import type { Table, TableColumn, TableRow } from './types.js';

type Position = { readonly part: number; readonly inPart: SavedState | null };

/** The parts read the same columns, in the same order and under the same names. */
export class JoinedTable implements Table {
  readonly header: readonly string[];
  readonly columns: readonly TableColumn[];
  readonly rowCount: number;

  constructor(private readonly parts: readonly [ScannedTable, ...ScannedTable[]]) {
    const sumOver = (count: (part: ScannedTable) => number) => parts.reduce((sum, part) => sum + count(part), 0);
    this.header = parts[0].header;
    this.rowCount = sumOver(({ rowCount }) => rowCount);
    this.columns = parts[0].columns.map((column, index) => ({
      ...column,
      missingCount: sumOver(({ columns }) => columns[index]!.missingCount),
      unit: parts.map(({ columns }) => columns[index]!.unit).find(Boolean) ?? '',
    }));
  }

  column(name: string): TableColumn {
    const [first] = this.parts;
    return this.columns[first.columns.indexOf(first.column(name))]!;
  }

  open(position?: SavedState): Cursor<TableRow> {
    const start = (position as Position | undefined) ?? { part: 0, inPart: null };
    let { part } = start;
    let cursor = this.parts[part]!.open(start.inPart ?? undefined);
    const next = (): MaybePromise<TableRow | undefined> =>
      whenReady(cursor.next(), (row) => {
        if (row || part === this.parts.length - 1) return row;
        cursor = this.parts[++part]!.open();
        return next();
      });
    return { next, position: () => ({ part, inPart: cursor.position() ?? null }), close: () => cursor.close() };
  }

  [Symbol.asyncIterator](): AsyncIterator<TableRow> {
    return iterate(this.open());
  }

  withText(names: readonly string[]): AsyncIterable<[TableRow, string[]]> {
    const parts = this.parts.map((part) => part.withText(names));
    return (async function* () {
      for (const part of parts) yield* part;
    })();
  }
}
