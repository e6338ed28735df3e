// A file as records of cells, each with its line and with the place where reading can go on after it.
import { formatCount, LIMITS, type TableFile } from './problems.js';

export const LINE_BREAK = /\r\n|\r|\n/;

/** The start of a record. */
export type Bookmark = { readonly offset: number; readonly line: number };

export interface TextRecord {
  readonly cells: string[];
  readonly line: number;
  readonly next: Bookmark;
}

/** Records come a chunk of the file at a time, so that most are read without waiting. */
export type RecordChunks = AsyncGenerator<TextRecord[]>;

export function checkRowSize(file: TableFile, bytes: number, line: number): void {
  if (bytes <= LIMITS.rowBytes) return;
  const limit = formatCount(LIMITS.rowBytes);
  throw file.error({ line }, `the row is past the limit of ${limit} bytes. Look for a quote that is never closed.`);
}

export function checkColumnCount(file: TableFile, count: number, line: number): void {
  if (count <= LIMITS.columns) return;
  throw file.error(
    { line },
    `there are ${formatCount(count)} columns, past the limit of ${formatCount(LIMITS.columns)}.`,
  );
}
