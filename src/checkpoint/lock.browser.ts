import { FolderLockedError } from '../runtime/errors.js';
import { files } from './files.browser.js';
import type { FolderLock } from './folder-lock.js';

const confirm = async (): Promise<void> => {};

/** A Web Lock, which ends with its tab. A page that is served over plain HTTP has none, and trains unguarded. */
export function acquireLock(folder: string): Promise<FolderLock> {
  if (!isSecureContext) return Promise.resolve({ confirm, release: async () => {} });
  return new Promise((grant, refuse) => {
    const held = navigator.locks.request(`hookstep:${files.resolve(folder)}`, { ifAvailable: true }, (lock) => {
      if (!lock)
        throw new FolderLockedError(`Another run or tab is training in ${folder}. Stop it, or use another folder.`);
      return new Promise<void>((letGo) => {
        const release = async (): Promise<void> => {
          letGo();
          await held;
        };
        grant({ confirm, release });
      });
    });
    held.catch(refuse);
  });
}
