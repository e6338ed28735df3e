// The file operations of sinks. Logs are appended synchronously, in batches: an append only reaches the page cache,
// and it must have happened before the checkpoint that follows it.
import {
  appendFileSync,
  createReadStream,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  writeFileSync,
} from 'node:fs';
import { readdir, readFile } from 'node:fs/promises';
import { dirname, join, relative, resolve, sep } from 'node:path';

export const hasFiles: boolean = true;

export const absolutePath = (path: string): string => resolve(path);

export function appendToFile(path: string, chunks: readonly Uint8Array[]): void {
  mkdirSync(dirname(path), { recursive: true });
  appendFileSync(path, Buffer.concat(chunks));
}

/** The text of a file, which is `text` if the file was missing or empty. */
export function readOrCreateFile(path: string, text: string): string {
  appendToFile(path, []);
  const existing = readFileSync(path, 'utf8');
  if (existing === '') writeFileSync(path, text);
  return existing || text;
}

/** The names in a folder, which need not exist. */
export function listFolder(folder: string): string[] {
  return existsSync(folder) ? readdirSync(folder) : [];
}

/** The bytes of a file from `start` on, in pieces. A missing file has none. */
export async function* readFileFrom(path: string, start: number): AsyncGenerator<Uint8Array> {
  if (existsSync(path)) yield* createReadStream(path, { start, highWaterMark: 1 << 20 });
}

/** Every file below `folder`, by its path from there. */
export async function readFolder(folder: string): Promise<Map<string, Uint8Array>> {
  const files = new Map<string, Uint8Array>();
  for (const entry of await readdir(folder, { recursive: true, withFileTypes: true })) {
    const path = join(entry.parentPath, entry.name);
    if (entry.isFile()) files.set(relative(folder, path).replaceAll(sep, '/'), await readFile(path));
  }
  return files;
}
