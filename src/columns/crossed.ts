// The combinations of several features, hashed as TensorFlow's SparseCross does it.
import { DataError } from '../runtime/errors.js';
import { checkArgument, checkOptions, is, rule } from '../runtime/options.js';
import { sizeOf } from '../runtime/value.js';
import { describeValue } from '../runtime/wording.js';
import { categoriesOf } from './categorical.js';
import { ABSENT, CategoricalColumn, type HostFeatures, isBucketCount, type ShapeOf } from './column.js';
import { fingerprint64, fingerprintCat64 } from './fingerprint.js';

/** The options of {@link crossed}. */
export interface CrossedOptions {
  readonly hashBucketSize: number;
  /** The seed of the hash. The default is TensorFlow's. */
  readonly hashKey?: number | undefined;
  /** The keys of integer features that arrive as text, as those past 2³¹ must. They are still crossed as numbers. */
  readonly integerKeys?: readonly string[] | undefined;
}

const DEFAULT_HASH_KEY = 0xdecafcaffe;

/** A feature by its key, or a column's ids. */
type Part = string | CategoricalColumn;

/** What each slot of each example adds to the hash, or `undefined` for one that takes no part. */
type Hashes = (bigint | undefined)[];

const isKey = (part: Part): part is string => typeof part === 'string';

function idHashes(column: CategoricalColumn, features: HostFeatures): Hashes {
  return Array.from(column.lookUp(features), (id) => (id === ABSENT ? undefined : BigInt(id)));
}

/** Padding counts as a value in a raw feature, but not in a column. */
function valueHashes(key: string, features: HostFeatures, holdsIntegers: boolean): Hashes {
  return Array.from(categoriesOf(features, key), (category) => {
    if (typeof category === 'number') return BigInt(category);
    if (!holdsIntegers || category === '') return fingerprint64(category);
    if (/^-?\d+$/.test(category)) return BigInt(category);
    throw new DataError(`The feature "${key}" is among a cross's "integerKeys", but has ${describeValue(category)}.`);
  });
}

/** For each example, combines each of its `first` hashes with each of its `second` hashes. */
function combine(first: Hashes, second: Hashes, rowCount: number): Hashes {
  const [firstSlots, secondSlots] = [first.length / rowCount, second.length / rowCount];
  const combined: Hashes = [];
  for (const [at, hash] of first.entries()) {
    const start = Math.floor(at / firstSlots) * secondSlots;
    for (let slot = start; slot < start + secondSlots; slot++) {
      const other = second[slot];
      combined.push(hash === undefined || other === undefined ? undefined : fingerprintCat64(hash, other));
    }
  }
  return combined;
}

class CrossedColumn extends CategoricalColumn {
  readonly numBuckets: number;
  readonly integerKeys: readonly string[];
  readonly #hashKey: bigint;

  constructor(
    readonly parts: readonly Part[],
    options: CrossedOptions,
  ) {
    const names = parts.map((part) => (isKey(part) ? part : part.name));
    const keys = parts.flatMap((part) => (isKey(part) ? part : part.keys));
    const specs = parts.map((part) => (isKey(part) ? part : part.spec));
    super(names.sort().join('_X_'), keys, { type: 'crossed', of: specs, options: { ...options } });
    this.numBuckets = options.hashBucketSize;
    this.integerKeys = options.integerKeys ?? [];
    this.#hashKey = BigInt(options.hashKey || DEFAULT_HASH_KEY);
  }

  slotCount(shapeOf: ShapeOf): number {
    return sizeOf(this.parts.map((part) => (isKey(part) ? sizeOf(shapeOf(part).slice(1)) : part.slotCount(shapeOf))));
  }

  lookUp(features: HostFeatures): Int32Array {
    const { rowCount } = features;
    let hashes: Hashes = new Array(rowCount).fill(this.#hashKey);
    for (const part of this.parts) {
      const next = isKey(part)
        ? valueHashes(part, features, this.integerKeys.includes(part))
        : idHashes(part, features);
      hashes = combine(hashes, next, rowCount);
    }
    const count = BigInt(this.numBuckets);
    return Int32Array.from(hashes, (hash) => (hash === undefined ? ABSENT : Number(hash % count)));
  }
}

const isCrossable = (part: unknown): boolean =>
  is.nonEmptyString.accepts(part) ||
  (part instanceof CategoricalColumn && !['hashBucket', 'weighted'].includes(part.spec.type));

const areCrossable = rule(
  'a list of two or more feature keys or categorical columns; for a hashBucket or weighted column, give its key',
  (value) => Array.isArray(value) && value.length >= 2 && value.every(isCrossable),
);

/**
 * A categorical column with a hashed id for each combination of values. The order of `keys` changes the ids, but not
 * the name.
 */
export function crossed(keys: readonly (string | CategoricalColumn)[], options: CrossedOptions): CategoricalColumn {
  checkArgument('columns.crossed: the keys', keys, areCrossable);
  const parts = keys.flatMap((key) => (key instanceof CrossedColumn ? key.parts : key));
  checkOptions('columns.crossed', options, {
    hashBucketSize: is.required(isBucketCount),
    hashKey: is.integer,
    integerKeys: is.listOf(is.oneOf(...parts.filter(isKey))),
  });
  const integerKeys = [options, ...keys.filter((key) => key instanceof CrossedColumn)].flatMap(
    (cross) => cross.integerKeys ?? [],
  );
  // TensorFlow hashes the columns first, and then the raw features.
  const ordered = [...parts.filter((part) => !isKey(part)), ...parts.filter(isKey)];
  return new CrossedColumn(ordered, { ...options, integerKeys });
}
