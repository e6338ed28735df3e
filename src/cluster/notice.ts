// The processes of a job exchange everything but tensors through notices, which are files in their shared folder.
// A notice is stored as a checkpoint with no variables, and so is written whole and checksummed.
import { files } from '#platform/checkpoint/files';
import { Checkpoint } from '../checkpoint/checkpoint.js';
import { loadCheckpoint } from '../checkpoint/folder.js';
import { clearLeftovers } from '../checkpoint/leftovers.js';
import { systemClock } from '../runtime/clock.js';
import { DataLossError, messageOf, UnsupportedVersionError } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import type { SavedState } from '../runtime/saved-state.js';
import type { Role } from './tf-config.js';

export const POLL_SECS = 0.1;
const HEARTBEAT_SECS = 1;
/** The format version. An evaluator's notice outlives its job, so later releases must read it. */
const VERSION = 1;

const pathOf = (modelDir: string, author: Role): string => files.join(modelDir, 'cluster', `${author}.safetensors`);

async function load<Contents>(path: string): Promise<Contents> {
  const { version, contents } = (await loadCheckpoint(path)).state as { version: number; contents: Contents };
  if (version <= VERSION) return contents;
  throw new UnsupportedVersionError(
    `${path} has version ${version}, which is newer than this hookstep reads (${VERSION}). Upgrade hookstep.`,
  );
}

/** What `author` last posted, if anything. A damaged notice is only reported, as the run can go on without it. */
export async function readNotice<Contents extends SavedState>(
  modelDir: string,
  author: Role,
): Promise<Contents | undefined> {
  const path = pathOf(modelDir, author);
  if ((await files.stampOf(path)) === undefined) return undefined;
  return load<Contents>(path).catch((error: unknown) => {
    if (!(error instanceof DataLossError)) throw error;
    log.warn(`What the ${author} last posted is lost. ${error.message}`);
    return undefined;
  });
}

/** Keeps a notice posted. It rewrites the file every second, as its author's heartbeat. */
export class NoticeWriter<Contents extends SavedState> {
  readonly #path: string;
  readonly #timer: ReturnType<typeof setInterval>;
  #contents: Contents;
  #writing: Promise<void> | undefined;

  constructor(modelDir: string, author: Role, contents: Contents) {
    this.#path = pathOf(modelDir, author);
    this.#contents = contents;
    const beat = (): Promise<void> => this.post(this.#contents).catch((error: unknown) => log.debug(messageOf(error)));
    this.#timer = setInterval(beat, HEARTBEAT_SECS * 1000);
  }

  post(contents: Contents): Promise<void> {
    this.#contents = contents;
    const write = async (): Promise<void> => {
      const state = { version: VERSION, contents: this.#contents, postedAt: systemClock.now() };
      await new Checkpoint({ globalStep: 0, variables: [], state }).save(this.#path);
    };
    this.#writing = (this.#writing ?? clearLeftovers(this.#path)).then(write, write);
    return this.#writing;
  }

  async close(): Promise<void> {
    clearInterval(this.#timer);
    await Promise.allSettled([this.#writing]);
  }
}

/** Follows a notice in the background, so that a step can check it at no cost. */
export class NoticeReader<Contents extends SavedState> {
  /** False while the notice is the one that was there at the start, which may be left from an earlier job. */
  isFresh = false;
  readonly #path: string;
  #latest: Contents | undefined;
  #refusal: UnsupportedVersionError | undefined;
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

  /** Throws if the notice comes from a newer release. */
  get latest(): Contents | undefined {
    if (this.#refusal) throw this.#refusal;
    return this.#latest;
  }

  /** Measured on this process's clock up to its last poll, so time that the reader spent busy does not count. */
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
        this.#latest = await load(this.#path);
        this.#refusal = undefined;
        this.#stamp = stamp;
        this.#changedAt = systemClock.now();
        this.isFresh = true;
      }
    } catch (error) {
      if (error instanceof UnsupportedVersionError) this.#refusal = error;
      // Any other error counts as silence if it lasts.
      else log.debug(messageOf(error));
    }
    this.#checkedAt = now;
    if (!this.#isClosed) this.#timer = setTimeout(() => this.#poll(), POLL_SECS * 1000);
  }
}
