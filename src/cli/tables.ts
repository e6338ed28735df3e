// The library's table reader, speaking in flags.
import { existsSync, statSync } from 'node:fs';
import { scanTable, type Table, type TableColumn, TableError, type TableOptions } from '../index.js';
import type { TableFlags } from './flags.js';
import { tell, warn } from './logging.js';
import { counted, shellWord } from './output.js';
import type { Feature, Label, Recipe } from './recipe.js';

const FLAG_OF_TYPE: Readonly<Record<TableColumn['type'], string>> = {
  number: 'numeric',
  date: 'date',
  text: 'categorical',
  list: 'ignore',
};

export const flagName = (option: string): string =>
  `--${option.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;

function spellAsFlags({ types = {}, missing = [], ...others }: TableOptions): string {
  const flags = [
    ...Object.entries(types).map(([name, type]) => [FLAG_OF_TYPE[type], name] as const),
    ...missing.slice(-1).map((cell) => ['missing', cell] as const),
    ...Object.entries(others),
  ];
  return flags.map(([option, value]) => `${flagName(option)} ${shellWord(String(value))}`).join(' ');
}

/** Reading a file of this size takes a second or two. */
const LARGE_FILE_MB = 10;

/** Accounts for the silence while a large file is read. */
export function announceIfLarge(path: string): void {
  const megabytes = existsSync(path) ? Math.round(statSync(path).size / 1e6) : 0;
  if (megabytes >= LARGE_FILE_MB) tell(`Reading ${path} (${counted(megabytes)} MB).`);
}

/** Scans every row, so that whatever is wrong with a file is found before any work is done. */
export function openTable(path: string, flags: TableFlags, options: TableOptions): Promise<Table> {
  const { encoding, delimiter, headerLine, skipLines, keepLines, raggedRows, missing, decimal, dateOrder } = flags;
  const given = { encoding, delimiter, headerLine, skipLines, keepLines, raggedRows, missing, decimal, dateOrder };
  return scanTable(path, { ...given, inferRows: Infinity, spellOption: spellAsFlags, ...options });
}

const NOTATIONS = ['decimal', 'dateOrder'] as const;

/** Opens a table for a model that exists, with each column read as it was in training. */
export function openTableFor(
  notation: Recipe['notation'],
  columns: readonly (Feature | Label)[],
  path: string,
  flags: TableFlags,
): Promise<Table> {
  const options = {
    columns: columns.map(({ name }) => name),
    types: Object.fromEntries(columns.map(({ name, cells }) => [name, cells])),
    missing: [...new Set([...notation.missing, ...(flags.missing ?? [])])],
  };
  const open = (given: TableFlags): Promise<Table> =>
    openTable(path, given, options).catch((error: unknown) => {
      if (!(error instanceof TableError)) throw error;
      const doubt = NOTATIONS.find((key) => error.options.includes(key) && notation[key] && !given[key]);
      if (!doubt) throw error;
      const setting = { [doubt]: notation[doubt] };
      warn(`${error.message} Going on with ${spellAsFlags(setting)}, as in the training table.`);
      return open({ ...given, ...setting });
    });
  announceIfLarge(path);
  return open(flags);
}
