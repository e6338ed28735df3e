import { appendToFile } from '#platform/sinks/log-files';

/** Short enough for a curve to look live. */
const LONGEST_DELAY_MS = 500;
const MOST_BUFFERED_BYTES = 1 << 16;

/** A file that only grows. Records are gathered, and appended whole in one write. */
export class LogFile {
  #records: Uint8Array[] = [];
  #bufferedBytes = 0;
  #timer: ReturnType<typeof setTimeout> | undefined;
  /** A timer has no caller to throw to, so its error is thrown to the next caller. */
  #failure: unknown;

  constructor(readonly path: string) {}

  append(record: Uint8Array): void {
    this.#records.push(record);
    this.#bufferedBytes += record.length;
    if (this.#failure || this.#bufferedBytes >= MOST_BUFFERED_BYTES) this.flush();
    else this.#timer ??= setTimeout(() => this.#write(), LONGEST_DELAY_MS);
  }

  flush(): void {
    this.#write();
    const failure = this.#failure;
    this.#failure = undefined;
    if (failure) throw failure;
  }

  #write(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#bufferedBytes = 0;
    try {
      if (this.#records.length > 0) appendToFile(this.path, this.#records.splice(0));
    } catch (error) {
      this.#failure = error;
    }
  }
}
