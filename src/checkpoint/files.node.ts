// Files on disk.
import { randomBytes } from 'node:crypto';
import { mkdtempSync } from 'node:fs';
import { type FileHandle, mkdir, open, readdir, readFile, rename, rm, stat } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import pRetry from 'p-retry';
import { FailedPreconditionError, messageOf, NotFoundError, ResourceExhaustedError } from '../runtime/errors.js';
import { type FileStore, piecesOf, readOnlyInReplay, refuseAddress } from './file-store.js';

/** Node takes less than 2 GiB in one read or write. */
const LARGEST_TRANSFER = 2 ** 30;

const RENAME_BACK_OFF = { retries: Number.POSITIVE_INFINITY, minTimeout: 10, maxTimeout: 1000 };

const codeOf = (error: unknown): string => (error as NodeJS.ErrnoException).code ?? '';
const isMissing = (error: unknown): boolean => ['ENOENT', 'ENOTDIR'].includes(codeOf(error));

/** Returns a handler that turns a system error into one of hookstep's, naming the path. */
export const failedTo =
  (verb: 'read' | 'write' | 'move' | 'remove', path: string) =>
  (cause: unknown): never => {
    if (verb !== 'write' && isMissing(cause)) throw new NotFoundError(`${path} does not exist.`, { cause });
    const problem = `Could not ${verb} ${path}: ${messageOf(cause)}.`;
    if (!['ENOSPC', 'EDQUOT', 'EFBIG'].includes(codeOf(cause))) throw new FailedPreconditionError(problem, { cause });
    throw new ResourceExhaustedError(`${problem} Free some disk space, then run again.`, { cause });
  };

async function withHandle<T>(handle: FileHandle, body: (handle: FileHandle) => Promise<T>): Promise<T> {
  try {
    return await body(handle);
  } finally {
    await handle.close();
  }
}

async function writeAt(handle: FileHandle, bytes: Uint8Array, position: number): Promise<void> {
  for (let done = 0; done < bytes.length; ) {
    const length = Math.min(bytes.length - done, LARGEST_TRANSFER);
    done += (await handle.write(bytes, done, length, position + done)).bytesWritten;
  }
}

async function readAt(handle: FileHandle, position: number, length: number): Promise<Uint8Array<ArrayBuffer>> {
  const bytes = new Uint8Array(length);
  for (let done = 0; done < length; ) {
    const { bytesRead } = await handle.read(bytes, done, Math.min(length - done, LARGEST_TRANSFER), position + done);
    if (bytesRead === 0) return bytes.slice(0, done);
    done += bytesRead;
  }
  return bytes;
}

/** Starts every write at once, because the event loop turns rarely during training. */
async function writeAndSync(handle: FileHandle, pieces: readonly Uint8Array[]): Promise<void> {
  const writes: Promise<void>[] = [];
  let position = 0;
  for (const piece of pieces) {
    writes.push(writeAt(handle, piece, position));
    position += piece.length;
  }
  await Promise.all(writes);
  await handle.sync();
}

/** Where a file is written before it is renamed to `path`. */
export const temporaryPathFor = (path: string): string => `${path}.${randomBytes(6).toString('hex')}.tmp`;

/**
 * On Windows and its shares, a rename fails while a virus scanner, an indexer or a reader has either file open. That is
 * temporary, so this retries.
 */
function renamePatiently(from: string, to: string): Promise<void> {
  const isHeldOpen = (error: unknown): boolean => ['EPERM', 'EACCES', 'EBUSY'].includes(codeOf(error));
  // A scanner may take many seconds over a large checkpoint. Elsewhere these errors are more often permanent.
  const maxRetryTime = process.platform === 'win32' ? 60_000 : 2000;
  return pRetry(() => rename(from, to), {
    ...RENAME_BACK_OFF,
    maxRetryTime,
    shouldRetry: ({ error }) => isHeldOpen(error),
  });
}

/** A rename is durable only once the folder has been synced. */
async function renameDurably(from: string, to: string): Promise<void> {
  await renamePatiently(from, to);
  try {
    await withHandle(await open(dirname(to), 'r'), (folder) => folder.sync());
  } catch (error) {
    // Windows and some network mounts cannot sync a folder.
    if (!['EPERM', 'EISDIR', 'EINVAL', 'ENOTSUP'].includes(codeOf(error))) throw error;
  }
}

const orIfMissing =
  <T>(fallback: T, path: string) =>
  (error: unknown): T =>
    isMissing(error) ? fallback : failedTo('read', path)(error);

export const files: FileStore = readOnlyInReplay({
  async write(path, contents) {
    refuseAddress(path);
    const temporary = temporaryPathFor(path);
    try {
      await mkdir(dirname(path), { recursive: true });
      await withHandle(await open(temporary, 'wx'), (handle) => writeAndSync(handle, piecesOf(contents)));
      await renameDurably(temporary, path);
    } catch (error) {
      await Promise.allSettled([rm(temporary)]);
      failedTo('write', path)(error);
    }
  },
  read: (path) => readFile(path).catch(failedTo('read', path)),
  readText: (path) => readFile(path, 'utf8').catch(failedTo('read', path)),
  open: async (path, reader) =>
    withHandle(await open(path, 'r').catch(failedTo('read', path)), async (handle) =>
      reader({
        size: (await handle.stat()).size,
        read: (offset, length) => readAt(handle, offset, length).catch(failedTo('read', path)),
      }),
    ),
  kindOf: (path) => stat(path).then((found) => (found.isDirectory() ? 'folder' : 'file'), orIfMissing(undefined, path)),
  stampOf: (path) =>
    stat(path).then(({ ino, size, ctimeMs }) => [ino, size, ctimeMs].join(), orIfMissing(undefined, path)),
  list: (folder) => readdir(folder).catch(orIfMissing([], folder)),
  rename: (from, to) =>
    mkdir(dirname(to), { recursive: true })
      .then(() => renameDurably(from, to))
      .catch(failedTo('move', from)),
  remove: (path) => rm(path, { recursive: true, force: true, maxRetries: 5 }).catch(failedTo('remove', path)),
  temporaryFolder: () => mkdtempSync(join(tmpdir(), 'hookstep-')),
  join,
  resolve,
});
