// Splits delimited text into records.
import { finished } from 'node:stream/promises';
import { type CsvError, Parser } from 'csv-parse';
import type { TableFile } from '../problems.js';
import { type Bookmark, checkRowSize, LINE_BREAK, type RecordChunks, type TextRecord } from '../records.js';
import type { TableOptions } from '../types.js';
import { readText } from './text.js';

export interface Dialect {
  readonly delimiter: string;
  readonly quotes: TableOptions['quotes'];
}

/** Collects each record with its position. csv-parse's `on_record` would copy a context for each, at twice the cost. */
class RecordParser extends Parser {
  /** The end of the last record. */
  reached: Bookmark;
  readonly #startOffset: number;
  readonly #records: TextRecord[] = [];
  #counted = { lines: 0, emptyLines: 0 };

  constructor({ delimiter, quotes }: Dialect, start: Bookmark, keepsBlankLines = false) {
    super({
      delimiter,
      quote: quotes === 'text' ? false : '"',
      record_delimiter: ['\r\n', '\n', '\r'],
      relax_column_count: true,
      relax_quotes: true,
      skip_empty_lines: !keepsBlankLines,
      ltrim: delimiter !== ' ',
      // Many programs write tab-separated text with no quoting. Without `rtrim`, text may follow a closing quote.
      rtrim: delimiter !== ' ' && delimiter !== '\t',
    });
    this.reached = start;
    this.#startOffset = start.offset;
  }

  /** The line on which the current record starts. */
  get nextLine(): number {
    return this.reached.line + this.info.empty_lines - this.#counted.emptyLines;
  }

  override push(cells: string[] | null): boolean {
    if (cells === null) return super.push(null);
    const { bytes, lines, empty_lines: emptyLines } = this.info;
    const line = this.nextLine;
    const skipped = line - this.reached.line;
    // csv-parse counts a quoted CRLF as two lines, so the lines of a multi-line record are counted here.
    const lineCount = lines - this.#counted.lines - skipped === 1 ? 1 : cells.join().split(LINE_BREAK).length;
    this.#counted = { lines, emptyLines };
    // Otherwise csv-parse builds and drops an error for each record of another width than the first, at six times the
    // cost.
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

/** Parses text that is in memory, and returns its records up to any quoting error. */
export async function parseSample(
  text: string,
  dialect: Dialect,
  start: Bookmark,
): Promise<{ records: TextRecord[]; fault: QuoteFault | undefined }> {
  const parser = new RecordParser(dialect, start);
  const fault = await outcomeOf(parser.end(text));
  return { records: parser.takeRecords(), fault };
}

/** A dialect, and how many names its header has. */
type Shape = Dialect & { readonly width: number };

export async function* readCsvRecords(file: TableFile, shape: Shape, start: Bookmark): RecordChunks {
  // In a table of one column, a blank line is a row of gaps.
  const parser = new RecordParser(shape, start, shape.width === 1 && file.options.emptyRows === 'keep');
  const takeRecords = (): TextRecord[] => {
    const records = parser.takeRecords();
    for (const record of records) if (record.next.line > record.line + 1) checkQuotes(file, shape, record);
    return records;
  };
  const outcome = outcomeOf(parser);
  let { offset } = start;
  for await (const text of readText(file, offset)) {
    const failure = await new Promise((resolve) => parser.write(text, resolve));
    if (failure) break;
    yield takeRecords();
    offset += text.length;
    checkRowSize(file, offset - parser.reached.offset, parser.nextLine);
  }
  parser.end();
  const fault = await outcome;
  yield takeRecords();
  if (!fault) return;
  throw file.error(
    { line: parser.nextLine },
    (option) =>
      `${fault}. Put the whole cell in quotes, and write each quote inside it twice (""). ` +
      `If this file never puts cells in quotes, pass ${option({ quotes: 'text' })}.`,
  );
}

/** Two lines of two cells each are often one quoted paragraph with commas in it. Three lines of three seldom are. */
const FEWEST_LINES_AND_CELLS = 3;

/** Two stray quotes in one column would make a single cell of all the rows between them. */
function checkQuotes(file: TableFile, { delimiter, quotes, width }: Shape, { cells, line, next }: TextRecord): void {
  if (quotes || width < 2 || file.options.skipLines?.includes(line)) return;
  const lines = cells.join(delimiter).split(LINE_BREAK);
  const hasStrayQuote = cells.some((cell) => cell.startsWith('"') && LINE_BREAK.test(cell));
  const couldBeProse = !hasStrayQuote && delimiter !== '\t' && Math.min(width, lines.length) < FEWEST_LINES_AND_CELLS;
  if (couldBeProse || lines.some((text) => text.split(delimiter).length !== cells.length)) return;
  throw file.error(
    { line },
    (option) =>
      `a quote opens here and runs on to line ${next.line - 1}, though each of those lines could be a row. ` +
      `Pass ${option({ quotes: 'text' })} if they are rows, or ${option({ quotes: 'csv' })} if they are one.`,
  );
}
