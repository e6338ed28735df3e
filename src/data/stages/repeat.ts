import { mix } from '../../graph/random.js';
import { whenReady } from '../../runtime/promises.js';
import type { SavedState } from '../../runtime/saved-state.js';
import type { Cursor } from '../batch.js';
import { isSequence, type Source, sequence } from '../source.js';

/** The pass that the source sees. Mixing keeps the passes of nested repeats apart. */
const passOf = (outerPass: number, repetition: number): number => mix(outerPass) + repetition;

type Position = { repetition: number; upstream: SavedState };

/** The source, `count` times over. An empty source stays empty, even when repeated forever. */
export function repeated<Element>(source: Source<Element>, count: number): Source<Element> {
  if (count === 0 || source.size === 0) return sequence(0, () => undefined as never);
  if (source.size === Infinity && isSequence(source)) return source;
  if (isSequence(source)) {
    const { size, at: sourceAt } = source;
    const at = (index: number, pass: number) => {
      const repetition = Math.floor(index / size);
      return sourceAt(index - repetition * size, passOf(pass, repetition));
    };
    return sequence(size * count, at, source.prefersOrder);
  }
  return {
    size: count === Infinity ? count : source.size && source.size * count,
    open(pass, position) {
      const start = position as Position | undefined;
      let repetition = start?.repetition ?? 0;
      let upstream = source.open(passOf(pass, repetition), start?.upstream);
      let hasYielded = start !== undefined;
      const handOut = (element: Element | undefined): ReturnType<Cursor<Element>['next']> => {
        if (element !== undefined) {
          hasYielded = true;
          return element;
        }
        if (!hasYielded || repetition + 1 >= count) return undefined;
        return whenReady(upstream.close(), () => {
          upstream = source.open(passOf(pass, ++repetition));
          hasYielded = false;
          return next();
        });
      };
      const next = () => whenReady(upstream.next(), handOut);
      return {
        next,
        position: (): Position => ({ repetition, upstream: upstream.position() }),
        close: () => upstream.close(),
      };
    },
  };
}
