// The little that hookstep needs of a file system. `#platform/checkpoint/files` is the disk in Node, and IndexedDB in a
// browser.
import { isReplaying } from '#platform/runtime/replaying';
import { InvalidArgumentError } from '../runtime/errors.js';

/** Text, bytes, or pieces of bytes that follow each other. */
export type FileContents = string | Uint8Array | readonly Uint8Array[];

/** A file that stays readable, as it was, even if it is removed or replaced meanwhile. */
export interface OpenFile {
  readonly size: number;
  /** A copy in a buffer of its own. Shorter than `length` only at the end of the file. */
  read(offset: number, length: number): Promise<Uint8Array<ArrayBuffer>>;
}

/** Reading what is not there throws `NotFoundError`, and a full disk `ResourceExhaustedError`. */
export interface FileStore {
  /** Replaces the file whole or not at all, and resolves once it would survive a power cut. Makes its folders. */
  write(path: string, contents: FileContents): Promise<void>;
  read(path: string): Promise<Uint8Array>;
  readText(path: string): Promise<string>;
  /** Lends `reader` the file, for reading in parts. */
  open<T>(path: string, reader: (file: OpenFile) => Promise<T>): Promise<T>;
  kindOf(path: string): Promise<'file' | 'folder' | undefined>;
  /** Text that changes whenever the file does, found without reading it. Absent if there is no such file. */
  stampOf(path: string): Promise<string | undefined>;
  /** The names directly inside a folder. A folder that does not exist has none. */
  list(folder: string): Promise<string[]>;
  /** Moves a file, or a folder to where there is none, in one step. Makes the folders above `to`. */
  rename(from: string, to: string): Promise<void>;
  /** Removes a file, or a folder with all that is in it, if it exists. */
  remove(path: string): Promise<void>;
  /** A new, empty folder. */
  temporaryFolder(): string;
  join(...parts: string[]): string;
  /** One spelling for the many that a path has. */
  resolve(path: string): string;
}

/** The same store, in which whatever a replay asks to change is left as it is. */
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
