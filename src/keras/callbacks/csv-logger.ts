import { files } from '#platform/checkpoint/files';
import { appendToFile, hasFiles } from '#platform/sinks/log-files';
import { replaceFile } from '../../checkpoint/leftovers.js';
import { resolveOutputPath } from '../../checkpoint/output-path.js';
import { formatFixed } from '../../hooks/reporting/format-value.js';
import { DataError, messageOf } from '../../runtime/errors.js';
import { checkOptions, is } from '../../runtime/options.js';
import type { SavedState } from '../../runtime/saved-state.js';
import { listNames } from '../../runtime/wording.js';
import { Callback } from '../callback.js';
import type { Logs } from '../events.js';

/** The options of {@link CSVLogger}. */
export interface CSVLoggerOptions {
  readonly filename: string;
  /** The default is a comma. */
  readonly separator?: string | undefined;
  /** Adds to the file's rows, where the default replaces them. */
  readonly append?: boolean | undefined;
}

type Row = ReadonlyMap<string, string>;

/** Keeps text from being run as a formula by a spreadsheet. */
const asText = (text: string): string => (/^[=+\-@\t\r]/.test(text) ? `'${text}` : text);

function toCell(value: unknown): string {
  if (typeof value !== 'number') return asText(String(value ?? ''));
  return Number.isFinite(value) ? String(value) : formatFixed(value, 0);
}

/** Writes a row for each epoch. A value that first appears late gets its column then, empty in the rows before. */
export class CSVLogger extends Callback {
  readonly name: string = 'CSVLogger';
  readonly #options: CSVLoggerOptions;
  #columns: string[] = [];
  #rows: Row[] = [];
  /** Whether the file holds just these rows, so that one can be added to its end. */
  #isWritten = false;

  constructor(options: CSVLoggerOptions) {
    super();
    checkOptions(this.name, options, {
      filename: is.required(is.nonEmptyString),
      separator: is.nonEmptyString,
      append: is.boolean,
    });
    this.#options = { ...options, filename: resolveOutputPath(options.filename) };
  }

  override async onTrainBegin(): Promise<void> {
    this.#columns = [];
    this.#rows = [];
    this.#isWritten = false;
    if (this.#options.append) await this.#read();
  }

  override async onEpochEnd(epoch: number, logs: Logs): Promise<void> {
    const { filename, separator = ',' } = this.#options;
    const row = new Map(Object.entries({ ...logs, epoch }).map(([name, value]) => [asText(name), toCell(value)]));
    this.#rows.push(row);
    const hasNewColumn = [...row.keys()].some((name) => !this.#columns.includes(name));
    if (hasNewColumn) this.#columns = [...new Set(['epoch', ...[...this.#columns, ...row.keys()].sort()])];

    const { stringify } = await import('csv-stringify/browser/esm/sync');
    const cellsOf = (each: Row): string[] => this.#columns.map((name) => each.get(name) ?? '');
    const toText = (records: string[][]): string =>
      stringify(records, { delimiter: separator, record_delimiter: 'windows', quoted_match: /[\r\n]/ });
    const canAppend = hasFiles && this.#isWritten && !hasNewColumn;
    if (canAppend) appendToFile(filename, [new TextEncoder().encode(toText([cellsOf(row)]))]);
    else await replaceFile(filename, toText([this.#columns, ...this.#rows.map(cellsOf)]));
    this.#isWritten = true;
  }

  override saveState(): number {
    return this.#rows.length;
  }

  /** Rows past the checkpoint are dropped, as their epochs will run again. */
  override async restoreState(rowCount: SavedState): Promise<void> {
    this.#columns = [];
    this.#rows = [];
    if (rowCount !== 0) await this.#read();
    this.#rows.splice(rowCount as number);
  }

  async #read(): Promise<void> {
    const { filename, separator = ',' } = this.#options;
    if (!(await files.kindOf(filename))) return;
    const [{ parse }, text] = await Promise.all([import('csv-parse/browser/esm/sync'), files.readText(filename)]);
    try {
      const [header, ...records] = parse(text, {
        delimiter: separator,
        bom: true,
        skip_empty_lines: true,
        relax_column_count_less: true,
      });
      if (!header) return;
      if (!header.includes('epoch')) throw new Error(`it has no "epoch" among its columns, ${listNames(header)}`);
      this.#columns = header;
      this.#rows = records.map((cells) => new Map(cells.map((cell, place) => [header[place]!, cell])));
    } catch (cause) {
      throw new DataError(
        `CSVLogger cannot add to ${filename}: ${messageOf(cause)}. Check "separator", or name another file.`,
        { cause },
      );
    }
  }
}
