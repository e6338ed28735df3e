import { isPromise, type MaybePromise } from '../../runtime/promises.js';
import type { SavedState } from '../../runtime/saved-state.js';
import type { Source } from '../source.js';

/** The outcome of one read. An error is delivered in order, so reading ahead does not change what the reader sees. */
type Read<Element> = { element: Element | undefined; position: SavedState } | { error: unknown };

/** Keeps up to `count` elements ready. Each carries the position after it, so a resume loses none of them. */
export function prefetched<Element>(source: Source<Element>, count: number): Source<Element> {
  return {
    size: source.size,
    open(pass, start) {
      const upstream = source.open(pass, start);
      const ready: Read<Element>[] = [];
      let position = upstream.position();
      let pending: PromiseLike<void> | undefined;
      let isFinished = false;

      const keep = (element: Element | undefined) => {
        ready.push({ element, position: upstream.position() });
        isFinished ||= element === undefined;
      };
      const keepError = (error: unknown) => {
        ready.push({ error });
        isFinished = true;
      };
      const readAhead = (): void => {
        try {
          while (!pending && !isFinished && ready.length < count) {
            const element = upstream.next();
            if (!isPromise(element)) keep(element);
            else pending = element.then(keep, keepError).then(carryOn);
          }
        } catch (error) {
          keepError(error);
        }
      };
      const carryOn = () => {
        pending = undefined;
        readAhead();
      };
      const next = (): MaybePromise<Element | undefined> => {
        readAhead();
        const read = ready.shift();
        if (!read) return pending?.then(next);
        if ('error' in read) throw read.error;
        position = read.position;
        readAhead();
        return read.element;
      };
      return {
        next,
        position: () => position,
        close() {
          isFinished = true;
          return pending ? pending.then(() => upstream.close()) : upstream.close();
        },
      };
    },
  };
}
