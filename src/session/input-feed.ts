// A session's input, and its position across checkpoints.
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import type { Batch, Cursor, Input } from '../data/batch.js';
import { log } from '../runtime/logger.js';
import type { MaybePromise } from '../runtime/promises.js';
import type { SavedState } from '../runtime/saved-state.js';
import { type InputState, runStateOf } from './run-state.js';

export class InputFeed {
  readonly input: Input;
  readonly #resumes: boolean;
  #cursor: Cursor<Batch> | undefined;
  #isResumed = false;
  /** A batch that was looked at and not yet used, and the position before it. */
  #held: { batch: Batch | undefined; position: SavedState } | undefined;

  /** With `resume: false` it starts from the beginning whatever a checkpoint says. */
  constructor(input: Input, { resume = true }: { readonly resume?: boolean | undefined } = {}) {
    this.input = input;
    this.#resumes = resume;
  }

  /** Goes to the checkpoint's position, if it is this input's. Once anything has been read, it does nothing. */
  async resume(checkpoint: Checkpoint | undefined): Promise<void> {
    if (this.#cursor || !checkpoint || !this.#resumes) return;
    const { input: saved, finished } = runStateOf(checkpoint);
    if (!saved) return;
    const { fingerprint, inexactBecause } = this.input;
    // An input with no fingerprint is taken for the same one only when a call that was cut short is run again.
    if (saved.fingerprint !== fingerprint || (fingerprint === undefined && finished)) {
      log.info('This input is not known to be the one in the checkpoint, so it starts from its beginning.');
      return;
    }
    if (inexactBecause) log.warn(`The input may not resume exactly: ${inexactBecause}`);
    this.#cursor = this.input.open(saved.position);
    this.#isResumed = true;
    if (finished && !(await this.peek())) await this.close();
  }

  /** A batch to take shapes from, without using it up. Only an empty input has none. */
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

  /** `undefined` at the end. */
  next(): MaybePromise<Batch | undefined> {
    const held = this.#held;
    if (!held) return this.#open().next();
    this.#held = undefined;
    return held.batch;
  }

  /** Hands `batch` out again, to the step that is retried. */
  putBack(batch: Batch): void {
    this.#held = { batch, position: this.#open().position() };
  }

  saveState(): InputState {
    return {
      fingerprint: this.input.fingerprint,
      position: this.#held ? this.#held.position : this.#open().position(),
    };
  }

  /** Lets go of the source. Reading again starts from the beginning. */
  async close(): Promise<void> {
    const cursor = this.#cursor;
    this.#cursor = this.#held = undefined;
    await cursor?.close();
  }

  /** The next batch, which stays next. */
  async peek(): Promise<Batch | undefined> {
    const cursor = this.#open();
    this.#held ??= { position: cursor.position(), batch: await cursor.next() };
    return this.#held.batch;
  }

  #open(): Cursor<Batch> {
    this.#cursor ??= this.input.open();
    return this.#cursor;
  }
}
