// Reads JSON Lines as records of text, so that its cells are typed by the same rules as a CSV file's.
import { messageOf } from '../../runtime/errors.js';
import type { TableFile } from './problems.js';
import { type Bookmark, checkColumnCount, checkRowSize, type RecordChunks, type TextRecord } from './records.js';
import { readText } from './text.js';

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
