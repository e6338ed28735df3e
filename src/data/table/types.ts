// What users say about a table, and what they get back.
import { is, type Rules } from '../../runtime/options.js';

/** How a column's cells are read. Only JSON and Parquet have lists. */
export type CellType = 'number' | 'date' | 'text' | 'list';

/** A number (`NaN` for a gap), a date as days since 1970 in UTC, text (`''` for a gap), or a list. */
export type TableCell = number | string | readonly (number | string)[];

/** One row of a table, by column name. */
export type TableRow = Record<string, TableCell>;

/** What stands between the whole part of a number and its fraction. */
export type DecimalMark = '.' | ',';

/** Whether the day or the month comes first. */
export type DateOrder = 'dmy' | 'mdy';

/** How to read a table. Columns are found whatever their letter case and spacing. */
export interface TableOptions {
  /** Only these columns, under these names. */
  readonly columns?: readonly string[];
  /** All but these columns. */
  readonly ignore?: readonly string[];
  /** The type of the columns where it is not to be inferred. */
  readonly types?: Readonly<Record<string, CellType>>;
  /** The sheet of a workbook, by name. The default is the first that is not empty. */
  readonly sheet?: string;
  /** Any name that `TextDecoder` knows. The default is `'utf-8'`. */
  readonly encoding?: string;
  /** The default is whichever of comma, semicolon, tab and bar fits. */
  readonly delimiter?: string;
  /** Whether quotes enclose cells, as in CSV, or are text like any other. It is needed only where a file leaves that open. */
  readonly quotes?: 'csv' | 'text';
  /** The line of the column names, from 1. The default passes over titles and notes. */
  readonly headerLine?: number;
  /** Lines that are not data, such as units and totals. */
  readonly skipLines?: readonly number[];
  /** Lines that are data, although they look like totals, subtotals or a footnote. */
  readonly keepLines?: readonly number[];
  /** What to do with a row of too few or too many cells. `'pad'` fills a short one with gaps. The default is an error. */
  readonly raggedRows?: 'skip' | 'pad';
  /** `'keep'` gives a row of gaps for an empty row, unless only empty lines follow it. The default is `'skip'`. */
  readonly emptyRows?: 'skip' | 'keep';
  /** Further spellings of a gap, in any column. */
  readonly missing?: readonly string[];
  /** The decimal mark of a column that does not show its own, such as one of `1,234` alone. */
  readonly decimal?: DecimalMark;
  /** The order of day and month in a column that does not show its own, such as one of `03/04/2020` alone. */
  readonly dateOrder?: DateOrder;
  /** The first of the hundred years that a year of two digits can mean. Without it, 40 to 68 are an error. */
  readonly firstYear?: number;
  /** How many rows are read to infer the types. The default is 100,000; `Infinity` reads them all. */
  readonly inferRows?: number;
  /** Writes the option that a message recommends, for a program that offers these options in a form of its own. */
  readonly spellOption?: (setting: TableOptions) => string;
}

/** A table's file. With a `name`, messages call it that, as suits a temporary copy. */
export type TablePath = string | URL | { readonly path: string; readonly name: string };

/** One file, or several that have the same columns. */
export type TablePaths = TablePath | readonly TablePath[];

/** The options of `Dataset.fromCsv`. */
export interface CsvOptions extends TableOptions {
  /** Makes each element `{ features, labels }`, with this column as the labels, instead of a plain row. */
  readonly label?: string;
}

/** What scanning found out about one column. */
export interface TableColumn {
  /** As the header spells it, or as the `columns` option does. */
  readonly name: string;
  /** The name without letter case, spaces, `_` and `-`, so the same in any export of the table. It is unique. */
  readonly key: string;
  readonly type: CellType;
  /** The gaps among the scanned rows. */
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
  /** Each row, with the text that the named columns have in the file. They need not be among those that are read. */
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
  dateOrder: is.oneOf('dmy', 'mdy'),
  inferRows: is.either(is.positiveInteger, is.infinity),
  spellOption: is.function,
};
