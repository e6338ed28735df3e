// A kill during a write leaves a temporary file. In a model folder the next trainer removes it. These functions remove
// it elsewhere.
import { files } from '#platform/checkpoint/files';
import type { FileContents } from './file-store.js';

const TEMPORARY_SUFFIX = /^\.[0-9a-f]{12}\.tmp$/;

/** Removes what a killed `files.write` of `path` left beside it. */
export async function clearLeftovers(path: string): Promise<void> {
  const [name] = /[^\\/]*$/.exec(path)!;
  const folder = path.slice(0, -name.length) || '.';
  for (const entry of await files.list(folder)) {
    const isLeftover = entry.startsWith(name) && TEMPORARY_SUFFIX.test(entry.slice(name.length));
    if (isLeftover) await files.remove(files.join(folder, entry));
  }
}

/** `files.write`, after `clearLeftovers`. */
export async function replaceFile(path: string, contents: FileContents): Promise<void> {
  await clearLeftovers(path);
  await files.write(path, contents);
}
