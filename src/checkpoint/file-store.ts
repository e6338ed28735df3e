// The file operations that hookstep needs. `#platform/checkpoint/files` is the disk in Node, and IndexedDB in a
// browser.
import { isReplaying } from '#platform/runtime/replaying';
import { InvalidArgumentError } from '../runtime/errors.js';

/** Text, bytes, or consecutive chunks of bytes. */
export type FileContents = string | Uint8Array | readonly Uint8Array[];

/** A file that stays readable, as it was, even if it is removed or replaced meanwhile. */
export interface OpenFile {
  readonly size: number;
  /** Returns a copy in a new buffer. It is shorter than `length` only at the end of the file. */
  read(offset: number, length: number): Promise<Uint8Array<ArrayBuffer>>;
}

/** Reading a missing file throws `NotFoundError`. A full disk throws `ResourceExhaustedError`. */
export interface FileStore {
  /** Replaces the file atomically, and resolves once it would survive a power cut. Creates missing folders. */
  write(path: string, contents: FileContents): Promise<void>;
  read(path: string): Promise<Uint8Array>;
  readText(path: string): Promise<string>;
  /** Keeps the file open while `reader` reads parts of it. */
  open<T>(path: string, reader: (file: OpenFile) => Promise<T>): Promise<T>;
  kindOf(path: string): Promise<'file' | 'folder' | undefined>;
  /** Text that changes whenever the file does, found without reading it. Absent if there is no such file. */
  stampOf(path: string): Promise<string | undefined>;
  /** Lists the names directly inside a folder. The list is empty if the folder does not exist. */
  list(folder: string): Promise<string[]>;
  /** Atomically moves a file, or a folder to a path that is not taken. Creates the folders above `to`. */
  rename(from: string, to: string): Promise<void>;
  /** Removes a file, or a folder with its contents, if it exists. */
  remove(path: string): Promise<void>;
  /** A new, empty folder. */
  temporaryFolder(): string;
  join(...parts: string[]): string;
  /** Returns the canonical form of a path. */
  resolve(path: string): string;
}

/** Wraps a store so that it ignores every change made during a replay. */
export function readOnlyInReplay(store: FileStore): FileStore {
  const unlessReplaying =
    <Args extends unknown[]>(change: (...args: Args) => Promise<void>) =>
    (...args: Args): Promise<void> =>
      isReplaying() ? Promise.resolve() : change(...args);
  const { write, rename, remove } = store;
  return { ...store, write: unlessReplaying(write), rename: unlessReplaying(rename), remove: unlessReplaying(remove) };
}

/** A scheme has two letters or more, unlike a Windows drive. One slash is enough, since `path.join` drops the other. */
const SCHEME = /^\s*([a-z][a-z\d+.-]+):[\\/]/i;

/** Throws for an address such as `gs://bucket/job`, which the system would take for a local folder named `gs:`. */
export function refuseAddress(path: string): void {
  const scheme = SCHEME.exec(path)?.[1]?.toLowerCase();
  if (scheme === undefined) return;
  const remedy =
    scheme === 'file'
      ? 'Give a plain path, as fileURLToPath() returns.'
      : 'Use a local path, or mount the storage and give the path of the mount.';
  // An address may hold a password or a signed query.
  const shown = path.replace(/(?<=:[\\/]+)[^\\/]*@|\?.*/g, '');
  throw new InvalidArgumentError(`Cannot write to ${shown}: it is an address, not a path. ${remedy}`);
}

/** The contents as pieces of bytes. */
export function piecesOf(contents: FileContents): readonly Uint8Array[] {
  if (typeof contents === 'string') return [new TextEncoder().encode(contents)];
  return ArrayBuffer.isView(contents) ? [contents] : contents;
}
