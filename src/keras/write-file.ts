import { files } from '#platform/checkpoint/files';
import type { FileContents } from '../checkpoint/file-store.js';

const TEMPORARY_SUFFIX = /^\.[0-9a-f]{12}\.tmp$/;

/** Clears what a killed write of `path` left beside it. Unlike a model folder, its folder has nobody else to do so. */
export async function clearLeftovers(path: string): Promise<void> {
  const [name] = /[^\\/]*$/.exec(path)!;
  const folder = path.slice(0, -name.length) || '.';
  for (const entry of await files.list(folder)) {
    const isLeftover = entry.startsWith(name) && TEMPORARY_SUFFIX.test(entry.slice(name.length));
    if (isLeftover) await files.remove(files.join(folder, entry));
  }
}

/** Replaces the file whole or not at all. */
export async function writeFile(path: string, contents: FileContents): Promise<void> {
  await clearLeftovers(path);
  await files.write(path, contents);
}
