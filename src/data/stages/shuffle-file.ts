// The default shuffle of a file. A file that fits in memory is shuffled whole. A larger one is cut into small chunks,
// and read in windows: each window takes chunks from all over the file, and shuffles their elements together.
// The order depends only on the elements, the seed and the pass, so a position is two numbers.
import { randomKey } from '../../graph/random.js';
import { log } from '../../runtime/logger.js';
import { isPromise, type MaybePromise } from '../../runtime/promises.js';
import type { SavedState } from '../../runtime/saved-state.js';
import type { Cursor } from '../batch.js';
import { isColumn } from '../columns.js';
import { findNext, readInto, type Source } from '../source.js';
import { DEFAULT_BLOCK_SIZE, permutation } from './shuffle.js';

/** The most that is shuffled in memory at once. It is a constant, because the order must be the same on every machine. */
const WINDOW_BYTES = 512 * 2 ** 20;

const CHUNKS_PER_WINDOW = 1024;

interface FileShuffleOptions {
  readonly seed: number;
  /** False when a stage may keep other elements on each pass, so that each pass must find its own chunks. */
  readonly hasFixedElements: boolean;
  readonly windowBytes?: number;
  readonly chunksPerWindow?: number;
}

interface Chunk {
  readonly start: SavedState;
  readonly count: number;
}

interface Survey {
  readonly chunks: readonly Chunk[];
  readonly millisPerChunk: number;
}

/** Release 0.1.0 shuffled blocks of neighbours, and saved `block` in place of `window`. */
type Position = { window?: number; block?: number; handedOut: number };

export function shuffledFile<Element>(source: Source<Element>, options: FileShuffleOptions): Source<Element> {
  const { seed, hasFixedElements, windowBytes = WINDOW_BYTES, chunksPerWindow = CHUNKS_PER_WINDOW } = options;
  const chunkBytes = windowBytes / chunksPerWindow;
  let kept: Survey | undefined;

  /** Returns a function from a window's number to its elements in file order, or to `undefined` past the last. */
  async function windowsOf(pass: number): Promise<(window: number) => MaybePromise<Element[] | undefined>> {
    const whole = await readIfSmall(source.open(pass), windowBytes);
    if (whole) return (window) => (window === 0 ? whole : undefined);
    const survey = kept ?? (await findChunks(source.open(hasFixedElements ? 0 : pass), chunkBytes));
    if (hasFixedElements) kept = survey;
    const windowCount = Math.ceil(survey.chunks.length / chunksPerWindow);
    // Each run of `windowCount` neighbouring chunks gives one to every window, so every window spans the file.
    const chunkOf = (window: number, run: number): number =>
      run * windowCount + permutation(windowCount, randomKey(seed, pass, run, 1))[window]!;
    return (window) => {
      if (window >= windowCount) return undefined;
      const chosen = Array.from({ length: chunksPerWindow }, (_, run) => chunkOf(window, run));
      const present = chosen.filter((index) => index < survey.chunks.length);
      return readChunks((start) => source.open(pass, start), survey, present);
    };
  }

  return {
    size: source.size,
    open(pass, position) {
      const saved = position as Position | undefined;
      let oldBlock = saved?.block;
      let window = saved?.window ?? 0;
      let handedOut = saved?.handedOut ?? 0;
      let read: Awaited<ReturnType<typeof windowsOf>> | undefined;
      let elements: Element[] = [];
      let order: Uint32Array = new Uint32Array(0);
      let isEnded = false;

      const loadWindow = async (): Promise<Element | undefined> => {
        if (read) [window, handedOut, elements] = [window + 1, 0, []];
        read ??= await windowsOf(pass);
        const loaded = await read(window);
        [elements, isEnded] = [loaded ?? [], !loaded];
        order = permutation(elements.length, randomKey(seed, pass, window));
        if (oldBlock !== undefined) {
          const isSameOrder = elements.length <= DEFAULT_BLOCK_SIZE && !(await read(1));
          if (!isSameOrder) log.warn('shuffle() now mixes the whole file, so this pass starts again in a new order.');
          handedOut = isSameOrder ? oldBlock * DEFAULT_BLOCK_SIZE + handedOut : 0;
          oldBlock = undefined;
        }
        return next();
      };
      const next = (): MaybePromise<Element | undefined> => {
        if (handedOut < order.length) return elements[order[handedOut++]!];
        return isEnded ? undefined : loadWindow();
      };
      return { next, position: (): SavedState => (oldBlock === undefined ? { window, handedOut } : saved), close() {} };
    },
  };
}

/** Roughly what a value takes on the heap. */
function bytesOf(value: unknown): number {
  if (typeof value === 'string') return 24 + value.length;
  if (typeof value !== 'object' || value === null) return 16;
  if (ArrayBuffer.isView(value)) return 128 + value.byteLength;
  if (Array.isArray(value) && typeof value[0] === 'number') return 32 + 8 * value.length;
  // A batch's column may compute its data on demand, and then does not list it.
  const parts = isColumn(value) ? [value.data] : Object.values(value);
  return parts.reduce<number>((sum, part) => sum + bytesOf(part), 32);
}

/** Reads elements until they take `bytes`. `isFull` is false if the cursor ended first. */
async function readBytes<Element>(cursor: Cursor<Element>, bytes: number) {
  const elements: Element[] = [];
  for (let used = 0; used < bytes; ) {
    const next = cursor.next();
    const element = isPromise(next) ? await next : next;
    if (element === undefined) return { elements, isFull: false };
    elements.push(element);
    used += bytesOf(element);
  }
  return { elements, isFull: true };
}

async function readIfSmall<Element>(cursor: Cursor<Element>, bytes: number): Promise<Element[] | undefined> {
  try {
    const { elements, isFull } = await readBytes(cursor, bytes);
    return isFull ? undefined : elements;
  } finally {
    await cursor.close();
  }
}

async function findChunks(cursor: Cursor<unknown>, chunkBytes: number): Promise<Survey> {
  const chunks: Chunk[] = [];
  const started = performance.now();
  try {
    for (;;) {
      const start = cursor.position();
      const { elements, isFull } = await readBytes(cursor, chunkBytes);
      chunks.push({ start, count: elements.length });
      if (!isFull) return { chunks, millisPerChunk: (performance.now() - started) / chunks.length };
    }
  } finally {
    await cursor.close();
  }
}

/**
 * Reads the chunks with these rising indices. A compressed file seeks by decoding from its start, so once a seek costs
 * more than reading through a gap, it reads through. Either way gives the same elements.
 */
async function readChunks<Element>(
  openAt: (start: SavedState) => Cursor<Element>,
  { chunks, millisPerChunk }: Survey,
  indices: readonly number[],
): Promise<Element[]> {
  const elements: Element[] = [];
  let cursor: Cursor<Element> | undefined;
  let reached = 0;
  let seekMillis = 0;
  try {
    for (const index of indices) {
      const { start, count } = chunks[index]!;
      const target = elements.length + count;
      if (cursor && (index - reached) * millisPerChunk <= seekMillis) {
        let toSkip = chunks.slice(reached, index).reduce((sum, chunk) => sum + chunk.count, 0);
        if (toSkip > 0) await findNext(cursor, () => --toSkip === 0);
      } else {
        await cursor?.close();
        const started = performance.now();
        cursor = openAt(start);
        await readInto(elements, cursor, Math.min(elements.length + 1, target));
        // The cost is averaged with that of earlier seeks, so that one pause of the process does not disable seeking.
        seekMillis += (performance.now() - started - seekMillis) / 8;
      }
      await readInto(elements, cursor, target);
      reached = index + 1;
    }
    return elements;
  } finally {
    await cursor?.close();
  }
}
