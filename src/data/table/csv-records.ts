// Splits delimited text into records.
import { finished } from 'node:stream/promises';
import { type CsvError, Parser } from 'csv-parse';
import type { TableFile } from './problems.js';
import { type Bookmark, checkRowSize, LINE_BREAK, type RecordChunks, type TextRecord } from './records.js';
import { readText } from './text.js';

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
