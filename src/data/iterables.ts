// Sources that belong to the user: arrays, iterables, generators and TF.js's datasets.
import * as tf from '@tensorflow/tfjs';
import { DataError, FailedPreconditionError, InvalidArgumentError } from '../runtime/errors.js';
import { type MaybePromise, whenReady } from '../runtime/promises.js';
import { describeValue } from '../runtime/wording.js';
import type { Cursor } from './batch.js';
import { digestOfData } from './fingerprint.js';
import type { Pipeline } from './pipeline.js';
import { findNext, sequence } from './source.js';
import { withoutTensors } from './structure.js';

/** Anything that `for await` can read. */
export type AnyIterable<Element> = Iterable<Element> | AsyncIterable<Element>;

interface AnyIterator {
  next(): MaybePromise<IteratorResult<unknown>>;
  return?(): unknown;
}

export function isIterable(value: unknown): value is AnyIterable<unknown> {
  return typeof value === 'object' && value !== null && (Symbol.iterator in value || Symbol.asyncIterator in value);
}

/** `undefined` marks the end of a cursor, so it cannot be an element. */
export function checkElement<Element>(element: Element, origin: string): Element {
  if (element === undefined) throw new DataError(`${origin} gave undefined, which cannot be an element of a dataset.`);
  return element;
}

export function iterablePipeline(iterable: AnyIterable<unknown> | (() => AnyIterable<unknown>)): Pipeline {
  if (!Array.isArray(iterable)) {
    const start = () => iteratorOf(typeof iterable === 'function' ? iterable() : iterable);
    return { ...replayedPipeline('fromIterable', 'an iterable', undefined, start), readsOnce: 'next' in iterable };
  }
  return {
    source: sequence(iterable.length, (index) => checkElement(iterable[index], 'The list')),
    outline: 'fromList',
    contents: () => digestOfData(iterable),
    origin: () => `#${digestOfData(iterable)}`,
  };
}

/** The interface that TF.js requires of a dataset. `tf.data.Dataset` implements it. */
export interface TfjsDataset {
  iterator(): MaybePromise<{ next(): MaybePromise<{ done?: boolean | undefined; value?: unknown }> }>;
  readonly size?: number | null;
}

export function isTfjsDataset(value: unknown): value is TfjsDataset {
  return !isIterable(value) && typeof (value as Partial<TfjsDataset> | undefined)?.iterator === 'function';
}

/** Disposes each element's tensors, as TF.js's own `fitDataset` does. */
export function tfDatasetPipeline(dataset: TfjsDataset): Pipeline {
  return replayedPipeline('tf.data', 'a tf.data.Dataset', dataset.size === Infinity ? Infinity : undefined, () => {
    let iterator: ReturnType<typeof dataset.iterator> | undefined;
    let isDone = false;
    return {
      async next() {
        iterator ??= dataset.iterator();
        while (!isDone) {
          const { done = false, value } = await (await iterator).next();
          isDone = done;
          // As in TF.js, the last element may come together with `done`, and a null is skipped.
          if (value == null || (done && typeof value !== 'object')) continue;
          const element = withoutTensors<unknown>(value);
          tf.dispose(value as tf.TensorContainer);
          return { value: element };
        }
        return { done: true, value: undefined };
      },
    };
  });
}

const startedIterators = new WeakSet<object>();

function iteratorOf(iterable: unknown): AnyIterator {
  if (!isIterable(iterable)) {
    throw new InvalidArgumentError(
      `Dataset.fromIterable: the function must return an iterable, but gave ${describeValue(iterable)}.`,
    );
  }
  const iterator = Symbol.asyncIterator in iterable ? iterable[Symbol.asyncIterator]() : iterable[Symbol.iterator]();
  if (startedIterators.has(iterator)) {
    throw new FailedPreconditionError(
      'This generator has been read already, and cannot start again. ' +
        'Give a function that makes a new one each time: Dataset.fromIterable(() => generate()).',
    );
  }
  startedIterators.add(iterator);
  return iterator;
}

/**
 * For a source that can be read only from its start. The position is a count, and seeking reads that many elements
 * again.
 */
function replayedPipeline(outline: string, kind: string, size: number | undefined, start: () => AnyIterator): Pipeline {
  const open = (_pass: number, position: unknown = 0): Cursor<unknown> => {
    const skipCount = position as number;
    let iterator: AnyIterator | undefined;
    let count = 0;
    const unwrap = ({ done, value }: IteratorResult<unknown>) => {
      if (done) return undefined;
      count++;
      return checkElement(value, 'The iterable');
    };
    const reader = {
      next() {
        iterator ??= start();
        return whenReady(iterator.next(), unwrap);
      },
    };
    return {
      next: () => (count < skipCount ? findNext(reader, () => count > skipCount) : reader.next()),
      position: () => Math.max(count, skipCount),
      close: () => whenReady(iterator?.return?.(), () => {}),
    };
  };
  return {
    source: { size, open },
    outline,
    contents: () => undefined,
    inexactBecause: `${kind} cannot seek, and need not give the same elements when it is read again`,
  };
}
