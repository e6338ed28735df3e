// `Dataset.map`: the user's function, with each element's index and random numbers that a resumed run draws again.
import * as tf from '@tensorflow/tfjs';
import { randomKey, uniformAt } from '../../graph/random.js';
import { isPromise, whenReady } from '../../runtime/promises.js';
import type { SavedState } from '../../runtime/saved-state.js';
import { checkElement } from '../iterables.js';
import { isSequence, type Source, sequence } from '../source.js';
import { withoutTensors } from '../structure.js';

/** The second argument of the function given to `Dataset.map`. */
export interface MapContext {
  /** Counts the elements that reach this stage from 0, across the repetitions of an earlier `repeat`. */
  readonly index: number;
  /**
   * The next number in [0, 1) for this element. The numbers depend on `index` and the stage's `seed`, so a resumed run
   * gets the same ones. Each repetition of a later `repeat`, and each epoch of `fit`, gets its own.
   */
  readonly random: () => number;
}

/** The options of `Dataset.map`. */
export interface MapOptions {
  /** The seed of the numbers that `random` returns. The default is 0. */
  readonly seed?: number;
}

export type Transform = (element: unknown, context: MapContext) => unknown;

type Position = { mapIndex: number; upstream: SavedState };

/** `stage` counts the maps before this one, so that two with the same seed draw different numbers. */
export function userMapped(source: Source<unknown>, given: Transform, seed: number, stage: number): Source<unknown> {
  const transform = returningPlainData(given);
  const apply = (element: unknown, index: number, pass: number): unknown => {
    let key: Int32Array | undefined;
    let draws = 0;
    const random = () => {
      key ??= randomKey(seed, stage, pass, index);
      // One draw has 24 bits, which is too few to pick evenly among millions of items.
      return uniformAt(key, 0, draws++) + uniformAt(key, 0, draws++) * 2 ** -24;
    };
    return transform(element, { index, random });
  };
  if (isSequence(source)) {
    const at = (index: number, pass: number) => whenReady(source.at(index, pass), (each) => apply(each, index, pass));
    return sequence(source.size, at, source.prefersOrder);
  }
  return {
    size: source.size,
    open(pass, position) {
      // Release 0.1.0 saved the source's position alone.
      const hasIndex = typeof position === 'object' && position !== null && 'mapIndex' in position;
      const saved = hasIndex ? (position as Position) : { mapIndex: 0, upstream: position };
      const upstream = source.open(pass, saved.upstream);
      let index = saved.mapIndex;
      const applyUnlessEnded = (element: unknown) => (element === undefined ? element : apply(element, index++, pass));
      return {
        next: () => whenReady(upstream.next(), applyUnlessEnded),
        position: (): Position => ({ mapIndex: index, upstream: upstream.position() }),
        close: () => upstream.close(),
      };
    },
  };
}

/** Reads the tensors that `transform` returns. If it is synchronous, the tensors that it makes are also disposed. */
function returningPlainData(transform: Transform): Transform {
  const settle = (result: unknown) => withoutTensors(checkElement(result, 'The function given to Dataset.map'));
  const apply: Transform = (element, context) => {
    const result = transform(element, context);
    return isPromise(result) ? result.then(settle) : settle(result);
  };
  if (Object.prototype.toString.call(transform) === '[object AsyncFunction]') return apply;
  // `tf.tidy` refuses a promise, which even a function that is not async may return.
  return (element, context) => {
    let result: unknown;
    tf.tidy(() => {
      result = apply(element, context);
    });
    return result;
  };
}
