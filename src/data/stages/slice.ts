import type { SavedState } from '../../runtime/saved-state.js';
import { findNext, isSequence, type Source, sequence } from '../source.js';

/** Which elements to keep, by their index. `take`, `skip` and `shard` are each one of these. */
export interface Range {
  readonly start?: number;
  readonly end?: number;
  readonly stride?: number;
}

type Position = { index: number; upstream: SavedState };

export function sliced<Element>(
  source: Source<Element>,
  { start = 0, end = Infinity, stride = 1 }: Range,
): Source<Element> {
  const sizeOf = (available: number) => Math.max(0, Math.ceil((Math.min(end, available) - start) / stride));
  if (isSequence(source)) {
    return sequence(sizeOf(source.size), (index, pass) => source.at(start + index * stride, pass), source.prefersOrder);
  }
  // An endless stream may yet turn out to be empty, so a finite part of it has no known size.
  const isSizeKnown = source.size !== undefined && (source.size < Infinity || end === Infinity);
  return {
    size: isSizeKnown ? sizeOf(source.size) : undefined,
    open(pass, position) {
      const saved = position as Position | undefined;
      let index = saved?.index ?? 0;
      const upstream = source.open(pass, saved?.upstream);
      const isKept = () => {
        const offset = index++ - start;
        return offset >= 0 && offset % stride === 0;
      };
      return {
        next: () => (index < end ? findNext(upstream, isKept) : undefined),
        position: (): Position => ({ index, upstream: upstream.position() }),
        close: () => upstream.close(),
      };
    },
  };
}
