// Finds the dialect of CSV and similar formats from a file's first lines: the delimiter, the use of quotes, and the
// header.
import { isPlainNumber } from '../numbers.js';
import type { TableFile } from '../problems.js';
import { type Bookmark, type Layout, LINE_BREAK, ROW_NAMES, type TextRecord } from '../records.js';
import { type Dialect, parseSample, readCsvRecords } from './csv-records.js';
import { filledRecords, findHeaderRow } from './header-row.js';

/** If several fit equally, the first wins. The comma is last, because it most often appears inside cells. */
const DELIMITERS = ['\t', ';', '|', ','];
/** Invalid quoting counts against a delimiter, though less than failing to split the rows does. */
const MISQUOTING_PENALTY = 0.75;
/** A byte-order mark, and the line with which Excel names a delimiter. */
const PREAMBLE = /^\uFEFF*(?:"?sep=([^\r\n"])"?[^\w\r\n]*(?:\r\n|\r|\n))?/i;
/** The header that R's `write.table` writes by default. */
const QUOTED_NAMES_BETWEEN_SPACES = /^"[^"\r\n]*"(?: "[^"\r\n]*")+[\r\n]/;

export async function delimitedLayout(file: TableFile, sample: string): Promise<Layout> {
  const [preamble = '', declared] = PREAMBLE.exec(sample) ?? [];
  const start = { offset: Buffer.byteLength(preamble), line: declared ? 2 : 1 };
  const text = sample.slice(preamble.length);
  const given = file.options.delimiter ?? declared ?? (QUOTED_NAMES_BETWEEN_SPACES.test(text) ? ' ' : undefined);
  const trials = await Promise.all((given ? [given] : DELIMITERS).map((each) => tryDelimiter(file, text, each, start)));
  const { dialect, records } = trials.reduce((leader, trial) => (trial.fit > leader.fit ? trial : leader));

  const { cells: names, line, next: dataStart } = findHeaderRow(file, records);
  const rows = records.filter((record) => record.line > line);
  const firstRowText = text.split(LINE_BREAK)[(rows[0]?.line ?? 0) - start.line] ?? '';
  if (startWithRowNames(rows, names.length, dialect.delimiter === '\t' || firstRowText.startsWith('"'))) {
    file.note({ line }, `the header is one name short, so the first column is taken as row names, "${ROW_NAMES}".`);
    names.unshift(ROW_NAMES);
  }
  const shape = { ...dialect, width: names.findLastIndex(Boolean) + 1 };
  const read = (from: Bookmark) => readCsvRecords(file, shape, from);
  return { delimiter: dialect.delimiter, hasHeaderRow: true, names, dataStart, read };
}

interface Trial {
  readonly dialect: Dialect;
  readonly records: readonly TextRecord[];
  readonly fit: number;
}

async function tryDelimiter(file: TableFile, text: string, delimiter: string, start: Bookmark): Promise<Trial> {
  const dialect = { delimiter, quotes: file.options.quotes };
  const { records: all, fault } = await parseSample(text, dialect, start);
  const records = filledRecords(file, all);
  // The sample may end inside quotes. A real quoting error is reported later, when the rows are read.
  const penalty = fault === 'text follows a closing quote' ? MISQUOTING_PENALTY : 0;
  return { dialect, records, fit: fitOf(records) - penalty };
}

/** Scores a delimiter. The score is high if the rows have one width, and their cells hold no other delimiter. */
function fitOf(records: readonly TextRecord[]): number {
  const rowsByWidth = new Map<number, number>();
  for (const { cells } of records) rowsByWidth.set(cells.length, (rowsByWidth.get(cells.length) ?? 0) + 1);
  const cells = records.flatMap((record) => record.cells.slice(0, 50));
  const unsplitShare = cells.filter((cell) => /[,;\t|]/.test(cell) && !isPlainNumber(cell)).length / cells.length;
  if (unsplitShare > 0) rowsByWidth.delete(1);
  return records.length === 0 ? -1 : Math.max(0, ...rowsByWidth.values()) / records.length - unsplitShare / 2;
}

/**
 * R's `write.table` starts each row with a name that the header has no cell for. A stray delimiter in every row gives
 * the same widths, so the first cells must also number the rows, or be distinct and either quoted or tab-separated.
 */
function startWithRowNames(rows: readonly TextRecord[], nameCount: number, areCellsWhole: boolean): boolean {
  if (!rows.every(({ cells }) => cells.length === nameCount + 1) || !rows.some(({ cells }) => cells.at(-1)))
    return false;
  const firstCells = rows.map(({ cells }) => cells[0]);
  const countRows = rows.length > 1 && firstCells.every((cell, index) => cell === String(index + 1));
  return countRows || (areCellsWhole && new Set(firstCells).size === rows.length);
}
