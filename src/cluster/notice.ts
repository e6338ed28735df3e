// How the processes of a job tell each other of anything but tensors: through files in the folder that they share.
// A notice is stored as a checkpoint with no variables, and so is written whole, versioned and checksummed.
import { files } from '#platform/checkpoint/files';
import { Checkpoint } from '../checkpoint/checkpoint.js';
import { loadCheckpoint } from '../checkpoint/folder.js';
import { systemClock } from '../runtime/clock.js';
import { messageOf } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import type { SavedState } from '../runtime/saved-state.js';
import type { Role } from './tf-config.js';

export const POLL_SECS = 0.1;
const HEARTBEAT_SECS = 1;

const pathOf = (modelDir: string, author: Role): string => files.join(modelDir, 'cluster', `${author}.safetensors`);

/** Keeps a notice posted. Posting it again and again is what shows that its author lives. */
export class NoticeWriter<Contents extends SavedState> {
  readonly #path: string;
  readonly #timer: ReturnType<typeof setInterval>;
  #contents: Contents;
  #writing: Promise<void> = Promise.resolve();

  constructor(modelDir: string, author: Role, contents: Contents) {
    this.#path = pathOf(modelDir, author);
    this.#contents = contents;
    const beat = (): Promise<void> => this.post(this.#contents).catch((error: unknown) => log.debug(messageOf(error)));
    this.#timer = setInterval(beat, HEARTBEAT_SECS * 1000);
  }

  post(contents: Contents): Promise<void> {
    this.#contents = contents;
    const write = async (): Promise<void> => {
      const state = { contents: this.#contents, postedAt: systemClock.now() };
      await new Checkpoint({ globalStep: 0, variables: [], state }).save(this.#path);
    };
    this.#writing = this.#writing.then(write, write);
    return this.#writing;
  }

  async close(): Promise<void> {
    clearInterval(this.#timer);
    await Promise.allSettled([this.#writing]);
  }
}

/** Follows a notice in the background, so that a step can look at it for nothing. */
export class NoticeReader<Contents extends SavedState> {
  latest: Contents | undefined;
  /** False while the notice is the one that was there at the start, which may be left from an earlier job. */
  isFresh = false;
  readonly #path: string;
  #stamp: string | undefined;
  #changedAt = systemClock.now();
  #checkedAt = this.#changedAt;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #isClosed = false;

  private constructor(path: string) {
    this.#path = path;
  }

  static async open<Contents extends SavedState>(modelDir: string, author: Role): Promise<NoticeReader<Contents>> {
    const reader = new NoticeReader<Contents>(pathOf(modelDir, author));
    await reader.#poll();
    reader.isFresh = false;
    return reader;
  }

  /** By this process's clock alone, and up to its last look: a reader that was busy does not blame the author. */
  get silentSecs(): number {
    return this.#checkedAt - this.#changedAt;
  }

  close(): void {
    this.#isClosed = true;
    clearTimeout(this.#timer);
  }

  async #poll(): Promise<void> {
    const now = systemClock.now();
    try {
      const stamp = await files.stampOf(this.#path);
      if (stamp !== undefined && stamp !== this.#stamp) {
        this.latest = ((await loadCheckpoint(this.#path)).state as { contents: Contents }).contents;
        [this.#stamp, this.#changedAt, this.isFresh] = [stamp, systemClock.now(), true];
      }
    } catch (error) {
      // If it lasts, it counts as silence.
      log.debug(messageOf(error));
    }
    this.#checkedAt = now;
    if (!this.#isClosed) this.#timer = setTimeout(() => this.#poll(), POLL_SECS * 1000);
  }
}
