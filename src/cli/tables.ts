// Opens tables for the commands: with the reader's options as flags, and with standard input as a file.
import { createReadStream, createWriteStream, mkdtempSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { type ColumnFormat, unitProblem } from '../data/table/row-format.js';
import { scanTable, type Table, type TableColumn, TableError, type TableOptions } from '../index.js';
import { UsageError } from './exit-status.js';
import { TABLE_OPTIONS, type TableFlags } from './flags.js';
import { tell, warn } from './logging.js';
import { counted, quoted, shellWord } from './output.js';
import type { Recipe } from './recipe.js';

/** The files of one table, each with its name in messages. */
export type TableFiles = readonly { readonly path: string; readonly name: string }[];

export const STANDARD_INPUT = '-';
const SIGNALS = ['SIGINT', 'SIGTERM'] as const;
/** Reading a file of this size takes a second or two. */
const LARGE_FILE_MB = 10;

function isStream(path: string): boolean {
  const stats = statSync(path, { throwIfNoEntry: false });
  return path === STANDARD_INPUT || (!!stats && (stats.isFIFO() || stats.isSocket()));
}

/**
 * A table is read more than once, so standard input and pipes are copied to temporary files. The copies are deleted
 * when `use` returns or calls `release`.
 */
export async function withFiles<Result>(
  paths: readonly string[],
  use: (files: TableFiles, release: () => void) => Promise<Result>,
): Promise<Result> {
  if (!paths.some(isStream)) return use(announced(paths.map((path) => ({ path, name: path }))), () => {});
  if (paths.includes(STANDARD_INPUT) && process.stdin.isTTY) {
    throw new UsageError(`"${STANDARD_INPUT}" reads a table from standard input, but nothing is piped into it.`);
  }
  const folder = mkdtempSync(join(tmpdir(), 'hookstep-'));
  const cleanUp = () => {
    for (const signal of SIGNALS) process.off(signal, onSignal);
    process.off('exit', cleanUp);
    rmSync(folder, { recursive: true, force: true });
  };
  const onSignal = (signal: NodeJS.Signals) => {
    cleanUp();
    // A run that has begun handles the signal itself.
    if (process.listenerCount(signal) === 0) process.kill(process.pid, signal);
  };
  for (const signal of SIGNALS) process.on(signal, onSignal);
  process.on('exit', cleanUp);

  const copy = async (path: string, index: number) => {
    if (!isStream(path)) return { path, name: path };
    const isInput = path === STANDARD_INPUT || path === '/dev/stdin';
    const target = join(folder, String(index));
    await pipeline(isInput ? process.stdin : createReadStream(path), createWriteStream(target));
    return { path: target, name: isInput ? 'standard input' : path };
  };
  try {
    return await use(announced(await Promise.all(paths.map(copy))), cleanUp);
  } finally {
    cleanUp();
  }
}

/** Logs a note before a large file is read, to explain the wait. */
function announced(files: TableFiles): TableFiles {
  for (const { path, name } of files) {
    const megabytes = Math.round((statSync(path, { throwIfNoEntry: false })?.size ?? 0) / 1e6);
    if (megabytes >= LARGE_FILE_MB) tell(`Reading ${name} (${counted(megabytes)} MB).`);
  }
  return files;
}

export const namesOf = (files: TableFiles): string => files.map(({ name }) => name).join(', ');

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

/** Scans every row, so that whatever is wrong with a file is found before any work is done. */
export function openTable(files: TableFiles, flags: TableFlags, options: TableOptions): Promise<Table> {
  const given = Object.fromEntries(TABLE_OPTIONS.map((option) => [option, flags[option]]));
  return scanTable(files, { ...given, inferRows: Infinity, spellOption: spellAsFlags, ...options });
}

const NOTATIONS = ['decimal', 'dateOrder'] as const;

/** Opens a table for a model that exists, with each column read as it was in training. */
export async function openTableFor(
  notation: Recipe['notation'],
  columns: readonly ColumnFormat[],
  files: TableFiles,
  flags: TableFlags,
  emptyRows?: TableOptions['emptyRows'],
): Promise<Table> {
  const options = {
    columns: columns.map(({ name }) => name),
    types: Object.fromEntries(columns.map(({ name, cells }) => [name, cells])),
    missing: [...new Set([...notation.missing, ...(flags.missing ?? [])])],
    firstYear: flags.firstYear ?? notation.firstYear,
    emptyRows,
    // After training with decimal commas, `2.500` must not be assumed to have a decimal point.
    assumesDecimal: !columns.some(({ cells, decimal }) => cells === 'number' && (decimal ?? notation.decimal) === ','),
  };
  const open = (given: TableFlags): Promise<Table> =>
    openTable(files, given, options).catch((error: unknown) => {
      if (!(error instanceof TableError)) throw error;
      const column = columns.find(({ name }) => name === error.column);
      const trained = {
        decimal: column?.decimal ?? notation.decimal,
        dateOrder: column?.dateOrder ?? notation.dateOrder,
      };
      const ambiguity = NOTATIONS.find((key) => error.options.includes(key) && trained[key] && !given[key]);
      if (!ambiguity) throw error;
      const setting = { [ambiguity]: trained[ambiguity] };
      warn(`${error.message} Going on with ${spellAsFlags(setting)}, as in the training table.`);
      return open({ ...given, ...setting });
    });
  const table = await open(flags);
  for (const column of columns) {
    const { unit, missingCount } = table.column(column.name);
    const problem = column.cells === 'number' && missingCount < table.rowCount && unitProblem(column, unit);
    if (problem) throw new UsageError(`${namesOf(files)}: the column ${quoted(column.name)} ${problem}.`);
  }
  return table;
}

/** The names in the values of a flag such as `--ignore`. A comma separates names, unless it is part of one. */
export function columnNamesIn(values: readonly string[], header: readonly string[]): string[] {
  const wholeNames = new Set(header.map((name) => name.toLowerCase()));
  return values
    .flatMap((value) => (wholeNames.has(value.trim().toLowerCase()) ? value : value.split(',')))
    .map((name) => name.trim())
    .filter(Boolean);
}
