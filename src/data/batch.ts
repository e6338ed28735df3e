// The interface between data and the session: flat batches of named columns, from an input that knows its position.
import type { MaybePromise } from '../runtime/promises.js';
import type { SavedState } from '../runtime/saved-state.js';
import type { DType, Feed, Shape } from '../runtime/value.js';

/** Strings never enter a graph: an encoder turns them into numbers on the host. */
export interface TextColumn {
  readonly shape: Shape;
  readonly dtype: 'string';
  readonly data: readonly string[];
}

export type Column = Feed | TextColumn;

/** Columns by path: `x`, or `features/age` and `labels`. Axis 0 of each is the batch axis. */
export type Batch = Readonly<Record<string, Column>>;

/** The type of each column. A batch is its own signature. */
export type Signature = Readonly<Record<string, { readonly shape: Shape; readonly dtype: DType | 'string' }>>;

/**
 * A description of an input, in the parts that a run's identity compares separately. A value that starts with `#` is a
 * digest.
 */
export interface InputOutline {
  /** Identifies all of the source's data, which it may have to read. Absent for an iterable with no id. */
  readonly contents: (() => string) | undefined;
  /** The stages that decide which of the source's rows are used at all. */
  readonly selection: string;
  /** The stages that decide how those rows are ordered, changed and batched. */
  readonly stages: string;
  /** Identifies the code of the user's functions in those stages. */
  readonly functions: string;
}

/** A source of batches. */
export interface Input {
  /** Equal for the same source and stages in any process. Absent when that cannot be known. */
  readonly fingerprint: string | undefined;
  readonly outline: InputOutline;
  /** True for a generator or an iterator, which cannot be opened a second time. */
  readonly readsOnce?: boolean | undefined;
  /** True if the input is known to be endless. */
  readonly endless: boolean;
  /** The number of shards, if `Dataset.shard` was applied. */
  readonly shardCount?: number | undefined;
  /** Why opening at a position may not give the batches that would have followed. Absent when it does. */
  readonly inexactBecause: string | undefined;
  /** Starts from the beginning, or from a cursor's saved `position`. Each `pass` is shuffled differently. */
  open(position?: SavedState, pass?: number): Cursor<Batch>;
}

/** An input that describes the same source as `input`, and whose cursors come from `open`. */
export function withOpen(input: Input, open: Input['open']): Input {
  const { outline, readsOnce, endless, inexactBecause } = input;
  return {
    // The fingerprint reads all the data, so it is computed only when a checkpoint needs it.
    get fingerprint() {
      return input.fingerprint;
    },
    outline,
    readsOnce,
    endless,
    inexactBecause,
    open,
  };
}

/** One pass over a source. */
export interface Cursor<Element> {
  /** Returns the next element, or `undefined` at the end. It is synchronous if the data is in memory. */
  next(): MaybePromise<Element | undefined>;
  /** Returns a copy of the position just after the last element returned, regardless of any read-ahead. */
  position(): SavedState;
  close(): MaybePromise<void>;
}
