// Finds the row of column names among the first rows of delimited text or of a sheet.
import { readDate } from '../dates.js';
import { isPlainNumber } from '../numbers.js';
import type { TableFile } from '../problems.js';
import { checkColumnCount, type TextRecord } from '../records.js';

const filledOf = (cells: readonly string[]): string[] => cells.filter((cell) => cell.trim() !== '');
const isValue = (cell: string): boolean => isPlainNumber(cell) || readDate(cell) !== undefined;

/** The records that are neither empty nor skipped. */
export function filledRecords(file: TableFile, records: readonly TextRecord[]): TextRecord[] {
  return records.filter(({ cells, line }) => filledOf(cells).length > 0 && !file.options.skipLines?.includes(line));
}

/** Finds the header among `records`, which are the file's first non-empty ones. */
export function findHeaderRow(file: TableFile, records: readonly TextRecord[]): TextRecord {
  const header = chooseHeader(file, records);
  const cells = header.cells.map((cell) => cell.trim().normalize());
  checkColumnCount(file, cells.findLastIndex(Boolean) + 1, header.line);
  return { ...header, cells };
}

function chooseHeader(file: TableFile, records: readonly TextRecord[]): TextRecord {
  const { headerLine } = file.options;
  const header = headerLine ? records.find(({ line }) => line === headerLine) : likeliestHeader(records);
  if (!header) throw file.error({ line: headerLine }, 'there are no column names to be read. Check for stray quotes.');
  if (headerLine) return header;
  const { line } = header;
  if (header !== records[0]) {
    file.note(
      {},
      (option) =>
        `line ${line} is taken as the header, and what is above it is left out. ` +
        `If it is not, name the right line, as in ${option({ headerLine: records[0]!.line })}.`,
    );
  }
  if (header.cells.some((cell) => isPlainNumber(cell) && /[.,]/.test(cell))) {
    file.note({ line }, 'this is taken as the header, but it looks like data. A table needs a row of column names.');
  }
  return header;
}

/** The first row above the data that has about as many distinct names as any other. */
function likeliestHeader(records: readonly TextRecord[]): TextRecord | undefined {
  const width = Math.max(...records.map(({ cells }) => filledOf(cells).length));
  const nameCount = ({ cells }: TextRecord) => new Set(filledOf(cells)).size;
  const firstData = records.findIndex(({ cells }) => filledOf(cells).length >= 0.75 * width && cells.some(isValue));
  const above = firstData < 0 ? records : records.slice(0, firstData);
  const most = Math.max(0, ...above.map(nameCount));
  // Names may be numbers too, such as years. Then nothing above the "data" is wide enough to be the header.
  if (firstData >= 0 && most <= width / 2 && !above.some(({ cells }) => filledOf(cells).length === width)) {
    return records[firstData];
  }
  // One column may lack a name, as an index does.
  return above.find((record) => nameCount(record) >= (most > 3 ? most - 1 : most));
}
