// What each platform's `workers` file provides to the thread pool.

export interface ThreadSupport {
  readonly cores: number;
  readonly sharesMemory: boolean;
  /** Whether the calling thread may sleep while workers finish. */
  readonly mayBlock: boolean;
}

export interface WorkerHandle {
  postMessage(message: unknown): void;
  terminate(): unknown;
}
