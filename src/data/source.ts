// The `Source` interface that every stage of a dataset implements, and the helpers that stages share.
import { isPromise, type MaybePromise, whenReady } from '../runtime/promises.js';
import type { SavedState } from '../runtime/saved-state.js';
import type { Cursor } from './batch.js';

/** Elements that can be read again, from the start or from a position. */
export interface Source<Element> {
  /** The number of elements: `Infinity` for an endless source, and `undefined` if it is not known in advance. */
  readonly size: number | undefined;
  /** `pass` tells the repetitions of a source apart, so that a shuffle can give each its own order. */
  open(pass: number, position?: SavedState): Cursor<Element>;
}

/** A source that reaches any element directly. Its position is one number, and seeking is free. */
export interface Sequence<Element> extends Source<Element> {
  readonly size: number;
  /** True when elements are cheap to reach only in rising order. */
  readonly prefersOrder: boolean;
  at(index: number, pass: number): MaybePromise<Element>;
}

export function isSequence<Element>(source: Source<Element>): source is Sequence<Element> {
  return 'at' in source;
}

export function sequence<Element>(size: number, at: Sequence<Element>['at'], prefersOrder = false): Sequence<Element> {
  const open = (pass: number, position: SavedState = 0): Cursor<Element> => {
    let index = position as number;
    return { next: () => (index < size ? at(index++, pass) : undefined), position: () => index, close() {} };
  };
  return { size, prefersOrder, at, open };
}

/** A cursor that calls `open` on its first read. Until then it reports `position`. */
export function lazyCursor<Element>(position: SavedState, open: () => Promise<Cursor<Element>>): Cursor<Element> {
  let cursor: Cursor<Element> | undefined;
  const start = async (): Promise<Element | undefined> => {
    cursor = await open();
    return cursor.next();
  };
  return {
    next: () => (cursor ? cursor.next() : start()),
    position: () => (cursor ? cursor.position() : position),
    close: () => cursor?.close(),
  };
}

/** Reads until `elements` holds `count`, or the cursor ends. */
export function readInto<Element>(
  elements: Element[],
  cursor: Cursor<Element>,
  count: number,
): MaybePromise<Element[]> {
  while (elements.length < count) {
    const next = cursor.next();
    if (next === undefined) break;
    // Elements are usually row indices, and looking for `then` on a number is slow.
    if (typeof next === 'number' || !isPromise(next)) elements.push(next);
    else {
      return next.then((element) => {
        if (element === undefined) return elements;
        elements.push(element);
        return readInto(elements, cursor, count);
      });
    }
  }
  return elements;
}

const REJECTED = Symbol('rejected');

/** The next element that `accepts` takes. It stays synchronous for as long as the cursor and `accepts` do. */
export function findNext<Element>(
  cursor: Pick<Cursor<Element>, 'next'>,
  accepts: (element: Element) => MaybePromise<unknown>,
): MaybePromise<Element | undefined> {
  type Outcome = Element | undefined | typeof REJECTED;
  const judge = (element: Element | undefined): MaybePromise<Outcome> =>
    element === undefined ? undefined : whenReady(accepts(element), (isTaken) => (isTaken ? element : REJECTED));
  const continueLater = async (pending: PromiseLike<Outcome>) => {
    let outcome: Outcome = await pending;
    while (outcome === REJECTED) outcome = await whenReady(cursor.next(), judge);
    return outcome;
  };
  for (;;) {
    const outcome = whenReady<Element | undefined, Outcome>(cursor.next(), judge);
    if (isPromise(outcome)) return continueLater(outcome);
    if (outcome !== REJECTED) return outcome;
  }
}

/** Reads a cursor to its end, and closes it however the reading ends. */
export async function* iterate<Element>(cursor: Cursor<Element>): AsyncGenerator<Element> {
  try {
    for (;;) {
      const next = cursor.next();
      const element = isPromise(next) ? await next : next;
      if (element === undefined) return;
      yield element;
    }
  } finally {
    await cursor.close();
  }
}
