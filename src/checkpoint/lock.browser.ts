import { FolderLockedError } from '../runtime/errors.js';
import { files } from './files.browser.js';
import type { FolderLock } from './folder-lock.js';

// After a reload, the browser may start the new page before it has freed the lock of the old one.
const WAIT_MS = 2000;

const confirm = async (): Promise<void> => {};

/** No other process can see a page's lock. */
export const lockHolderOf = async (_folder: string): Promise<undefined> => undefined;

/**
 * Takes a Web Lock, which ends with its tab. A page that is served over plain HTTP has no Web Locks, and trains without
 * one.
 */
export async function acquireLock(folder: string): Promise<FolderLock> {
  if (!isSecureContext) return { confirm, release: async () => {} };
  const lock =
    (await request(folder, { ifAvailable: true })) ?? (await request(folder, { signal: AbortSignal.timeout(WAIT_MS) }));
  if (lock) return lock;
  throw new FolderLockedError(`Another run or tab is training in ${folder}. Stop it, or use another folder.`);
}

/** The browser holds a lock until the callback's promise settles, so that promise is kept for `release`. */
function request(folder: string, options: LockOptions): Promise<FolderLock | undefined> {
  return new Promise((answer, fail) => {
    const held = navigator.locks.request(`hookstep:${files.resolve(folder)}`, options, (granted) => {
      if (!granted) return answer(undefined);
      return new Promise<void>((letGo) => {
        const release = async (): Promise<void> => {
          letGo();
          await held;
        };
        answer({ confirm, release });
      });
    });
    held.catch((error) => (options.signal?.aborted ? answer(undefined) : fail(error)));
  });
}
