// JSON Lines, which is streamed, and JSON arrays, which are parsed whole.
import { messageOf } from '../../../runtime/errors.js';
import { formatCount } from '../../../runtime/wording.js';
import { LIMITS, type TableFile } from '../problems.js';
import { type Bookmark, checkRowSize, type Layout, type RecordChunks, type TextRecord } from '../records.js';
import { cellOf, isPlainObject } from '../values.js';
import { readText } from './text.js';
import { FIRST_ROW, gridLayout, NamedCells, readRows } from './typed-rows.js';

/** `\s` also matches a byte-order mark. */
const OBJECT_START = /^\s*\{\s*["}\r\n]/;
/** JSON has no comments or fences, but a message about them should not speak of CSV. */
const OBJECT_AFTER_COMMENT = /^\s*(?:#|\/\/|```).*\s+\{"/;
const ARRAY_START = /^\s*\[\s*(?:[{[]|\]\s*$)/;
/** What pandas writes by default, and with `orient='index'`. */
const KEYED_BY_NUMBER = /^\s*\{\s*(?:"[^"]*"\s*:\s*\{\s*"\d+"\s*:|"\d+"\s*:\s*\{)/;
/** An object that starts with a list of rows, or with what pandas writes for `orient='split'` or `'table'`. */
const WRAPPED_ROWS = /^\s*\{\s*(?:"(?:data|rows|records)"\s*:\s*\[\s*[{[]|"columns"\s*:\s*\[|"schema"\s*:\s*\{)/;

export const looksLikeJson = (start: string): boolean =>
  [OBJECT_START, OBJECT_AFTER_COMMENT, ARRAY_START].some((pattern) => pattern.test(start));

export async function jsonLayout(file: TableFile, start: string): Promise<Layout> {
  if (ARRAY_START.test(start)) return arrayLayout(file);
  const isOneObject = !/[\r\n]\{/.test(start.trim());
  if (isOneObject && (KEYED_BY_NUMBER.test(start) || WRAPPED_ROWS.test(start))) {
    const shape = KEYED_BY_NUMBER.test(start) ? 'keyed by column or by row number' : 'with the rows inside it';
    throw file.error(
      {},
      `this JSON is one object, ${shape}. Write a list with an object for each row, ` +
        "as pandas does with to_json(orient='records').",
    );
  }
  const columns = new NamedCells(file);
  const dataStart = { offset: Buffer.byteLength(/^\uFEFF*/.exec(start)![0]), line: 1 };
  return { hasHeaderRow: false, names: columns.names, dataStart, read: (from) => readLines(file, columns, from) };
}

async function arrayLayout(file: TableFile): Promise<Layout> {
  const rows = await readArray(file);
  if (rows.length === 0) throw file.error({}, 'the JSON list is empty.');
  const isGrid = Array.isArray(rows[0]);
  const odd = rows.findIndex((row) => !(isGrid ? Array.isArray(row) : isPlainObject(row)));
  if (odd >= 0)
    throw file.error(
      {},
      `item ${odd + 1} of the JSON list is not ${isGrid ? 'a list' : 'an object'}, as the first is.`,
    );
  if (isGrid) return gridLayout(file, rows as unknown[][], cellOf);
  const columns = new NamedCells(file);
  const cellsAt = (index: number) => columns.cellsOf(rows[index] as object, index + 1);
  const read = ({ offset }: Bookmark) => readRows(offset, rows.length, cellsAt);
  return { hasHeaderRow: false, names: columns.names, dataStart: FIRST_ROW, read };
}

async function readArray(file: TableFile): Promise<unknown[]> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of readText(file, 0)) {
    chunks.push(chunk);
    size += chunk.length;
    if (size <= LIMITS.jsonArrayBytes) continue;
    const limit = formatCount(LIMITS.jsonArrayBytes / 1e6);
    throw file.error({}, `this JSON list is past the limit of ${limit} MB. Save it as JSON Lines, which has no limit.`);
  }
  try {
    return parseJson(Buffer.concat(chunks).toString().trim()) as unknown[];
  } catch (error) {
    throw file.unreadable('JSON list', error);
  }
}

async function* readLines(file: TableFile, columns: NamedCells, start: Bookmark): RecordChunks {
  let { offset, line } = start;
  const toRecords = (text: string): TextRecord[] => {
    const isSkipped = text.trim() === '' || file.options.skipLines?.includes(line);
    const cells = isSkipped ? undefined : columns.cellsOf(parseLine(file, text, line), line);
    offset += Buffer.byteLength(text);
    line++;
    return cells ? [{ cells, line: line - 1, next: { offset, line } }] : [];
  };

  let unfinished = '';
  for await (const chunk of readText(file, start.offset)) {
    // A carriage return at the end of a chunk waits, as a line feed may follow.
    const lines = (unfinished + chunk.toString()).match(/[^\r\n]*(?:\r\n|\n|\r)|[^\r\n]+/g) ?? [];
    unfinished = lines.at(-1)?.endsWith('\n') ? '' : (lines.pop() ?? '');
    yield lines.flatMap(toRecords);
    checkRowSize(file, unfinished.length, line);
  }
  yield toRecords(unfinished);
}

function parseLine(file: TableFile, text: string, line: number): object {
  let fault = 'it is not an object';
  try {
    const value = parseJson(text);
    if (isPlainObject(value)) return value;
  } catch (error) {
    fault = messageOf(error);
  }
  throw file.error(
    { line },
    (option) =>
      `JSON Lines needs one whole object on each line (${fault}). Mend it, or pass ${option(file.skipping(line))}.`,
  );
}

/** A string, which is left alone; a whole number with more digits than a double keeps; or Python's NaN or Infinity. */
const STRING_OR_ODD_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|:\s*(\d{16,})(?=\s*[,}])|NaN|-?Infinity/g;

/** `JSON.parse` would round two long codes to one, and refuses what Python writes for numbers that are not finite. */
function parseJson(json: string): unknown {
  if (!/:\s*\d{16}|NaN|Infinity/.test(json)) return JSON.parse(json);
  const mended = json.replace(STRING_OR_ODD_NUMBER, (token, digits?: string) => {
    if (digits) return `:"${digits}"`;
    if (token === 'NaN') return 'null';
    return token.startsWith('"') ? token : `"${token}"`;
  });
  return JSON.parse(mended);
}
