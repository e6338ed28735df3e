// Formats what the commands print. Text from a table may hold control characters, which must not reach a terminal.
import { roundToDigits } from '../runtime/numbers.js';
import { formatCount } from '../runtime/wording.js';

/** Controls other than tab and line feed, and the marks that reverse the direction of text. */
const UNPRINTABLE = /(?![\t\n])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;
/** The limit counts whole characters, so that no emoji is cut in two. */
const START_SHOWN = /^.{0,60}/su;

export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** Prints a result to standard output. */
export function print(text: string): void {
  console.log('%s', printable(text));
}

export function printJson(result: object): void {
  print(JSON.stringify(result, undefined, 2));
}

/** Quotes a name or a cell for a message, on one line and shortened if it is long. */
export function quoted(text: string): string {
  const [start = ''] = START_SHOWN.exec(text) ?? [];
  return JSON.stringify(start === text ? text : `${start}…`);
}

export function someOf(texts: readonly string[], most = 5): string {
  const rest = texts.length > most ? ` and ${counted(texts.length - most)} more` : '';
  return texts.slice(0, most).map(quoted).join(', ') + rest;
}

/** Formats a count, as in `1,200 rows`. */
export function counted(count: number, singular?: string, plural = `${singular}s`): string {
  return formatCount(count) + (singular ? ` ${count === 1 ? singular : plural}` : '');
}

/** Rounds to four significant digits, or to a whole number if that has more. */
export function rounded(value: number): string {
  return Math.abs(value) >= 1000 && Math.abs(value) < 1e15
    ? counted(Math.round(value))
    : String(roundToDigits(value, 4));
}

/** Quotes an argument so that it can be pasted into a shell. */
export function shellWord(text: string): string {
  return /^[\p{L}\p{N}_.,:/=+-]+$/u.test(text) ? text : `'${text.replaceAll("'", "'\\''").replaceAll('\n', '\\n')}'`;
}

/** Formats rows as indented lines with aligned columns. */
export function aligned(rows: readonly (readonly string[])[]): string {
  const cells = rows.map((row) => row.map((cell) => printable(cell).replaceAll('\n', '\\n').replaceAll('\t', '\\t')));
  const widths: number[] = [];
  for (const row of cells) {
    for (const [index, { length }] of row.entries()) widths[index] = Math.max(widths[index] ?? 0, length);
  }
  return cells
    .map((row) => `  ${row.map((cell, index) => cell.padEnd(widths[index]!)).join('  ')}`.trimEnd())
    .join('\n');
}
