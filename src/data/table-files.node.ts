// Opens tables on disk. The reader itself is loaded when a table is first read.
import { createHash } from 'node:crypto';
import { closeSync, openSync, readSync, type Stats, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { LRUCache } from 'lru-cache';
import { InvalidArgumentError, messageOf, NotFoundError } from '../runtime/errors.js';
import { checkArgument, checkOptions, is, rule } from '../runtime/options.js';
import { digestOfData } from './fingerprint.js';
import type { Pipeline } from './pipeline.js';
import { lazyCursor, type Source } from './source.js';
import { mapped } from './stages/transform.js';
import { TableFile } from './table/problems.js';
import type { OpenTable } from './table/scan.js';
import {
  type CsvOptions,
  TABLE_RULES,
  type Table,
  type TableOptions,
  type TablePath,
  type TablePaths,
  type TableRow,
} from './table/types.js';

/** A saved position is kept while the file's size, its start and its end are the same. */
const FINGERPRINTED_BYTES = 8_000_000;

/**
 * An input function creates a new dataset for every evaluation. This cache avoids scanning the file and logging its
 * notes again.
 */
let recentScans: LRUCache<string, Promise<OpenTable>> | undefined;

/** With this cache, a file is hashed again only after it has been modified. */
let recentDigests: LRUCache<string, string> | undefined;

const isPath = is.either(
  is.nonEmptyString,
  rule('a file URL', (url) => url instanceof URL),
  rule('{ path, name }', (file) => typeof (file as { path?: unknown } | null)?.path === 'string'),
);

function findFiles(owner: string, paths: TablePaths, options: TableOptions): { file: TableFile; stats: Stats }[] {
  checkArgument(`${owner}: the path`, paths, is.either(isPath, is.nonEmptyListOf(isPath)));
  const list = [paths].flat();
  if (list.length > 1 && options.skipLines?.length) {
    const setting = (options.spellOption ?? (() => '"skipLines"'))({ skipLines: options.skipLines });
    throw new InvalidArgumentError(
      `${setting} would leave those lines out of every file. Remove them from their file instead.`,
    );
  }
  return list.map((path) => findFile(path instanceof URL ? fileURLToPath(path) : path, options));
}

function findFile(path: Exclude<TablePath, URL>, options: TableOptions): { file: TableFile; stats: Stats } {
  const file = typeof path === 'string' ? new TableFile(path, options) : new TableFile(path.path, options, path.name);
  let stats: Stats | undefined;
  try {
    stats = statSync(file.path, { throwIfNoEntry: false });
  } catch (error) {
    throw file.error({}, `cannot be read (${messageOf(error)}).`);
  }
  if (!stats) throw new NotFoundError(`${file.path}: there is no such file.`);
  if (stats.isDirectory()) throw file.error({}, 'this is a folder. Name a file in it.');
  if (!stats.isFile()) throw file.error({}, 'a table is read more than once, so it must be a file and not a pipe.');
  return { file, stats };
}

const scan = async (found: readonly { file: TableFile }[]): Promise<OpenTable> =>
  (await import('./table/scan.js')).scan(found.map(({ file }) => file));

/**
 * Finds a table's format, its dialect and the types of its columns, as `Dataset.fromCsv` does before its first row.
 * Several files with the same columns are one table.
 *
 * @example
 * const table = await scanTable('sales.xlsx', { sheet: 'Orders' });
 * for await (const row of table) console.log(row.Revenue);
 */
export async function scanTable(path: TablePaths, options: TableOptions = {}): Promise<Table> {
  checkOptions('scanTable', options, TABLE_RULES);
  return scan(findFiles('scanTable', path, options));
}

export function csvPipeline(path: TablePaths, options: CsvOptions): Pipeline {
  checkOptions('Dataset.fromCsv', options, { ...TABLE_RULES, label: is.nonEmptyString });
  const { label, columns } = options;
  const withLabel = columns && label ? { ...options, columns: [...columns, label] } : options;
  const found = findFiles('Dataset.fromCsv', path, withLabel);
  const settings = JSON.stringify(options);

  const scanOnce = (): Promise<OpenTable> => {
    const versions = findFiles('Dataset.fromCsv', path, options).map(({ file, stats }) => [
      resolve(file.path),
      stats.size,
      stats.mtimeMs,
    ]);
    const key = JSON.stringify([versions, settings]);
    recentScans ??= new LRUCache({ max: 16 });
    if (!recentScans.has(key)) recentScans.set(key, scan(found));
    return recentScans.get(key)!;
  };
  const examplesOf = (table: OpenTable): Source<unknown> => {
    const rows: Source<TableRow> = { size: undefined, open: (_pass, position) => table.open(position) };
    if (label === undefined) return rows;
    const { name } = table.column(label);
    return mapped(rows, ({ [name]: labels, ...features }) => ({ features, labels }));
  };
  const source: Source<unknown> = {
    size: undefined,
    open: (pass, position) => lazyCursor(position, async () => examplesOf(await scanOnce()).open(pass, position)),
  };
  return {
    source,
    outline: 'fromCsv',
    fileOrder: 'fixed',
    contents: () =>
      digestOfData([settings, ...found.flatMap(({ file, stats: { size } }) => [size, readEnds(file.path, size)])]),
    origin: () => `#${digestOfData([settings, ...found.map(({ file }) => digestOfFile(file.path))])}`,
  };
}

function digestOfFile(path: string): string {
  const { ino, size, ctimeNs } = statSync(path, { bigint: true });
  const key = String([resolve(path), ino, size, ctimeNs]);
  recentDigests ??= new LRUCache({ max: 256 });
  if (recentDigests.has(key)) return recentDigests.get(key)!;
  const hash = createHash('sha256');
  const chunk = new Uint8Array(2 ** 20);
  const descriptor = openSync(path, 'r');
  try {
    for (let length = readSync(descriptor, chunk); length > 0; length = readSync(descriptor, chunk)) {
      hash.update(chunk.subarray(0, length));
    }
  } finally {
    closeSync(descriptor);
  }
  recentDigests.set(key, hash.digest('hex'));
  return recentDigests.get(key)!;
}

function readEnds(path: string, size: number): Uint8Array[] {
  const length = Math.min(size, FINGERPRINTED_BYTES);
  const descriptor = openSync(path, 'r');
  try {
    return [...new Set([0, size - length])].map((position) => {
      const bytes = new Uint8Array(length);
      readSync(descriptor, bytes, { position });
      return bytes;
    });
  } finally {
    closeSync(descriptor);
  }
}
