/** The right to train in a folder, as `#platform/checkpoint/lock` grants it. */
export interface FolderLock {
  /** Throws `FolderLockedError` if the lock has been taken away. */
  confirm(): Promise<void>;
  /** May be called more than once. */
  release(): Promise<void>;
}
