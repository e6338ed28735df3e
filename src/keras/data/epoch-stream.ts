// An endless stream of training batches, in repeated passes over the data. It reports where epochs end, and can be
// resumed.
import * as v from 'valibot';
import type { Batch, Cursor, Input, InputOutline } from '../../data/batch.js';
import { log } from '../../runtime/logger.js';
import { isPromise, type MaybePromise, whenReady } from '../../runtime/promises.js';
import { anyState, parseState, type SavedState } from '../../runtime/saved-state.js';
import { closeCursor } from '../../session/input-feed.js';
import { type Batches, emptyError } from './batches.js';

const PositionSchema = v.object({
  /** The step at which this pass began, which seeds its shuffling. So two fits of one epoch equal one fit of two. */
  pass: v.number(),
  inPass: v.number(),
  inEpoch: v.number(),
  /** True if it is not known yet whether the last batch ended its epoch. */
  isUndecided: v.optional(v.boolean(), false),
  upstream: v.optional(anyState),
});

type Position = v.InferOutput<typeof PositionSchema>;

export class EpochStream implements Input, Cursor<Batch> {
  readonly endless = true;
  readonly outline: InputOutline;
  readonly readsOnce: boolean | undefined;
  readonly inexactBecause: string | undefined;
  readonly #batches: Batches;
  readonly #batchesPerEpoch: number | undefined;
  readonly #firstStep: number;
  #pass = 0;
  #inPass = 0;
  #inEpoch = 0;
  #cursor: Cursor<Batch> | undefined;
  /** A batch that is being read to see whether there is one, and the position before it. */
  #ahead: { batch: MaybePromise<Batch | undefined>; readonly position: SavedState } | undefined;
  #isUndecided = false;
  #wasOpenedUndecided = false;
  #beganWithEndOfEpoch = false;
  #hasRunShort = false;
  #onFirstBatch: ((batch: Batch) => void) | undefined;

  /** Without `batchesPerEpoch`, an epoch is a pass. With it, the next epoch goes on where the last one ended. */
  constructor(batches: Batches, batchesPerEpoch: number | undefined, firstStep: number) {
    this.#batches = batches;
    this.#batchesPerEpoch = batchesPerEpoch;
    this.#firstStep = firstStep;
    this.outline = batches.outline;
    this.readsOnce = batches.readsOnce;
    this.inexactBecause = batches.inexactBecause;
  }

  get fingerprint(): string | undefined {
    return this.#batches.fingerprint;
  }

  /** Whether the first `next` found that the batch before the opening position had ended an epoch. */
  get beganWithEndOfEpoch(): boolean {
    return this.#beganWithEndOfEpoch;
  }

  /** Calls `listener` with the next batch that is handed out. */
  onFirstBatch(listener: (batch: Batch) => void): void {
    this.#onFirstBatch = listener;
  }

  open(position: SavedState = { pass: this.#firstStep, inPass: 0, inEpoch: 0 }): this {
    const { pass, inPass, inEpoch, isUndecided, upstream } = parseState('the input of fit', PositionSchema, position);
    this.#pass = pass;
    this.#inPass = inPass;
    this.#inEpoch = inEpoch;
    this.#isUndecided = this.#wasOpenedUndecided = isUndecided;
    this.#beganWithEndOfEpoch = false;
    this.#cursor = inPass > 0 ? this.#batches.open(upstream, pass) : undefined;
    this.#ahead = undefined;
    return this;
  }

  next(): MaybePromise<Batch | undefined> {
    if (this.#wasOpenedUndecided) {
      this.#wasOpenedUndecided = false;
      return whenReady(this.endsEpoch({ mayRead: true }), (endsEpoch) => {
        this.#beganWithEndOfEpoch = endsEpoch;
        return this.next();
      });
    }
    const ahead = this.#ahead;
    this.#ahead = undefined;
    this.#cursor ??= this.#batches.open(undefined, this.#pass);
    return whenReady(ahead ? ahead.batch : this.#cursor.next(), this.#handOut);
  }

  /** Whether the batch that was handed out last ends its epoch. Ask once after each step. */
  endsEpoch({ mayRead }: { readonly mayRead: boolean }): MaybePromise<boolean> {
    const cursor = this.#cursor!;
    const isFull = this.#inEpoch >= (this.#batchesPerEpoch ?? Number.POSITIVE_INFINITY);
    if (isFull || this.#batches.isCountExact) {
      this.#isUndecided = false;
      if (isFull) this.#inEpoch = 0;
      return isFull || (this.#inPass >= this.#batches.count! && this.#endEpochWithPass());
    }
    if (!mayRead) return false;

    // Read ahead only now, after the step, since a generator may reuse its array or look at the model.
    const ahead = { position: cursor.position(), batch: cursor.next() };
    this.#ahead = ahead;
    return whenReady(ahead.batch, (batch) => {
      // The run may have paused, or gone back to a checkpoint, in the meantime.
      if (this.#ahead !== ahead) return false;
      ahead.batch = batch;
      this.#isUndecided = false;
      if (!batch) this.#ahead = undefined;
      return !batch && this.#endEpochWithPass();
    });
  }

  position(): Position {
    const upstream = this.#ahead ? this.#ahead.position : this.#cursor?.position();
    return { pass: this.#pass, inPass: this.#inPass, inEpoch: this.#inEpoch, isUndecided: this.#isUndecided, upstream };
  }

  close(): MaybePromise<void> {
    const [cursor, isBlocked] = [this.#cursor, isPromise(this.#ahead?.batch)];
    this.#cursor = this.#ahead = undefined;
    return closeCursor(cursor, isBlocked);
  }

  readonly #handOut = (batch: Batch | undefined): MaybePromise<Batch | undefined> => {
    if (!batch && this.#inPass === 0) throw emptyError(this.#batches);
    if (!batch) return whenReady(this.#endPass(), () => this.next());
    this.#onFirstBatch?.(batch);
    this.#onFirstBatch = undefined;
    this.#inPass++;
    this.#inEpoch++;
    this.#isUndecided = true;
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
