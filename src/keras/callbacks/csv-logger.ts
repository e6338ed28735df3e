import * as v from 'valibot';
import { files } from '#platform/checkpoint/files';
import { appendToFile, hasFiles } from '#platform/sinks/log-files';
import { replaceFile } from '../../checkpoint/leftovers.js';
import { resolveOutputPath } from '../../checkpoint/output-path.js';
import { formatFixed } from '../../hooks/reporting/format-value.js';
import { DataError, messageOf } from '../../runtime/errors.js';
import { checkOptions, is } from '../../runtime/options.js';
import { parseState } from '../../runtime/saved-state.js';
import { listNames } from '../../runtime/wording.js';
import { Callback } from '../callback.js';
import type { Logs } from '../events.js';

/** The options of {@link CSVLogger}. */
export interface CSVLoggerOptions {
  readonly filename: string;
  /** The text between cells. The default is a comma. */
  readonly separator?: string | undefined;
  /** Appends to the file. The default is to overwrite it. */
  readonly append?: boolean | undefined;
}

type Row = ReadonlyMap<string, string>;

/** `rowCount` is the length of the file. Without `append`, the rows are kept too, since another run may replace the file. */
const StateSchema = v.union([
  v.object({ rowCount: v.number(), rows: v.optional(v.array(v.array(v.tuple([v.string(), v.string()])))) }),
  v.pipe(
    v.number(),
    v.transform((rowCount) => ({ rowCount, rows: undefined })),
  ),
]);

/** Keeps text from being run as a formula by a spreadsheet. */
const asText = (text: string): string => (/^[=+\-@\t\r]/.test(text) ? `'${text}` : text);

const columnsOf = (names: string[]): string[] => [...new Set(['epoch', ...names.sort()])];

function toCell(value: unknown): string {
  if (typeof value !== 'number') return asText(String(value ?? ''));
  return Number.isFinite(value) ? String(value) : formatFixed(value, 0);
}

/**
 * Writes each epoch's logs as a row of a CSV file. A value that first appears in a later epoch gets a new column, which
 * is empty in the earlier rows.
 *
 * @example
 * await fit(model, x, y, { epochs: 10, callbacks: [new CSVLogger({ filename: 'runs/history.csv' })] });
 */
export class CSVLogger extends Callback {
  readonly name: string = 'CSVLogger';
  override readonly settings: object;
  readonly #options: CSVLoggerOptions;
  #columns: string[] = [];
  #rows: Row[] = [];
  /** Whether the file holds just these rows, so that one can be added to its end. */
  #isWritten = false;
  /** Rows from this index on were written after the checkpoint, by this run before it was cut short or by another. */
  #firstUnsaved = Number.POSITIVE_INFINITY;

  constructor(options: CSVLoggerOptions) {
    super();
    checkOptions(this.name, options, {
      filename: is.required(is.nonEmptyString),
      separator: is.nonEmptyString,
      append: is.boolean,
    });
    this.#options = { ...options, filename: resolveOutputPath(options.filename) };
    this.settings = { ...options, filename: options.filename.replace(/^.*[\\/]/, '') };
  }

  override async onTrainBegin(): Promise<void> {
    this.#columns = [];
    this.#rows = [];
    this.#isWritten = false;
    this.#firstUnsaved = Number.POSITIVE_INFINITY;
    if (this.#options.append) await this.#read();
  }

  override async onEpochEnd(epoch: number, logs: Logs): Promise<void> {
    const { filename, separator = ',' } = this.#options;
    const row = new Map(Object.entries({ ...logs, epoch }).map(([name, value]) => [asText(name), toCell(value)]));
    // A run that repeats an epoch gets the same loss to the last digit, which distinguishes its old row from other
    // runs' rows.
    const isRepeated = (old: Row, index: number): boolean =>
      index >= this.#firstUnsaved && ['epoch', 'loss'].every((name) => old.get(name) === row.get(name));
    const repeated = this.#rows.findIndex(isRepeated);
    if (repeated >= 0) this.#isWritten = false;
    this.#rows.splice(repeated < 0 ? this.#rows.length : repeated, 1, row);
    this.#firstUnsaved = repeated < 0 ? Number.POSITIVE_INFINITY : repeated + 1;
    const hasNewColumn = [...row.keys()].some((name) => !this.#columns.includes(name));
    if (hasNewColumn) this.#columns = columnsOf([...this.#columns, ...row.keys()]);

    const { stringify } = await import('csv-stringify/browser/esm/sync');
    const cellsOf = (each: Row): string[] => this.#columns.map((name) => each.get(name) ?? '');
    const toText = (records: string[][]): string =>
      stringify(records, { delimiter: separator, record_delimiter: 'windows', quoted_match: /[\r\n]/ });
    const canAppend = hasFiles && this.#isWritten && !hasNewColumn;
    if (canAppend) appendToFile(filename, [new TextEncoder().encode(toText([cellsOf(row)]))]);
    else await replaceFile(filename, toText([this.#columns, ...this.#rows.map(cellsOf)]));
    this.#isWritten = true;
  }

  override saveState(): v.InferOutput<typeof StateSchema> {
    const rows = this.#options.append ? undefined : this.#rows.map((row) => [...row]);
    return { rowCount: Math.min(this.#rows.length, this.#firstUnsaved), rows };
  }

  /** The epochs after the checkpoint will run again. With `append`, their rows are replaced as they do. */
  override async restoreState(state: unknown): Promise<void> {
    const { rowCount, rows } = parseState(this.name, StateSchema, state);
    await this.onTrainBegin();
    if (this.#options.append) {
      if (!this.session.restoredFrom?.finished) this.#firstUnsaved = rowCount;
    } else if (rows) {
      this.#rows = rows.map((cells) => new Map(cells));
      this.#columns = columnsOf(this.#rows.flatMap((row) => [...row.keys()]));
    } else if (rowCount > 0) {
      await this.#read();
      this.#rows.splice(rowCount);
    }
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
      this.#rows = records.map((cells) => new Map(cells.map((cell, position) => [header[position]!, cell])));
    } catch (cause) {
      throw new DataError(
        `CSVLogger cannot add to ${filename}: ${messageOf(cause)}. Check "separator", or name another file.`,
        { cause },
      );
    }
  }
}
