// Makes records of the formats whose rows hold typed values: JSON, workbooks and Parquet.
import { LIMITS, type TableFile } from '../problems.js';
import { type Bookmark, checkColumnCount, type Layout, type RecordChunks, type TextRecord } from '../records.js';
import { cellOf, forEachField } from '../values.js';
import { filledRecords, findHeaderRow } from './header-row.js';

const ROWS_IN_CHUNK = 1000;
export const FIRST_ROW: Bookmark = { offset: 0, line: 1 };

/** The columns of a format in which each row names its own cells. They are added as they are met. */
export class NamedCells {
  readonly names: string[] = [];
  readonly #indexes = new Map<string, number>();

  constructor(private readonly file: TableFile) {}

  indexOf(name: string, line?: number): number {
    if (!this.#indexes.has(name)) {
      this.#indexes.set(name, this.names.push(name) - 1);
      checkColumnCount(this.file, this.names.length, line);
    }
    return this.#indexes.get(name)!;
  }

  cellsOf(row: object, line: number): string[] {
    const cells = this.names.map(() => '');
    forEachField(row, (name, value) => {
      cells[this.indexOf(name, line)] = cellOf(value);
    });
    return cells;
  }
}

/** The record of the row at `index`, counted from 0. */
const recordAt = (index: number, cells: string[]): TextRecord => ({
  cells,
  line: index + 1,
  next: { offset: index + 1, line: index + 2 },
});

/** The records of the rows from the index `start` to the one before `end`. */
export async function* readRows(start: number, end: number, cellsAt: (index: number) => string[]): RecordChunks {
  for (let first = start; first < end; first += ROWS_IN_CHUNK) {
    const length = Math.min(ROWS_IN_CHUNK, end - first);
    yield Array.from({ length }, (_, index) => recordAt(first + index, cellsAt(first + index)));
  }
}

/** The layout of a grid of values in memory, whose header is among its first rows. */
export function gridLayout<Value>(
  file: TableFile,
  grid: readonly (readonly Value[])[],
  toCell: (value: Value) => string,
): Layout {
  const cellsAt = (index: number) => grid[index]!.map(toCell);
  const length = Math.min(grid.length, LIMITS.linesAboveHeader + (file.options.headerLine ?? 0));
  const firstRecords = Array.from({ length }, (_, index) => recordAt(index, cellsAt(index)));
  const { cells: names, next: dataStart } = findHeaderRow(file, filledRecords(file, firstRecords));
  return { hasHeaderRow: true, names, dataStart, read: ({ offset }) => readRows(offset, grid.length, cellsAt) };
}
