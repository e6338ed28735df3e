// The stages that keep nothing between elements. Their position is that of their source.
import { type MaybePromise, whenReady } from '../../runtime/promises.js';
import type { Cursor } from '../batch.js';
import { findNext, isSequence, readInto, type Source, sequence } from '../source.js';

function readingWith<From, To>(
  source: Source<From>,
  size: number | undefined,
  read: (upstream: Cursor<From>) => MaybePromise<To | undefined>,
): Source<To> {
  return {
    size,
    open(pass, position) {
      const upstream = source.open(pass, position);
      return { next: () => read(upstream), position: () => upstream.position(), close: () => upstream.close() };
    },
  };
}

export function mapped<From, To>(source: Source<From>, transform: (element: From) => MaybePromise<To>): Source<To> {
  if (isSequence(source)) {
    return sequence(source.size, (index, pass) => whenReady(source.at(index, pass), transform), source.prefersOrder);
  }
  const transformUnlessEnded = (element: From | undefined) => (element === undefined ? undefined : transform(element));
  return readingWith(source, source.size, (upstream) => whenReady(upstream.next(), transformUnlessEnded));
}

export function filtered<Element>(source: Source<Element>, accepts: (element: Element) => unknown): Source<Element> {
  return readingWith(source, source.size === Infinity ? Infinity : undefined, (upstream) =>
    findNext(upstream, accepts),
  );
}

export function batched<Element, Batch>(
  source: Source<Element>,
  batchSize: number,
  dropRemainder: boolean,
  combine: (elements: Element[]) => Batch,
): Source<Batch> {
  const fewest = dropRemainder ? batchSize : 1;
  const size = source.size && (dropRemainder ? Math.floor : Math.ceil)(source.size / batchSize);
  const combineIfEnough = (elements: Element[]) => (elements.length >= fewest ? combine(elements) : undefined);
  return readingWith(source, size, (upstream) => whenReady(readInto([], upstream, batchSize), combineIfEnough));
}
