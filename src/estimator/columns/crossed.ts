// The combinations of several features, hashed as TensorFlow's SparseCross does it.
import { checkArgument, checkOptions, is, rule } from '../../runtime/options.js';
import { sizeOf } from '../../runtime/value.js';
import { categoriesOf } from './categorical.js';
import { ABSENT, CategoricalColumn, type HostFeatures, isBucketCount, type ShapeOf } from './column.js';
import { fingerprint64, fingerprintCat64 } from './fingerprint.js';

/** A feature by its key, or a column's ids. */
type Part = string | CategoricalColumn;

/** The options of {@link crossed}. */
export interface CrossedOptions {
  readonly hashBucketSize: number;
  /** Where the hash starts. The default is TensorFlow's. */
  readonly hashKey?: number | undefined;
}

const DEFAULT_HASH_KEY = 0xdecafcaffe;

/** What each slot of a part adds to the hash. A raw feature's padding counts as a value, and a column's does not. */
function hashesOf(part: Part, features: HostFeatures): (bigint | undefined)[] {
  if (typeof part !== 'string')
    return Array.from(part.lookUp(features), (id) => (id === ABSENT ? undefined : BigInt(id)));
  return Array.from(categoriesOf(features, part), (each) =>
    typeof each === 'string' ? fingerprint64(each) : BigInt(each),
  );
}

class CrossedColumn extends CategoricalColumn {
  readonly numBuckets: number;
  readonly #hashKey: bigint;

  constructor(
    readonly parts: readonly Part[],
    options: CrossedOptions,
  ) {
    const names = parts.map((part) => (typeof part === 'string' ? part : part.name));
    super(
      names.sort().join('_X_'),
      parts.flatMap((part) => (typeof part === 'string' ? part : part.keys)),
      {
        type: 'crossed',
        of: parts.map((part) => (typeof part === 'string' ? part : part.spec)),
        options: { ...options },
      },
    );
    this.numBuckets = options.hashBucketSize;
    this.#hashKey = BigInt(options.hashKey || DEFAULT_HASH_KEY);
  }

  slotCount(shapeOf: ShapeOf): number {
    return sizeOf(
      this.parts.map((part) => (typeof part === 'string' ? sizeOf(shapeOf(part).slice(1)) : part.slotCount(shapeOf))),
    );
  }

  lookUp(features: HostFeatures): Int32Array {
    const { rowCount } = features;
    let hashes = new Array<bigint | undefined>(rowCount).fill(this.#hashKey);
    for (const part of this.parts) {
      const next = hashesOf(part, features);
      const [slotsSoFar, slots] = [hashes.length / rowCount, next.length / rowCount];
      const combined: typeof hashes = [];
      for (const [at, hash] of hashes.entries()) {
        const first = Math.floor(at / slotsSoFar) * slots;
        for (let slot = first; slot < first + slots; slot++) {
          const other = next[slot];
          combined.push(hash === undefined || other === undefined ? undefined : fingerprintCat64(hash, other));
        }
      }
      hashes = combined;
    }
    const count = BigInt(this.numBuckets);
    return Int32Array.from(hashes, (hash) => (hash === undefined ? ABSENT : Number(hash % count)));
  }
}

const isCrossable = (part: unknown): boolean =>
  is.nonEmptyString.accepts(part) ||
  (part instanceof CategoricalColumn && !['hashBucket', 'weighted'].includes(part.spec.type));

/** An id for each combination of values. The order of `keys` changes the ids, but not the name. */
export function crossed(keys: readonly (string | CategoricalColumn)[], options: CrossedOptions): CategoricalColumn {
  checkArgument(
    'columns.crossed: the keys',
    keys,
    rule(
      'a list of two or more feature keys or categorical columns; for a hashBucket or weighted column, give its key',
      (value) => Array.isArray(value) && value.length >= 2 && value.every(isCrossable),
    ),
  );
  checkOptions('columns.crossed', options, { hashBucketSize: is.required(isBucketCount), hashKey: is.integer });
  const parts = keys.flatMap((key) => (key instanceof CrossedColumn ? key.parts : key));
  // TensorFlow hashes the columns first, and then the raw features.
  const isRaw = (part: Part): number => Number(typeof part === 'string');
  return new CrossedColumn(
    parts.sort((a, b) => isRaw(a) - isRaw(b)),
    options,
  );
}
