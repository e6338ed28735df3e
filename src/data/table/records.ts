// Splits text into records of cells, each with its line and with the place where reading can go on after it.
import { finished } from 'node:stream/promises';
import { type CsvError, Parser } from 'csv-parse';
import { messageOf } from '../../runtime/errors.js';
import { formatCount, LIMITS, type TableFile } from './problems.js';
import { readText } from './text.js';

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

/** csv-parse, collecting each record with its place. Its own `on_record` copies a context for each, at twice the cost. */
class RecordParser extends Parser {
  /** The end of the last record. */
  reached: Bookmark;
  readonly #startOffset: number;
  readonly #records: TextRecord[] = [];
  #counted = { lines: 0, emptyLines: 0 };

  constructor(delimiter: string, start: Bookmark) {
    super({
      delimiter,
      record_delimiter: ['\r\n', '\n', '\r'],
      relax_column_count: true,
      relax_quotes: true,
      skip_empty_lines: true,
      trim: true,
    });
    this.reached = start;
    this.#startOffset = start.offset;
  }

  /** Where the record that is being read starts. */
  get nextLine(): number {
    return this.reached.line + this.info.empty_lines - this.#counted.emptyLines;
  }

  override push(cells: string[] | null): boolean {
    if (cells === null) return super.push(null);
    const { bytes, lines, empty_lines: emptyLines } = this.info;
    const line = this.nextLine;
    const skipped = line - this.reached.line;
    // csv-parse counts a quoted CRLF as two lines, so those of a longer record are counted here.
    const lineCount = lines - this.#counted.lines - skipped === 1 ? 1 : cells.join().split(LINE_BREAK).length;
    this.#counted = { lines, emptyLines };
    // Otherwise it builds and drops an error for each record that is not as wide as the first, at six times the cost.
    (this.info as { records: number }).records = 0;
    this.reached = { offset: this.#startOffset + bytes, line: line + lineCount };
    this.#records.push({ cells, line, next: this.reached });
    return true;
  }

  takeRecords(): TextRecord[] {
    return this.#records.splice(0);
  }
}

/** What is wrong with the quotes, where parsing stopped at them. */
type QuoteFault = 'a quote is never closed' | 'text follows a closing quote';

async function outcomeOf(parser: RecordParser): Promise<QuoteFault | undefined> {
  const error = await finished(parser.resume()).catch((thrown: CsvError) => thrown);
  if (!error) return undefined;
  return error.code === 'CSV_QUOTE_NOT_CLOSED' ? 'a quote is never closed' : 'text follows a closing quote';
}

/** The records of some text that is at hand, up to any fault. */
export async function parseSample(
  text: string,
  delimiter: string,
  start: Bookmark,
): Promise<{ records: TextRecord[]; fault: QuoteFault | undefined }> {
  const parser = new RecordParser(delimiter, start);
  const fault = await outcomeOf(parser.end(text));
  return { records: parser.takeRecords(), fault };
}

export async function* readCsvRecords(file: TableFile, delimiter: string, start: Bookmark): RecordChunks {
  const parser = new RecordParser(delimiter, start);
  const outcome = outcomeOf(parser);
  let { offset } = start;
  for await (const text of readText(file, offset)) {
    const failure = await new Promise((resolve) => parser.write(text, resolve));
    if (failure) break;
    yield parser.takeRecords();
    offset += text.length;
    checkRowSize(file, offset - parser.reached.offset, parser.nextLine);
  }
  parser.end();
  const fault = await outcome;
  yield parser.takeRecords();
  if (!fault) return;
  const line = parser.nextLine;
  throw file.error({ line }, `${fault}. Put the whole cell in quotes, and write each quote inside it twice ("").`);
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
      cells[places.get(name)!] = cellOf(value);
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

function cellOf(value: unknown): string {
  if (value === null) return '';
  return typeof value === 'string' ? value : JSON.stringify(value);
}

/** A string, or a whole number after a key that has more digits than a double keeps. */
const STRING_OR_LONG_INTEGER = /"[^"\\]*(?:\\.[^"\\]*)*"|:\s*(\d{16,})(?=\s*[,}])/g;

/** `JSON.parse` would round two such codes to one. */
function withLongIntegersQuoted(json: string): string {
  if (!/:\s*\d{16}/.test(json)) return json;
  return json.replace(STRING_OR_LONG_INTEGER, (token, digits?: string) => (digits ? `:"${digits}"` : token));
}

function parseObject(file: TableFile, text: string, line: number): object {
  let fault = 'it is not an object';
  try {
    const value: unknown = JSON.parse(withLongIntegersQuoted(text));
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
