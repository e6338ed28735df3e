// Reads JSON Lines, which is streamed, and JSON arrays, which are parsed whole.
import { messageOf } from '../../../runtime/errors.js';
import { formatCount } from '../../../runtime/wording.js';
import { LIMITS, type TableFile } from '../problems.js';
import { type Bookmark, checkRowSize, type Layout, type RecordChunks, type TextRecord } from '../records.js';
import { cellOf, isPlainObject } from '../values.js';
import { readText } from './text.js';
import { FIRST_ROW, gridLayout, NamedCells, readRows } from './typed-rows.js';

/** `\s` also matches a byte-order mark. */
const OBJECT_START = /^\s*\{\s*["}\r\n]/;
/** JSON has no comments or code fences, but a file with them should get an error about JSON, not about CSV. */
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
  const shape = isOneObject && (await shapeOfLoneObject(file, start));
  if (shape) {
    throw file.error(
      {},
      `this JSON is one object, ${shape}. Write a list with an object for each row, ` +
        "as pandas does with to_json(orient='records', date_format='iso').",
    );
  }
  const columns = new NamedCells(file);
  const dataStart = { offset: Buffer.byteLength(/^\uFEFF*/.exec(start)![0]), line: 1 };
  return { hasHeaderRow: false, names: columns.names, dataStart, read: (from) => readLines(file, columns, from) };
}

/** Describes how a file of one object holds a table, or returns `undefined` if the object may be a single row. */
async function shapeOfLoneObject(file: TableFile, start: string): Promise<string | undefined> {
  const [keyed, wrapped] = ['keyed by column or by row', 'with the rows inside it'];
  // These tests need only the start, so they work on a file of any size.
  if (KEYED_BY_NUMBER.test(start)) return keyed;
  if (WRAPPED_ROWS.test(start)) return wrapped;
  const values = Object.values((await readLoneObject(file)) ?? {});
  if (values.some((value) => Array.isArray(value) && value.length > 1 && value.every(isPlainObject))) return wrapped;
  // Columns, or rows, all have the same keys or the same length.
  const keys = values.map((value) => (typeof value === 'object' && value ? Object.keys(value).join() : ''));
  return keys.length > 1 && keys.every((each) => each.includes(',') && each === keys[0]) ? keyed : undefined;
}

/** Returns `undefined` if the file is not one JSON value, or is larger than a row may be. */
async function readLoneObject(file: TableFile): Promise<object | undefined> {
  const text = await readWhole(file, LIMITS.rowBytes);
  try {
    return text === undefined ? undefined : (parseJson(text) as object);
  } catch {
    return undefined;
  }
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

/** Returns `undefined` if the text is longer than `mostBytes`. */
async function readWhole(file: TableFile, mostBytes: number): Promise<string | undefined> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of readText(file, 0)) {
    chunks.push(chunk);
    size += chunk.length;
    if (size > mostBytes) return undefined;
  }
  return Buffer.concat(chunks).toString().trim();
}

async function readArray(file: TableFile): Promise<unknown[]> {
  const text = await readWhole(file, LIMITS.jsonArrayBytes);
  if (text === undefined) {
    const limit = formatCount(LIMITS.jsonArrayBytes / 1e6);
    throw file.error({}, `this JSON list is past the limit of ${limit} MB. Save it as JSON Lines, which has no limit.`);
  }
  try {
    return parseJson(text) as unknown[];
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
    // A line that ends a chunk with a carriage return is held back, because a line feed may follow.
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
      `JSON Lines needs one whole object on each line (${fault.replace(/\s+/g, ' ')}). Mend it, or pass ${option(file.skipping(line))}.`,
  );
}

/**
 * Matches a string, which is left alone; a whole number with more digits than a double keeps; or Python's NaN or
 * Infinity.
 */
const STRING_OR_ODD_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|:\s*(\d{16,})(?=\s*[,}])|NaN|-?Infinity/g;

/** `JSON.parse` would round two long codes to one, and refuses what Python writes for numbers that are not finite. */
function parseJson(json: string): unknown {
  if (!/:\s*\d{16}|NaN|Infinity/.test(json)) return JSON.parse(json);
  const valid = json.replace(STRING_OR_ODD_NUMBER, (token, digits?: string) => {
    if (digits) return `:"${digits}"`;
    if (token === 'NaN') return 'null';
    return token.startsWith('"') ? token : `"${token}"`;
  });
  return JSON.parse(valid);
}
