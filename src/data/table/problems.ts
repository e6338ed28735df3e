// Every message about a table says where the problem is, and which option resolves it.
import { DataError, messageOf } from '../../runtime/errors.js';
import { log } from '../../runtime/logger.js';
import { describeValue } from '../../runtime/wording.js';
import type { TableOptions } from './types.js';

/** The limits are well above what real tables hold, and low enough that any other file is refused at once. */
export const LIMITS = {
  columns: 10_000,
  cellLength: 1_000_000,
  rowBytes: 16_000_000,
  linesAboveHeader: 200,
  /** A JSON array is parsed whole. */
  jsonArrayBytes: 250_000_000,
  /** A compressed file may unpack to this size, or to this many times its own. */
  unpackedBytes: 100_000_000,
  unpackedRatio: 200,
} as const;

export interface TableLocation {
  readonly line?: number | undefined;
  readonly column?: string | undefined;
}

/** A table is malformed or ambiguous. */
export class TableError extends DataError {
  override name = 'TableError';
  /** The line, counted from 1 as in an editor. In a sheet, a JSON array or Parquet, it is the row number. */
  readonly line: number | undefined;
  readonly column: string | undefined;
  /** The options that the message recommends. */
  readonly options: readonly (keyof TableOptions)[];

  /** @internal */
  constructor(message: string, { line, column }: TableLocation = {}, options: readonly (keyof TableOptions)[] = []) {
    super(message);
    this.line = line;
    this.column = column;
    this.options = options;
  }
}

export type SpellOption = (setting: TableOptions) => string;

/** A message, or a function that writes one which recommends options. */
type Wording = string | ((option: SpellOption) => string);

const spellAsObject = (setting: TableOptions): string =>
  Object.entries(setting)
    .map(([key, value]) => `{ ${key}: ${typeof value === 'number' ? value : JSON.stringify(value)} }`)
    .join();

/** One file and its options. It creates the errors and warnings about that file. */
export class TableFile {
  constructor(
    readonly path: string,
    readonly options: TableOptions,
    /** The file's name in messages. */
    readonly name: string = path,
  ) {}

  error(location: TableLocation, wording: Wording): TableError {
    const recommended: (keyof TableOptions)[] = [];
    return new TableError(this.#write(location, wording, recommended), location, recommended);
  }

  /** The error for a file in an unsupported format, such as `'an Arrow file'`. */
  otherFormat(format: string): TableError {
    return this.error({}, `this is ${format}. Save the table as CSV, .xlsx, Parquet or JSON.`);
  }

  /** Converts the error that a library threw while reading this file to a `TableError`. */
  unreadable(format: string, error: unknown): TableError {
    if (error instanceof TableError) return error;
    return this.error({}, `this ${format} cannot be read, and may be cut off or damaged (${messageOf(error)}).`);
  }

  /** Logs how something was read, where that is not obvious from the file. */
  note(location: TableLocation, wording: Wording): void {
    log.warn(this.#write(location, wording, []));
  }

  #write({ line, column }: TableLocation, wording: Wording, recommended: string[]): string {
    const spell = (setting: TableOptions) => {
      recommended.push(...Object.keys(setting));
      return (this.options.spellOption ?? spellAsObject)(setting);
    };
    const where = [this.name, line && `line ${line}`, column && `column ${describeValue(column)}`].filter(Boolean);
    return `${where.join(', ')}: ${typeof wording === 'string' ? wording : wording(spell)}`;
  }

  /** The `skipLines` option, with these lines added. */
  skipping(...lines: number[]): TableOptions {
    return { skipLines: [...(this.options.skipLines ?? []), ...lines] };
  }

  /** The `keepLines` option, with this line added. */
  keeping(line: number): TableOptions {
    return { keepLines: [...(this.options.keepLines ?? []), line] };
  }
}
