// The door to tables on disk. The reader behind it is loaded when a table is first read.
import { closeSync, openSync, readSync, type Stats, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { LRUCache } from 'lru-cache';
import { messageOf, NotFoundError } from '../runtime/errors.js';
import { checkArgument, checkOptions, is, rule } from '../runtime/options.js';
import type { Cursor } from './batch.js';
import { digestOfData } from './fingerprint.js';
import type { Pipeline } from './pipeline.js';
import type { Source } from './source.js';
import { mapped } from './stages/transform.js';
import { TableFile } from './table/problems.js';
import type { ScannedTable } from './table/scanned-table.js';
import { type CsvOptions, TABLE_RULES, type Table, type TableOptions, type TableRow } from './table/types.js';

/** A file counts as the same when its size, its start and its end are. Reading all of it could take minutes. */
const FINGERPRINTED_BYTES = 8_000_000;

/** An input function makes a new dataset for every evaluation, which need not scan the file and give its notes again. */
let recentScans: LRUCache<string, Promise<ScannedTable>> | undefined;

const isUrl = rule('a file URL', (url) => url instanceof URL);

function findFile(owner: string, path: string | URL, options: TableOptions): { file: TableFile; stats: Stats } {
  checkArgument(`${owner}: the path`, path, is.either(is.nonEmptyString, isUrl));
  const file = new TableFile(path instanceof URL ? fileURLToPath(path) : path, options);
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

const scan = async (file: TableFile): Promise<ScannedTable> => (await import('./table/scan.js')).scan(file);

/** Finds a table's dialect and the types of its columns, as `Dataset.fromCsv` does before its first row. */
export async function scanTable(path: string | URL, options: TableOptions = {}): Promise<Table> {
  checkOptions('scanTable', options, TABLE_RULES);
  return scan(findFile('scanTable', path, options).file);
}

export function csvPipeline(path: string | URL, options: CsvOptions): Pipeline {
  checkOptions('Dataset.fromCsv', options, { ...TABLE_RULES, label: is.nonEmptyString });
  const { label, columns } = options;
  const withLabel = columns && label ? { ...options, columns: [...columns, label] } : options;
  const { file, stats } = findFile('Dataset.fromCsv', path, withLabel);
  const settings = JSON.stringify(options);

  const scanOnce = (): Promise<ScannedTable> => {
    const { size, mtimeMs } = findFile('Dataset.fromCsv', path, options).stats;
    const key = [resolve(file.path), size, mtimeMs, settings].join('\n');
    recentScans ??= new LRUCache({ max: 16 });
    if (!recentScans.has(key)) recentScans.set(key, scan(file));
    return recentScans.get(key)!;
  };
  const examplesOf = (table: ScannedTable): Source<unknown> => {
    const rows: Source<TableRow> = { size: undefined, open: (_pass, position) => table.open(position) };
    if (label === undefined) return rows;
    const { name } = table.column(label);
    return mapped(rows, ({ [name]: labels, ...features }) => ({ features, labels }));
  };
  const source: Source<unknown> = {
    size: undefined,
    open(pass, position) {
      let cursor: Cursor<unknown> | undefined;
      const start = async () => {
        cursor = examplesOf(await scanOnce()).open(pass, position);
        return cursor.next();
      };
      return {
        next: () => (cursor ? cursor.next() : start()),
        position: () => (cursor ? cursor.position() : position),
        close: () => cursor?.close(),
      };
    },
  };
  return {
    source,
    outline: 'fromCsv',
    fileOrder: 'fixed',
    contents: () => digestOfData([settings, stats.size, readEnds(file.path, stats.size)]),
  };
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
