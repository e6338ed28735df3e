import { files } from '#platform/checkpoint/files';
import { refuseAddress } from './file-store.js';

/**
 * Returns the absolute path of a folder or file that a run will write, and refuses an address such as `gs://bucket`.
 * Call it once, when the path is given, so that a later `process.chdir` does not split the run.
 */
export function resolveOutputPath(path: string): string {
  refuseAddress(path);
  return files.resolve(path);
}
