// A session's input, and its position across checkpoints.
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import type { Batch, Cursor, Input } from '../data/batch.js';
import { log } from '../runtime/logger.js';
import { isPromise, type MaybePromise } from '../runtime/promises.js';
import type { SavedState } from '../runtime/saved-state.js';
import { type SessionState, sessionStateOf } from './saved-session.js';

/** A batch, which may still be on its way, and the position before it. */
interface Read {
  readonly position: SavedState;
  batch: MaybePromise<Batch | undefined>;
}

export class InputFeed {
  readonly input: Input;
  #resumes: boolean;
  #cursor: Cursor<Batch> | undefined;
  #isResumed = false;
  /** A batch that was read and has not been used. */
  #held: Read | undefined;
  #lastTaken: Read | undefined;
  /** What to log about the position. It waits for the first step, since the call may yet be refused or have none. */
  #notice: (() => void) | undefined;

  /** With `resume: false` it starts from the beginning, whatever an earlier session's checkpoint says. */
  constructor(input: Input, { resume = true }: { readonly resume?: boolean | undefined } = {}) {
    this.input = input;
    this.#resumes = resume;
  }

  /** Goes to the checkpoint's position, if it is this input's. It has no effect once anything has been read. */
  async resume(checkpoint: Checkpoint | undefined): Promise<void> {
    if (this.#cursor || !checkpoint || !this.#resumes) return;
    const { input: saved, finished } = sessionStateOf(checkpoint);
    if (!saved) return;
    const { fingerprint, inexactBecause } = this.input;
    // An input with no fingerprint is assumed to be the same only when an interrupted call is repeated.
    if (saved.fingerprint !== fingerprint || (fingerprint === undefined && finished)) {
      this.#notice = () =>
        log.info('This input is not known to be the one in the checkpoint, so it starts from its beginning.');
      return;
    }
    if (inexactBecause) this.#notice = () => log.warn(`The input may not resume exactly: ${inexactBecause}`);
    this.#cursor = this.input.open(saved.position);
    this.#isResumed = true;
    if (finished && !this.input.endless && !(await this.peek())) await this.close();
  }

  /** Returns to the checkpoint's position, for a recovery. An input that can be read only once stays where it is. */
  async rewind(checkpoint: Checkpoint): Promise<void> {
    if (this.input.readsOnce) return;
    await this.close();
    await this.resume(checkpoint);
  }

  /** Goes back to the beginning, if `resume` has moved it. */
  async restart(): Promise<void> {
    this.#notice = undefined;
    if (this.#isResumed) await this.close();
  }

  /** Returns a batch to take shapes from, without consuming it. Only an empty input has none. */
  async sample(): Promise<Batch | undefined> {
    const next = await this.peek();
    if (next || !this.#isResumed) return next;
    const fromStart = this.input.open();
    try {
      return await fromStart.next();
    } finally {
      await fromStart.close();
    }
  }

  /** Returns the next batch without consuming it. Concurrent callers get the same batch. */
  peek(): MaybePromise<Batch | undefined> {
    this.#held ??= this.#read();
    return this.#held.batch;
  }

  /** Consumes the next batch. Returns `undefined` at the end. */
  next(): MaybePromise<Batch | undefined> {
    const read = this.#held ?? this.#read();
    this.#notice?.();
    this.#held = this.#notice = undefined;
    this.#lastTaken = read;
    return read.batch;
  }

  /** Undoes the last `next`, for a step that did not use its batch. */
  putBack(): void {
    this.#held = this.#lastTaken;
  }

  saveState(): SessionState['input'] {
    // From now on the newest checkpoint is this session's own, which a recovery must return to.
    this.#resumes = true;
    return {
      fingerprint: this.input.fingerprint,
      position: this.#held ? this.#held.position : this.#open().position(),
    };
  }

  /** Releases the source. Reading again starts from the beginning. */
  async close(): Promise<void> {
    const [cursor, isBlocked] = [this.#cursor, isPromise(this.#held?.batch)];
    this.#cursor = this.#held = this.#lastTaken = undefined;
    this.#isResumed = false;
    await closeCursor(cursor, isBlocked);
  }

  #read(): Read {
    const cursor = this.#open();
    const read: Read = { position: cursor.position(), batch: cursor.next() };
    if (!isPromise(read.batch)) return read;
    read.batch.then(
      (batch) => {
        read.batch = batch;
      },
      () => {
        if (this.#held === read) this.#held = undefined;
      },
    );
    return read;
  }

  #open(): Cursor<Batch> {
    this.#cursor ??= this.input.open();
    return this.#cursor;
  }
}

/** A generator closes only after its pending read, which may never end, so a blocked cursor is not waited for. */
export function closeCursor(cursor: Cursor<Batch> | undefined, isBlocked: boolean): MaybePromise<void> {
  const closing = cursor?.close();
  return isBlocked ? void Promise.allSettled([closing]) : closing;
}
