// Training batches without end: pass after pass over the data. It tells where epochs end, and it can be resumed.
import type { Batch, Cursor, Input } from '../../data/batch.js';
import { log } from '../../runtime/logger.js';
import type { MaybePromise } from '../../runtime/promises.js';
import { whenReady } from '../../runtime/promises.js';
import type { SavedState } from '../../runtime/saved-state.js';
import { type Batches, emptyError } from './batches.js';

type Position = {
  /** The step at which this pass began, which keys its shuffling. So two fits of one epoch are one fit of two. */
  readonly pass: number;
  readonly inPass: number;
  readonly inEpoch: number;
  readonly upstream: SavedState;
};

export class EpochStream implements Input, Cursor<Batch> {
  readonly endless = true;
  readonly inexactBecause: string | undefined;
  readonly #batches: Batches;
  readonly #batchesPerEpoch: number | undefined;
  readonly #firstStep: number;
  #pass = 0;
  #inPass = 0;
  #inEpoch = 0;
  #cursor: Cursor<Batch> | undefined;
  /** A batch that was read to see whether there is one, and the position before it. */
  #ahead: { readonly batch: Batch; readonly position: SavedState } | undefined;
  #hasRunShort = false;

  /** Without `batchesPerEpoch`, an epoch is a pass. With it, the next epoch goes on where the last one ended. */
  constructor(batches: Batches, batchesPerEpoch: number | undefined, firstStep: number) {
    this.#batches = batches;
    this.#batchesPerEpoch = batchesPerEpoch;
    this.#firstStep = firstStep;
    this.inexactBecause = batches.inexactBecause;
  }

  get fingerprint(): string | undefined {
    return this.#batches.fingerprint;
  }

  open(position?: SavedState): this {
    const { pass = this.#firstStep, inPass = 0, inEpoch = 0, upstream } = (position ?? {}) as Partial<Position>;
    this.#pass = pass;
    this.#inPass = inPass;
    this.#inEpoch = inEpoch;
    this.#cursor = inPass > 0 ? this.#batches.open(upstream, pass) : undefined;
    this.#ahead = undefined;
    return this;
  }

  next(): MaybePromise<Batch | undefined> {
    const ahead = this.#ahead;
    this.#ahead = undefined;
    this.#cursor ??= this.#batches.open(undefined, this.#pass);
    return whenReady(ahead ? ahead.batch : this.#cursor.next(), this.#handOut);
  }

  /** Whether the batch that was handed out last ends its epoch. Ask once after each step. */
  endsEpoch(): MaybePromise<boolean> {
    const cursor = this.#cursor!;
    if (this.#inEpoch >= (this.#batchesPerEpoch ?? Number.POSITIVE_INFINITY)) {
      this.#inEpoch = 0;
      return true;
    }
    if (this.#batches.isCountExact) return this.#inPass >= this.#batches.count! && this.#endEpochWithPass();
    // Only now, as a generator may fill the same array again, or look at the model.
    const position = cursor.position();
    return whenReady(cursor.next(), (batch) => {
      if (!batch) return this.#endEpochWithPass();
      this.#ahead = { batch, position };
      return false;
    });
  }

  position(): Position {
    const upstream = this.#ahead ? this.#ahead.position : this.#cursor?.position();
    return { pass: this.#pass, inPass: this.#inPass, inEpoch: this.#inEpoch, upstream };
  }

  close(): MaybePromise<void> {
    const cursor = this.#cursor;
    this.#cursor = undefined;
    return cursor?.close();
  }

  readonly #handOut = (batch: Batch | undefined): MaybePromise<Batch | undefined> => {
    if (!batch && this.#inPass === 0) throw emptyError(this.#batches);
    if (!batch) return whenReady(this.#endPass(), () => this.next());
    this.#inPass++;
    this.#inEpoch++;
    return batch;
  };

  #endEpochWithPass(): MaybePromise<boolean> {
    if (this.#batchesPerEpoch && !this.#hasRunShort) {
      this.#hasRunShort = true;
      log.warn(
        `The data ran out after ${this.#inEpoch} of an epoch's ${this.#batchesPerEpoch} batches, so that epoch is ` +
          'short and the next starts from the beginning. Call repeat() on the dataset for full epochs.',
      );
    }
    this.#inEpoch = 0;
    return whenReady(this.#endPass(), () => true);
  }

  #endPass(): MaybePromise<void> {
    this.#pass += this.#inPass;
    this.#inPass = 0;
    return this.close();
  }
}
