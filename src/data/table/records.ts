// Every format is read into records of text cells, so that one set of rules infers the types for all formats.

import { formatCount } from '../../runtime/wording.js';
import { LIMITS, type TableFile } from './problems.js';

export const LINE_BREAK = /\r\n|\r|\n/;

/** Where a record starts. The offset counts bytes in a file of lines, and rows in any other. */
export type Bookmark = { readonly offset: number; readonly line: number };

export interface TextRecord {
  readonly cells: string[];
  readonly line: number;
  readonly next: Bookmark;
  /** The cells before the `missing` option emptied any. */
  readonly written?: readonly string[];
}

/** Records come a chunk of the file at a time, so that most are read without waiting. */
export type RecordChunks = AsyncGenerator<TextRecord[]>;

/** A file whose format and column names are known. */
export interface Layout {
  /** Only delimited text has a delimiter. */
  readonly delimiter?: string | undefined;
  /** This is false if each row names its own cells, as in JSON and Parquet. Only those formats have lists. */
  readonly hasHeaderRow: boolean;
  /** A column without a name has `''`. Without a header row, names are appended during reading. */
  readonly names: string[];
  readonly dataStart: Bookmark;
  read(start: Bookmark): RecordChunks;
}

/** The name given to the row names of R and the index of pandas, which have none in the file. */
export const ROW_NAMES = 'rownames';

export function checkRowSize(file: TableFile, bytes: number, line: number): void {
  if (bytes <= LIMITS.rowBytes) return;
  const limit = formatCount(LIMITS.rowBytes);
  throw file.error({ line }, `the row is past the limit of ${limit} bytes. Look for a quote that is never closed.`);
}

export function checkColumnCount(file: TableFile, count: number, line?: number): void {
  if (count <= LIMITS.columns) return;
  throw file.error(
    { line },
    `there are ${formatCount(count)} columns, past the limit of ${formatCount(LIMITS.columns)}.`,
  );
}

/** Refuses a small file that would fill the memory, or take hours to read. */
export function checkUnpackedSize(file: TableFile, packedBytes: number, unpackedBytes: number): void {
  if (unpackedBytes <= Math.max(LIMITS.unpackedBytes, LIMITS.unpackedRatio * packedBytes)) return;
  throw file.error(
    {},
    `the file unpacks past the limit of ${LIMITS.unpackedBytes / 1e6} MB or ${LIMITS.unpackedRatio} times its size, ` +
      'whichever is more. If it is not damaged, save the table as plain CSV.',
  );
}
