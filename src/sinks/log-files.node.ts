// The files that sinks append to. They are written synchronously, in batches: an append only reaches the page cache, and
// it must have happened before the checkpoint that follows it.
import {
  appendFileSync,
  createReadStream,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { dirname, isAbsolute, relative, resolve, sep } from 'node:path';
import { isReplaying } from '#platform/runtime/replaying';
import { failedTo, temporaryPathFor } from '../checkpoint/files.node.js';

export const hasFiles: boolean = true;

/** `path` as seen from `folder`, with forward slashes on every system. A path outside the folder is given in full. */
export function pathWithin(folder: string, path: string): string {
  const inner = relative(folder, path);
  const parts = inner.split(sep);
  return parts[0] === '..' || isAbsolute(inner) ? resolve(path) : parts.join('/');
}

export function appendToFile(path: string, chunks: readonly Uint8Array[]): void {
  if (isReplaying()) return;
  mkdirSync(dirname(path), { recursive: true });
  appendFileSync(path, Buffer.concat(chunks));
}

export function writeWholeFile(path: string, bytes: Uint8Array): void {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, bytes);
}

/** The text of a file, which is `text` if the file was missing or empty. */
export function readOrCreateFile(path: string, text: string): string {
  appendToFile(path, []);
  const existing = readFileSync(path, 'utf8');
  if (existing === '') writeFileSync(path, text);
  return existing || text;
}

/** Replaces a small file whole. Its temporary name is one that TensorBoard ignores, and that a folder's lock clears. */
export function replaceFileNow(path: string, chunks: readonly Uint8Array[]): void {
  if (isReplaying()) return;
  const temporary = temporaryPathFor(`${dirname(path)}/log`);
  appendToFile(temporary, chunks);
  renameSync(temporary, path);
}

/** The bytes of a file. A missing file has none. */
export function readFileNow(path: string): Uint8Array {
  return existsSync(path) ? readFileSync(path) : new Uint8Array();
}

/** The names in a folder. Anything else, and a path that does not exist, has none. */
export function listFolder(folder: string): string[] {
  return existsSync(folder) && statSync(folder).isDirectory() ? readdirSync(folder) : [];
}

/** The bytes of a file from `start` on, in pieces. A missing file has none. */
export async function* readFileFrom(path: string, start: number): AsyncGenerator<Uint8Array> {
  try {
    if (existsSync(path)) yield* createReadStream(path, { start, highWaterMark: 2 ** 20 });
  } catch (error) {
    failedTo('read', path)(error);
  }
}
