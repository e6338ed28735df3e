// Batches sequences of similar length together, and pads each batch to its bucket's boundary, so that the step is
// compiled for a few shapes and computes on little padding.
import { DataError } from '../../runtime/errors.js';
import { checkOptions, is, rule } from '../../runtime/options.js';
import { whenReady } from '../../runtime/promises.js';
import { mapValues } from '../../runtime/records.js';
import type { SavedState } from '../../runtime/saved-state.js';
import { listNames } from '../../runtime/wording.js';
import type { ArrayTable } from '../array-table.js';
import { isColumn, isList, isTensor } from '../columns.js';
import { findNext, type Source } from '../source.js';
import {
  BATCH_RULES,
  type BatchOptions,
  checkColumnNames,
  checkColumnSettings,
  settingFor,
  stacker,
} from '../stack.js';
import { labelOf, leavesOf } from '../structure.js';

/** The options of `Dataset.bucketByLength`. */
export interface BucketOptions extends BatchOptions {
  /** The lengths to pad to, in rising order. A list that is longer than the last is an error. */
  readonly boundaries: readonly number[];
  readonly batchSize: number;
  /** The columns to pad to the boundary. The default is the one feature that holds lists, padded with 0. */
  readonly pad?: NonNullable<BatchOptions['pad']>;
  /** Leaves out the partial buckets at the end. */
  readonly dropRemainder?: boolean;
}

const OWNER = 'Dataset.bucketByLength';

const isBoundaries = rule(
  'a list of whole numbers that rise, such as [16, 32, 64]',
  (value) =>
    is.nonEmptyListOf(is.positiveInteger).accepts(value) &&
    (value as number[]).every((boundary, index, all) => boundary > (all[index - 1] ?? 0)),
);

export function checkBucketOptions(options: BucketOptions): void {
  const rules = { boundaries: is.required(isBoundaries), batchSize: is.required(is.positiveInteger), ...BATCH_RULES };
  checkOptions(OWNER, options, rules);
  checkColumnSettings(OWNER, options);
}

/** The length of a cell that is a list. */
function lengthOf(cell: unknown): number | undefined {
  if (isColumn(cell) || isTensor(cell)) return cell.shape[0];
  return isList(cell) ? cell.length : undefined;
}

function defaultPadding(example: unknown): NonNullable<BatchOptions['pad']> {
  const paths = leavesOf(example)
    .filter(({ path, value }) => lengthOf(value) !== undefined && !/^(labels|ys)(\/|$)/.test(path))
    .map(({ path }) => path);
  if (paths.length === 1) return { [paths[0]!]: {} };
  throw new DataError(
    `${OWNER} pads the one feature that holds lists, but ${paths.length > 0 ? listNames(paths) : 'none'} hold lists. ` +
      'Name the columns to pad, as in { pad: { tokens: {} } }.',
  );
}

/** Which bucket an element belongs in, and how each bucket's elements become a batch. */
class Buckets {
  readonly combiners: readonly ((elements: unknown[]) => unknown)[];
  readonly #boundaries: readonly number[];
  /** The padded columns whose length the user has not fixed. */
  readonly #measured: ReadonlySet<string>;

  constructor(example: unknown, table: ArrayTable | undefined, options: BucketOptions) {
    const { boundaries, batchSize, pad = defaultPadding(example) } = options;
    checkColumnNames({ ...options, pad }, example, OWNER);
    const isFree = ({ shape }: (typeof pad)[string]): boolean => (shape?.[0] ?? -1) < 0;
    const paths = leavesOf(example).map(({ path }) => path);
    this.#boundaries = boundaries;
    this.#measured = new Set(paths.filter((path) => isFree(settingFor(path, pad) ?? { shape: [0] })));
    this.combiners = boundaries.map((boundary) => {
      const padded = mapValues(pad, (each) =>
        isFree(each) ? { ...each, shape: [boundary, ...(each.shape ?? []).slice(1)] } : each,
      );
      const settings = { ...options, pad: padded };
      return table ? (table.batcher(batchSize, settings) as (rows: unknown[]) => unknown) : stacker(settings);
    });
  }

  indexOf(example: unknown): number {
    let bucket = 0;
    for (const { path, value } of leavesOf(example)) {
      if (!this.#measured.has(path)) continue;
      const length = lengthOf(value) ?? 1;
      while (length > (this.#boundaries[bucket] ?? Number.POSITIVE_INFINITY)) bucket++;
      if (bucket < this.#boundaries.length) continue;
      throw new DataError(
        `${labelOf(path)} has a list of ${length} items, and the last boundary of ${OWNER} is ` +
          `${this.#boundaries.at(-1)}. Add a larger boundary, or cut the lists short with map.`,
      );
    }
    return bucket;
  }
}

/** A bucket that is not empty. */
interface Waiting {
  readonly elements: unknown[];
  /** The index of its first element, and the source's position just before that element. */
  readonly first: number;
  readonly before: SavedState;
}

/**
 * A position holds no elements. It points at the oldest one that waits in a bucket, and a resumed cursor reads from
 * there up to `read`, keeping what each bucket had. `firsts` has the index of each bucket's first element, or null.
 */
type Position = { start: number; upstream: SavedState; read: number; firsts: (number | null)[] };

/** With `table`, the source's elements are row indices into it. */
export function bucketed(
  source: Source<unknown>,
  table: ArrayTable | undefined,
  options: BucketOptions,
): Source<unknown> {
  const { boundaries, batchSize, dropRemainder = false } = options;
  let buckets: Buckets | undefined;
  return {
    size: source.size === Infinity ? Infinity : undefined,
    open(pass, position) {
      const saved = position as Position | undefined;
      const upstream = source.open(pass, saved?.upstream);
      const waiting: (Waiting | undefined)[] = boundaries.map(() => undefined);
      let read = saved?.start ?? 0;
      let before: SavedState;
      let isEnded = false;

      const reader = {
        next() {
          before = upstream.position();
          return upstream.next();
        },
      };
      /** Puts the element in its bucket, and says whether that is now full. */
      const fills = (element: unknown): boolean => {
        const example = table ? table.row(element as number) : element;
        buckets ??= new Buckets(example, table, options);
        const bucket = buckets.indexOf(example);
        const index = read++;
        const wasHandedOut = saved && index < saved.read && index < (saved.firsts[bucket] ?? Infinity);
        if (wasHandedOut) return false;
        waiting[bucket] ??= { elements: [], first: index, before };
        return waiting[bucket].elements.push(element) === batchSize;
      };
      const handOut = (last: unknown): unknown => {
        isEnded = last === undefined;
        const bucket = waiting.findIndex((each) =>
          isEnded ? each && !dropRemainder : each?.elements.length === batchSize,
        );
        if (bucket < 0) return undefined;
        const { elements } = waiting[bucket]!;
        waiting[bucket] = undefined;
        return buckets!.combiners[bucket]!(elements);
      };
      return {
        next: () => whenReady(isEnded ? undefined : findNext(reader, fills), handOut),
        position(): Position {
          if (saved && read < saved.read) return saved;
          const [oldest] = waiting.filter((each) => each !== undefined).sort((a, b) => a.first - b.first);
          return {
            start: oldest?.first ?? read,
            upstream: oldest ? oldest.before : upstream.position(),
            read,
            firsts: waiting.map((each) => each?.first ?? null),
          };
        },
        close: () => upstream.close(),
      };
    },
  };
}
