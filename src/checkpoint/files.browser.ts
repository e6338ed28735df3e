// Files in IndexedDB, keyed by path. A folder exists as long as something is in it.
// An http(s) address is a file too, for reading only: that is how a model that was trained elsewhere reaches a page.
import { createStore, delMany, get, keys, promisifyRequest, set, type UseStore } from 'idb-keyval';
import { FailedPreconditionError, messageOf, NotFoundError, ResourceExhaustedError } from '../runtime/errors.js';
import { type FileStore, piecesOf, readOnlyInReplay, refuseAddress } from './file-store.js';

/** What is stored in place of a `File` where the browser refuses one, as Safari's private windows do. */
interface PlainFile {
  readonly name: string;
  readonly bytes: ArrayBuffer;
}

let database: UseStore | undefined;

/** Closes when the page or another tab deletes the database, which would otherwise wait forever. */
function openDatabase(): UseStore {
  const use = createStore('hookstep', 'files');
  return (mode, callback) =>
    use(mode, (blobs) => {
      const { db } = blobs.transaction;
      db.onversionchange = () => {
        db.close();
        database = undefined;
      };
      return callback(blobs);
    });
}

const store = (): UseStore => (database ??= openDatabase());

const isAddress = (path: string): boolean => /^https?:\/\//i.test(path);

const uniqueName = (): string => crypto.getRandomValues(new BigUint64Array(1))[0]!.toString(36);

function keyOf(path: string): string {
  const parts: string[] = [];
  for (const part of path.split('/')) {
    if (part === '..') parts.pop();
    else if (part !== '' && part !== '.') parts.push(`/${part}`);
  }
  return parts.join('');
}

/** Returns the file's key, or the keys of everything in the folder. */
async function keysAt(key: string): Promise<string[]> {
  return (await keys<string>(store())).filter((each) => each === key || each.startsWith(`${key}/`));
}

async function download(address: string): Promise<Blob> {
  const fail = (cause: unknown): never => {
    const remedy = "Check the address, and that its server allows this page's origin.";
    throw new FailedPreconditionError(`Could not download ${address}: ${messageOf(cause)}. ${remedy}`, { cause });
  };
  const response = await fetch(address).catch(fail);
  // A development server answers with the application's page for any path that it does not know.
  if (response.status === 404 || (response.ok && response.headers.get('content-type')?.startsWith('text/html'))) {
    throw new NotFoundError(`There is no file at ${address}. Give the address of the file itself, not of its folder.`);
  }
  return response.ok ? response.blob().catch(fail) : fail(`the server answered with status ${response.status}`);
}

async function blobAt(path: string): Promise<Blob> {
  if (isAddress(path)) return download(path);
  const stored = await get<File | PlainFile>(keyOf(path), store());
  if (!stored) throw new NotFoundError(`${path} does not exist.`);
  return stored instanceof Blob ? stored : new Blob([stored.bytes]);
}

const bytesOf = async (blob: Blob): Promise<Uint8Array<ArrayBuffer>> => new Uint8Array(await blob.arrayBuffer());

export const files: FileStore = readOnlyInReplay({
  async write(path, contents) {
    refuseAddress(path);
    try {
      // The file's name is its stamp.
      const file = new File([...piecesOf(contents)] as BlobPart[], uniqueName());
      const plain = async (): Promise<PlainFile> => ({ name: file.name, bytes: await file.arrayBuffer() });
      await set(keyOf(path), file, store()).catch(async () => set(keyOf(path), await plain(), store()));
    } catch (cause) {
      const isFull = (cause as DOMException | null)?.name === 'QuotaExceededError';
      const Failure = isFull ? ResourceExhaustedError : FailedPreconditionError;
      throw new Failure(`Could not write ${path} to the browser's storage: ${messageOf(cause)}`, { cause });
    }
  },
  read: async (path) => bytesOf(await blobAt(path)),
  readText: async (path) => (await blobAt(path)).text(),
  async open(path, reader) {
    const blob = await blobAt(path);
    return reader({ size: blob.size, read: (offset, length) => bytesOf(blob.slice(offset, offset + length)) });
  },
  async kindOf(path) {
    if (isAddress(path)) return 'file';
    const [first] = await keysAt(keyOf(path));
    if (first === undefined) return undefined;
    return first === keyOf(path) ? 'file' : 'folder';
  },
  stampOf: async (path) => (await get<File | PlainFile>(keyOf(path), store()))?.name,
  async list(folder) {
    const key = keyOf(folder);
    const names = (await keysAt(key)).flatMap((each) => each.slice(key.length).split('/').slice(1, 2));
    return [...new Set(names)];
  },
  async rename(from, to) {
    const source = keyOf(from);
    const moved = await keysAt(source);
    if (moved.length === 0) throw new NotFoundError(`${from} does not exist.`);
    await store()('readwrite', (blobs) => {
      for (const key of moved) {
        const request = blobs.get(key);
        request.onsuccess = () => {
          blobs.delete(key);
          blobs.put(request.result, keyOf(to) + key.slice(source.length));
        };
      }
      return promisifyRequest(blobs.transaction);
    });
  },
  remove: async (path) => delMany(await keysAt(keyOf(path)), store()),
  temporaryFolder: () => `tmp/hookstep-${uniqueName()}`,
  join: (...parts) => parts.join('/').replace(/(?<!:)\/+/g, '/'),
  resolve: (path) => keyOf(path) || '/',
});
