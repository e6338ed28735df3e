// Splits text into records of cells, each with its line and with the place where reading can go on after it.
import { finished } from 'node:stream/promises';
import { type CsvError, type Options, parse } from 'csv-parse';
import { messageOf } from '../../runtime/errors.js';
import { formatCount, LIMITS, type TableFile } from './problems.js';
import { readText } from './text.js';

/** The start of a record. */
export type Bookmark = { readonly offset: number; readonly line: number };

export interface TextRecord {
  readonly cells: string[];
  readonly line: number;
  readonly next: Bookmark;
}

/** Records come a chunk of the file at a time, so that most are read without waiting. */
export type RecordChunks = AsyncGenerator<TextRecord[]>;

export const csvDialect = (delimiter: string): Options => ({
  delimiter,
  record_delimiter: ['\r\n', '\n', '\r'],
  relax_column_count: true,
  relax_quotes: true,
  trim: true,
});

/** Gives an `on_record` that collects records. csv-parse counts a quoted CRLF as two lines, so lines are counted here. */
export function recordCollector(start: Bookmark, records: TextRecord[]): NonNullable<Options['on_record']> {
  let { line } = start;
  let parserLines = 0;
  return (cells, { bytes, lines }) => {
    const lineCount = lines === parserLines + 1 ? 1 : cells.join().split(/\r\n|\r|\n/).length;
    records.push({ cells, line, next: { offset: start.offset + bytes, line: line + lineCount } });
    line += lineCount;
    parserLines = lines;
    return null;
  };
}

export async function* readCsvRecords(file: TableFile, delimiter: string, start: Bookmark): RecordChunks {
  const records: TextRecord[] = [];
  const parser = parse({ ...csvDialect(delimiter), on_record: recordCollector(start, records) });
  const outcome = finished(parser.resume()).catch((error: CsvError) => error);
  let reached = start;
  let offset = start.offset;
  const takeRecords = () => {
    reached = records.at(-1)?.next ?? reached;
    return records.splice(0);
  };
  for await (const text of readText(file, start.offset)) {
    const failure = await new Promise((resolve) => parser.write(text, resolve));
    if (failure) break;
    yield takeRecords();
    offset += text.length;
    checkRowSize(file, offset - reached.offset, reached.line);
  }
  parser.end();
  const error = await outcome;
  yield takeRecords();
  if (!error) return;
  const fault = error.code === 'CSV_QUOTE_NOT_CLOSED' ? 'a quote is never closed' : 'text follows a closing quote';
  throw file.error(reached, `${fault}. Put the whole cell in quotes, and write each quote inside it twice ("").`);
}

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

/** A key that has not been seen before is added to `names`. */
export async function* readJsonRecords(file: TableFile, names: string[], start: Bookmark): RecordChunks {
  const places = new Map(names.map((name, place) => [name, place]));
  let { offset, line } = start;
  const toRecord = (text: string): TextRecord => {
    const cells: string[] = [];
    const isSkipped = text.trim() === '' || file.options.skipLines?.includes(line);
    for (const [key, value] of Object.entries(isSkipped ? {} : parseObject(file, text, line))) {
      const name = key.trim().normalize();
      if (!places.has(name)) places.set(name, names.push(name) - 1);
      checkColumnCount(file, names.length, line);
      cells[places.get(name)!] = typeof value === 'string' ? value : value === null ? '' : JSON.stringify(value);
    }
    offset += Buffer.byteLength(text);
    return { cells: Array.from(names, (_, place) => cells[place] ?? ''), line, next: { offset, line: ++line } };
  };

  let unfinished = '';
  for await (const text of readText(file, start.offset)) {
    // A carriage return at the end of a chunk waits, as a line feed may follow.
    const lines = (unfinished + text.toString()).match(/[^\r\n]*(?:\r\n|\n|\r)|[^\r\n]+/g) ?? [];
    unfinished = lines.at(-1)?.endsWith('\n') ? '' : (lines.pop() ?? '');
    yield lines.map(toRecord);
    checkRowSize(file, unfinished.length, line);
  }
  if (unfinished !== '') yield [toRecord(unfinished)];
}

function parseObject(file: TableFile, text: string, line: number): object {
  let fault = 'it is not an object';
  try {
    const value: unknown = JSON.parse(text);
    if (typeof value === 'object' && value !== null && !Array.isArray(value)) return value;
  } catch (error) {
    fault = messageOf(error);
  }
  throw file.error(
    { line },
    (option) =>
      `JSON Lines needs one whole object on each line (${fault}). Mend it, or pass ${option(file.skipping(line))}.`,
  );
}
