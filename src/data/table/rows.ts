// The data rows of a file: its records without the empty, skipped and repeated ones, each as wide as the header.
import type { Layout } from './layout.js';
import { formatCount, LIMITS, type TableFile } from './problems.js';
import { type Bookmark, type RecordChunks, readCsvRecords, readJsonRecords, type TextRecord } from './records.js';

/** Hears of a row that is left out or padded. */
export type Irregularity = (kind: 'header' | 'ragged', line: number) => void;

export async function* readRows(file: TableFile, layout: Layout, start: Bookmark, report?: Irregularity): RecordChunks {
  const { delimiter, names } = layout;
  const { raggedRows } = file.options;
  const skipLines = new Set(file.options.skipLines);
  const namedWidth = names.findLastIndex(Boolean) + 1;

  const isData = (record: TextRecord): boolean => {
    const { cells, line } = record;
    if (skipLines.has(line)) return false;
    let filledWidth = 0;
    for (let index = 0; index < cells.length; index++) {
      const cell = cells[index]!.trim();
      cells[index] = cell;
      if (cell !== '') filledWidth = index + 1;
      if (cell.length <= LIMITS.cellLength) continue;
      const limit = formatCount(LIMITS.cellLength);
      throw file.error({ line, column: names[index] }, `the cell is past the limit of ${limit} characters.`);
    }
    if (filledWidth === 0) return false;
    if (delimiter === undefined) return true;
    if (record.next.line > line + 1) checkQuotes(file, record, delimiter, namedWidth);
    if (namedWidth > 1 && names.every((name, index) => name === (cells[index] ?? ''))) {
      report?.('header', line);
      return false;
    }
    if (cells.length >= namedWidth && filledWidth <= names.length) return true;
    const isShort = cells.length < namedWidth;
    if (raggedRows !== 'skip' && !(raggedRows === 'pad' && isShort)) throw raggedError(file, record, names, namedWidth);
    report?.('ragged', line);
    return raggedRows === 'pad';
  };

  const chunks = delimiter === undefined ? readJsonRecords(file, names, start) : readCsvRecords(file, delimiter, start);
  for await (const records of chunks) yield records.filter(isData);
}

/** Two stray quotes in one column would make a single cell of all the rows between them. */
function checkQuotes(file: TableFile, { cells, line, next }: TextRecord, delimiter: string, width: number): void {
  const lineBreaks = next.line - line - 1;
  const holdsRows = (cell: string) =>
    cell.startsWith('"') && /[\r\n]/.test(cell) && cell.split(delimiter).length > lineBreaks * (width - 1);
  if (width < 2 || !cells.some(holdsRows)) return;
  throw file.error({ line }, `a quote opens here and runs on to line ${next.line - 1}. Close it, or remove it.`);
}

function raggedError(file: TableFile, { cells, line }: TextRecord, names: readonly string[], width: number): Error {
  const count = `the row has ${cells.length} ${cells.length === 1 ? 'cell' : 'cells'}, but the header has ${width}`;
  const isShort = cells.length < width;
  return file.error({ line, column: names[Math.min(cells.length, width - 1)] }, (option) => {
    const cause = isShort
      ? `Fill short rows with gaps with ${option({ raggedRows: 'pad' })}`
      : 'A cell that holds the delimiter needs quotes. Add them';
    return `${count}. ${cause}, or leave out this row with ${option(file.skipping(line))}, or all such with ${option({ raggedRows: 'skip' })}.`;
  });
}
