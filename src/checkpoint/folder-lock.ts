/** The lock that lets one process train in a folder. `#platform/checkpoint/lock` grants it. */
export interface FolderLock {
  /** Throws `FolderLockedError` if the lock has been taken away. */
  confirm(): Promise<void>;
  /** May be called more than once. */
  release(): Promise<void>;
}
