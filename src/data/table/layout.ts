// Finds how a file is laid out, from its first lines: the format, the delimiter and the header.

import { parseSample } from './csv-records.js';
import { readDate } from './dates.js';
import { readNumber } from './numbers.js';
import type { TableFile } from './problems.js';
import { type Bookmark, checkColumnCount, checkRowSize, LINE_BREAK, type TextRecord } from './records.js';
import { notTextError, readText } from './text.js';

export interface Layout {
  /** Absent for JSON Lines. */
  readonly delimiter: string | undefined;
  /** A column without a name has `''`. Reading JSON Lines adds names as it meets them. */
  readonly names: string[];
  readonly dataStart: Bookmark;
}

/** In order of preference when they fit equally: commas are the likeliest to be there for another reason. */
const DELIMITERS = ['\t', ';', '|', ','];
const SAMPLE_LINES = 200;
const SAMPLE_BYTES = 2_000_000;
/** Quotes that make no sense speak against a delimiter, though less than its not splitting the rows at all does. */
const MISQUOTING_PENALTY = 0.75;
/** Text may hold a stray control character, but not one in every twenty. */
const MOST_CONTROL_SHARE = 0.05;
const CODE_OF_TAB = 9;
/** A byte-order mark, and the line with which Excel names a delimiter. */
const PREAMBLE = /^\uFEFF*(?:"?sep=([^\r\n"])"?[^\w\r\n]*(?:\r\n|\r|\n))?/i;

export async function findLayout(file: TableFile): Promise<Layout> {
  const sample = await readSample(file);
  const [preamble = '', declared] = PREAMBLE.exec(sample) ?? [];
  const start = { offset: Buffer.byteLength(preamble), line: declared ? 2 : 1 };
  const text = sample.slice(preamble.length);
  if (text.trim() === '') throw file.error({}, 'the file is empty.');
  if (/^\s*\{\s*["}\r\n]/.test(text)) return { delimiter: undefined, names: [], dataStart: start };
  if (/^\s*\[\s*[{[]/.test(text)) {
    throw file.error({}, 'this is one JSON list. Save it as CSV, or as JSON Lines with one object on each line.');
  }

  const given = file.options.delimiter ?? declared;
  const candidates = given ? [given] : DELIMITERS;
  const trials = await Promise.all(candidates.map((delimiter) => tryDelimiter(file, text, delimiter, start)));
  const best = trials.reduce((leader, trial) => (trial.fit > leader.fit ? trial : leader));
  const header = chooseHeader(file, best.records);
  const names = header.cells.map((cell) => cell.trim().normalize());
  checkColumnCount(file, names.findLastIndex(Boolean) + 1, header.line);
  return { delimiter: best.delimiter, names, dataStart: header.next };
}

const looksBinary = (bytes: Uint8Array): boolean =>
  bytes.filter((byte) => byte < CODE_OF_TAB).length > MOST_CONTROL_SHARE * bytes.length;

async function readSample(file: TableFile): Promise<string> {
  const wantedLines = SAMPLE_LINES + (file.options.headerLine ?? 0);
  let sample = '';
  let lineCount = 0;
  for await (const bytes of readText(file, 0)) {
    const text = bytes.toString();
    if (sample === '' && looksBinary(bytes)) throw notTextError(file);
    sample += text;
    lineCount += text.split(LINE_BREAK).length - 1;
    if (lineCount === 0) checkRowSize(file, sample.length, 1);
    else if (lineCount > wantedLines || (sample.length > SAMPLE_BYTES && !file.options.headerLine)) {
      const wholeLines = sample.match(/[^\r\n]*(?:\r\n|\r|\n)/gy) ?? [];
      return wholeLines.slice(0, wantedLines).join('');
    }
  }
  return sample;
}

interface Trial {
  readonly delimiter: string;
  readonly records: readonly TextRecord[];
  readonly fit: number;
}

async function tryDelimiter(file: TableFile, text: string, delimiter: string, start: Bookmark): Promise<Trial> {
  const { records: all, fault } = await parseSample(text, delimiter, start);
  const records = all.filter(
    ({ cells, line }) => filledOf(cells).length > 0 && !file.options.skipLines?.includes(line),
  );
  // The sample may end inside quotes. A real fault is met again, and reported, when the rows are read.
  const penalty = fault === 'text follows a closing quote' ? MISQUOTING_PENALTY : 0;
  return { delimiter, records, fit: fitOf(records) - penalty };
}

const filledOf = (cells: readonly string[]): string[] => cells.filter((cell) => cell.trim() !== '');
const isNumber = (cell: string): boolean => readNumber(cell)?.unit === '';
const isValue = (cell: string): boolean => isNumber(cell) || readDate(cell) !== undefined;

/** High when the rows are of one width, and their cells hold no other delimiter that would have split them. */
function fitOf(records: readonly TextRecord[]): number {
  const rowsByWidth = new Map<number, number>();
  for (const { cells } of records) rowsByWidth.set(cells.length, (rowsByWidth.get(cells.length) ?? 0) + 1);
  const cells = records.flatMap((record) => record.cells.slice(0, 50));
  const unsplitShare = cells.filter((cell) => /[,;\t|]/.test(cell) && !isNumber(cell)).length / cells.length;
  if (unsplitShare > 0) rowsByWidth.delete(1);
  return records.length === 0 ? -1 : Math.max(0, ...rowsByWidth.values()) / records.length - unsplitShare / 2;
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
  if (header.cells.some((cell) => isNumber(cell) && /[.,]/.test(cell))) {
    file.note({ line }, 'this is taken as the header, but it looks like data. A table needs a row of column names.');
  }
  return header;
}

/** The first row above the data that names about as many different things as any does. */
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
