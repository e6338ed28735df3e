// What a run knows of one of its inputs, so that a later call can tell whether it has been given the same data.
import * as v from 'valibot';
import type { Batch, Cursor, Input } from '../data/batch.js';
import { digestOfData } from '../data/fingerprint.js';
import { whenReady } from '../runtime/promises.js';
import { recordOf } from '../runtime/saved-state.js';

/** Each of these costs a pass over its bytes, once in a run. */
const BATCHES_DIGESTED = 4;

/** Named values that can be compared and shown in a message. One that starts with `#` is a digest, and is not shown. */
export type Facts = Readonly<Record<string, string>>;

export const FactsSchema = recordOf(v.string());

export const DataIdentitySchema = v.object({
  facts: FactsSchema,
  /** For an iterable with no id: a digest of each of its first batches. */
  firstBatches: v.optional(v.array(v.string())),
});

export type DataIdentity = v.InferOutput<typeof DataIdentitySchema>;

/** Columns are read through `data`, since some are gathered only on demand. */
const digestOfBatch = (batch: Batch): string =>
  digestOfData(Object.entries(batch).map(([path, { shape, data }]) => [path, shape, data]));

/** Read the data through `input`, which notes the first batches of an iterable as they pass. */
export class KnownData<Source extends Input = Input> {
  readonly input: Source;
  readonly #source: Source;
  readonly #moreFacts: Facts;
  #firstBatches: string[] = [];

  constructor(source: Source, moreFacts: Facts = {}) {
    this.#source = source;
    this.#moreFacts = moreFacts;
    this.input = this.isAnonymous ? Object.create(source, { open: { value: this.#openAndDigest } }) : source;
  }

  /** True for an iterable with no id. Its contents cannot be known without reading it, and may just be random. */
  get isAnonymous(): boolean {
    return this.#source.outline.contents === undefined;
  }

  /** As training data: which rows there are. Their order and what is done to them are settings. */
  asTraining(): DataIdentity {
    const { contents, selection } = this.#source.outline;
    const facts = { 'its source': contents?.() ?? 'an iterable', 'its choice of rows': selection, ...this.#moreFacts };
    return { facts, firstBatches: this.isAnonymous ? [...this.#firstBatches] : undefined };
  }

  /** As evaluation data, where a changed `map` also makes the scores incomparable. */
  asEvaluation(): DataIdentity {
    const { facts, firstBatches } = this.asTraining();
    return { facts: { ...facts, 'its functions': this.#source.outline.functions }, firstBatches };
  }

  /** Whether it begins with the recorded batches. An input that can be read only once is judged by those read so far. */
  async beginsWith(recorded: readonly string[] = []): Promise<boolean> {
    if (!this.isAnonymous) return true;
    if (this.#firstBatches.length < recorded.length && !this.#source.readsOnce) {
      const cursor = this.input.open();
      try {
        for (const _ of recorded) if (!(await cursor.next())) return false;
      } finally {
        await cursor.close();
      }
    }
    return this.#firstBatches.every((digest, index) => digest === (recorded[index] ?? digest));
  }

  readonly #openAndDigest: Input['open'] = (position, pass): Cursor<Batch> => {
    const cursor = this.#source.open(position, pass);
    if (position !== undefined) return cursor;
    let index = 0;
    const note = (batch: Batch | undefined): Batch | undefined => {
      if (batch) this.#firstBatches[index++] ??= digestOfBatch(batch);
      return batch;
    };
    return {
      next: () => (index < BATCHES_DIGESTED ? whenReady(cursor.next(), note) : cursor.next()),
      position: () => cursor.position(),
      close: () => cursor.close(),
    };
  };
}
