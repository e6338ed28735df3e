// Shuffles one block of elements after another. A block's order depends only on the seed, the pass and the block's
// number, so a position needs none of the buffered elements, and resuming reads one block again at most.
import { mix, randomKey } from '../../graph/random.js';
import { whenReady } from '../../runtime/promises.js';
import type { SavedState } from '../../runtime/saved-state.js';
import { isSequence, readInto, type Sequence, type Source, sequence } from '../source.js';

/** The block size for a source of unknown or infinite size. This many table rows fit in memory. */
export const DEFAULT_BLOCK_SIZE = 100_000;

export function shuffled<Element>(source: Source<Element>, seed: number, bufferSize?: number): Source<Element> {
  const blockSize = bufferSize ?? (Number.isFinite(source.size) ? Math.max(source.size!, 1) : DEFAULT_BLOCK_SIZE);
  const canJump = isSequence(source) && !source.prefersOrder;
  return canJump ? shuffledSequence(source, seed, blockSize) : shuffledStream(source, seed, blockSize);
}

/** The "inside-out" Fisher-Yates shuffle. */
export function permutation(length: number, key: Int32Array): Uint32Array {
  const [first = 0, second = 0] = key;
  const order = new Uint32Array(length);
  for (let index = 1; index < length; index++) {
    const target = ((mix(mix(index ^ first) ^ second) >>> 0) * 2 ** -32 * (index + 1)) >>> 0;
    order[index] = order[target]!;
    order[target] = index;
  }
  return order;
}

/** Shuffles only the indices, so no element is read before its turn. */
function shuffledSequence<Element>(source: Sequence<Element>, seed: number, blockSize: number): Source<Element> {
  let order: Uint32Array = new Uint32Array(0);
  let blockStart = 0;
  let blockPass = 0;
  const at = (index: number, pass: number) => {
    if (pass !== blockPass || index < blockStart || index >= blockStart + order.length) {
      const block = Math.floor(index / blockSize);
      blockStart = index - (index % blockSize);
      blockPass = pass;
      order = permutation(Math.min(blockSize, source.size - blockStart), randomKey(seed, pass, block));
    }
    return source.at(blockStart + order[index - blockStart]!, pass);
  };
  return sequence(source.size, at, true);
}

type Position = { block: number; handedOut: number; blockStart: SavedState };

function shuffledStream<Element>(source: Source<Element>, seed: number, blockSize: number): Source<Element> {
  return {
    size: source.size,
    open(pass, position) {
      let { block = 0, handedOut = 0, blockStart } = (position ?? {}) as Partial<Position>;
      const upstream = source.open(pass, blockStart);
      let elements: Element[] | undefined;
      let order: Uint32Array;
      const handOut = () => (handedOut < order.length ? elements![order[handedOut++]!] : undefined);
      return {
        next() {
          if (handedOut === blockSize) {
            // A resumed cursor must first read past the block that ends at its position.
            const passed = elements ?? readInto([], upstream, blockSize);
            return whenReady(passed, () => {
              [block, handedOut, blockStart, elements] = [block + 1, 0, upstream.position(), undefined];
              return this.next();
            });
          }
          if (elements) return handOut();
          return whenReady(readInto([], upstream, blockSize), (read) => {
            elements = read;
            order = permutation(read.length, randomKey(seed, pass, block));
            return handOut();
          });
        },
        position: (): Position => ({ block, handedOut, blockStart }),
        close: () => upstream.close(),
      };
    },
  };
}
