// The library's table reader, speaking in flags.
import { type CellType, scanTable, type Table, TableError, type TableOptions } from '../index.js';
import type { TableFlags } from './flags.js';
import { warn } from './logging.js';
import { shellWord } from './output.js';
import type { Feature, Label, Recipe } from './recipe.js';

const FLAG_OF_TYPE: Readonly<Record<CellType, string>> = {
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

/** Scans every row, so that whatever is wrong with a file is found before any work is done. */
export function openTable(path: string, flags: TableFlags, options: TableOptions): Promise<Table> {
  const { encoding, delimiter, headerLine, skipLines, keepLines, raggedRows, missing, decimal, dateOrder } = flags;
  const given = { encoding, delimiter, headerLine, skipLines, keepLines, raggedRows, missing, decimal, dateOrder };
  return scanTable(path, { ...given, inferRows: Infinity, spellOption: spellAsFlags, ...options });
}

/** Opens a table for a model that exists, with each column read as it was in training. */
export async function openTableFor(
  notation: Recipe['notation'],
  columns: readonly (Feature | Label)[],
  path: string,
  flags: TableFlags,
): Promise<Table> {
  try {
    return await openTable(path, flags, {
      columns: columns.map(({ name }) => name),
      types: Object.fromEntries(columns.map(({ name, cells }) => [name, cells])),
      missing: [...new Set([...notation.missing, ...(flags.missing ?? [])])],
    });
  } catch (error) {
    const doubts = error instanceof TableError ? error.options : [];
    const settled = (['decimal', 'dateOrder'] as const).find(
      (key) => doubts.includes(key) && notation[key] && !flags[key],
    );
    if (!settled) throw error;
    const setting = { [settled]: notation[settled] };
    warn(`${(error as Error).message} Going on with ${spellAsFlags(setting)}, as in the training table.`);
    return openTableFor(notation, columns, path, { ...flags, ...setting });
  }
}
