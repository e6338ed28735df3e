// The public types of the table reader: its options and its results.
import { is, type Rules } from '../../runtime/options.js';

/** How a column's cells are read. Only JSON and Parquet have lists. */
export type CellType = 'number' | 'date' | 'text' | 'list';

/** A number (`NaN` if missing), a date as days since 1970 in UTC, text (`''` if missing), or a list. */
export type TableCell = number | string | readonly (number | string)[];

/** One row of a table, by column name. */
export type TableRow = Record<string, TableCell>;

/** The character between the whole part of a number and its fraction. */
export type DecimalMark = '.' | ',';

/** Whether the day or the month comes first. */
export type DateOrder = 'dmy' | 'mdy';

/** How to read a table. Column names are matched regardless of letter case and spacing. */
export interface TableOptions {
  /** Reads only these columns, under these names. */
  readonly columns?: readonly string[];
  /** Reads all columns except these. */
  readonly ignore?: readonly string[];
  /** Sets the types of these columns, instead of inferring them. */
  readonly types?: Readonly<Record<string, CellType>>;
  /** The sheet of a workbook, by name. The default is the first that is neither empty nor hidden. */
  readonly sheet?: string;
  /** The file's encoding: any name that `TextDecoder` knows. The default is `'utf-8'`. */
  readonly encoding?: string;
  /** The character between cells. By default it is detected from among comma, semicolon, tab and `|`. */
  readonly delimiter?: string;
  /** Whether quotes enclose cells, as in CSV, or are ordinary text. It is needed only if the file is ambiguous. */
  readonly quotes?: 'csv' | 'text';
  /** The line that holds the column names, counted from 1. By default, titles and notes above it are skipped. */
  readonly headerLine?: number;
  /** Lines that are not data, such as units and totals. */
  readonly skipLines?: readonly number[];
  /** Lines that are data, although they look like totals, subtotals or a footnote. */
  readonly keepLines?: readonly number[];
  /**
   * What to do with a row that has too few or too many cells. `'pad'` fills a short row with missing values. The
   * default is to throw.
   */
  readonly raggedRows?: 'skip' | 'pad';
  /**
   * `'keep'` reads an empty row as a row of missing values, unless only empty lines follow it. The default is `'skip'`.
   */
  readonly emptyRows?: 'skip' | 'keep';
  /** Additional markers of a missing value, in any column. */
  readonly missing?: readonly string[];
  /** The decimal mark for a column that is ambiguous, such as one that holds only `1,234`. */
  readonly decimal?: DecimalMark;
  /** @internal If false, an ambiguous decimal mark is an error even where the delimiter suggests one. */
  readonly assumesDecimal?: boolean;
  /** The order of day and month for a column that is ambiguous, such as one that holds only `03/04/2020`. */
  readonly dateOrder?: DateOrder;
  /** The start of the hundred-year range in which two-digit years are read. Without it, 40 to 68 are an error. */
  readonly firstYear?: number;
  /** How many rows are read to infer the types. The default is 100,000; `Infinity` reads them all. */
  readonly inferRows?: number;
  /** Formats the option that a message recommends, for a program with its own option syntax. */
  readonly spellOption?: (setting: TableOptions) => string;
}

/** A table's file. If `name` is given, messages use it instead of the path, which is useful for a temporary copy. */
export type TablePath = string | URL | { readonly path: string; readonly name: string };

/** One file, or several that have the same columns. */
export type TablePaths = TablePath | readonly TablePath[];

/** The options of `Dataset.fromCsv`. */
export interface CsvOptions extends TableOptions {
  /** Makes each element `{ features, labels }`, with this column as the labels, instead of a plain row. */
  readonly label?: string;
}

/** The type and notation that scanning found for one column. */
export interface TableColumn {
  /** The column's name, as the header or the `columns` option spells it. */
  readonly name: string;
  /** The name without letter case, spaces, `_` and `-`, which is the same in any export. It is unique. */
  readonly key: string;
  readonly type: CellType;
  /** The number of missing values in the scanned rows. */
  readonly missingCount: number;
  /** The unit, currency sign or `%` that its numbers carry, or `''`. */
  readonly unit: string;
  /** The decimal mark that it is read with, when the file or an option settles that. */
  readonly decimal?: DecimalMark | undefined;
  /** The order of day and month that it is read with, when the file or an option settles that. */
  readonly dateOrder?: DateOrder | undefined;
}

/** One or more files whose dialects and column types are known. Iterating reads its rows from disk. */
export interface Table extends AsyncIterable<TableRow> {
  /** The name of every column in the file. One that has cells but no name is called `column 1`, by its position. */
  readonly header: readonly string[];
  /** The columns that are read. */
  readonly columns: readonly TableColumn[];
  /** The rows scanned: all of them, unless there are more than `inferRows`. */
  readonly rowCount: number;
  /** The column of this name, in any letter case and spacing. An unknown name is an error that lists the known ones. */
  column(name: string): TableColumn;
  /** Yields each row with the raw text of the named columns. They need not be among the columns that are read. */
  withText(names: readonly string[]): AsyncIterable<[row: TableRow, texts: string[]]>;
}

export const TABLE_RULES: Rules<TableOptions> = {
  columns: is.listOf(is.string),
  ignore: is.listOf(is.string),
  types: is.recordOf(is.oneOf('number', 'date', 'text', 'list')),
  sheet: is.nonEmptyString,
  quotes: is.oneOf('csv', 'text'),
  emptyRows: is.oneOf('skip', 'keep'),
  firstYear: is.positiveInteger,
  encoding: is.nonEmptyString,
  delimiter: is.nonEmptyString,
  headerLine: is.positiveInteger,
  skipLines: is.listOf(is.positiveInteger),
  keepLines: is.listOf(is.positiveInteger),
  raggedRows: is.oneOf('skip', 'pad'),
  missing: is.listOf(is.string),
  decimal: is.oneOf('.', ','),
  assumesDecimal: is.boolean,
  dateOrder: is.oneOf('dmy', 'mdy'),
  inferRows: is.either(is.positiveInteger, is.infinity),
  spellOption: is.function,
};
