// Columns that map each value of one feature to an id: by a vocabulary, by identity, or by its hash.
import { DataError, InvalidArgumentError } from '../runtime/errors.js';
import { clamp } from '../runtime/numbers.js';
import { checkArgument, checkAtMostOne, checkOptions, is, rule } from '../runtime/options.js';
import { sizeOf } from '../runtime/value.js';
import { describeValue } from '../runtime/wording.js';
import {
  ABSENT,
  CategoricalColumn,
  type ColumnSpec,
  type HostFeatures,
  isBucketCount,
  type NamedOptions,
  type ShapeOf,
} from './column.js';
import { fingerprint64 } from './fingerprint.js';

/** From this value on, several whole numbers round to the same float32. */
const FIRST_INEXACT_FLOAT = 2 ** 24;

/** A feature's values as categories: text, or whole numbers that are known to be exact. A missing one is `''`. */
export function categoriesOf(features: HostFeatures, key: string): ArrayLike<string | number> {
  const { dtype, data } = features.get(key);
  if (dtype !== 'float32') return data;
  return Array.from(data, (code) => {
    if (Number.isNaN(code)) return '';
    if (Number.isInteger(code) && Math.abs(code) < FIRST_INEXACT_FLOAT) return code;
    throw new DataError(
      Number.isInteger(code)
        ? `The feature "${key}" has a code near ${code}, which float32 cannot tell from its neighbours. ` +
            `Batch it with dtypes: { ${JSON.stringify(key)}: 'int32' }, or 'string' for codes past 2³¹.`
        : `The feature "${key}" has the value ${code}, but a category is text or a whole number. Try columns.bucketized.`,
    );
  });
}

interface Mapping {
  readonly numBuckets: number;
  /** Whether the column's values are whole numbers even when they come as text, which makes `"-1"` padding too. */
  readonly holdsIntegers: boolean;
  /** A whole number is passed as its decimal text. */
  idOf(category: string): number;
}

/** The column that {@link vocabulary}, {@link identity} and {@link hashBucket} return. */
class MappedColumn extends CategoricalColumn {
  readonly numBuckets: number;
  readonly #key: string;
  readonly #mapping: Mapping;

  constructor(spec: ColumnSpec & { readonly of: string; readonly options: NamedOptions }, mapping: Mapping) {
    super(spec.options.name ?? spec.of, [spec.of], spec);
    this.#key = spec.of;
    this.numBuckets = mapping.numBuckets;
    this.#mapping = mapping;
  }

  slotCount(shapeOf: ShapeOf): number {
    return sizeOf(shapeOf(this.#key).slice(1));
  }

  lookUp(features: HostFeatures): Int32Array {
    const { holdsIntegers, idOf } = this.#mapping;
    const categories = categoriesOf(features, this.#key);
    const ids = new Int32Array(categories.length);
    for (let at = 0; at < ids.length; at++) {
      const category = categories[at]!;
      const isPadding = category === '' || category === -1 || (holdsIntegers && category === '-1');
      ids[at] = isPadding ? ABSENT : idOf(String(category));
    }
    return ids;
  }
}

const bucketOf = (category: string, count: number): number => Number(fingerprint64(category) % BigInt(count));

const isIdBelow = (count: number, lowest = 0) =>
  rule(
    `a whole number from ${lowest} to ${count - 1}`,
    (value) => Number.isInteger(value) && (value as number) >= lowest && (value as number) < count,
  );

/**
 * The options of {@link vocabulary}. With neither of the last two, an unseen value adds nothing to the model's input.
 */
export interface VocabularyOptions extends NamedOptions {
  /** The known values. A value's id is its index in this list. */
  readonly vocabularyList: readonly string[] | readonly number[];
  /** The id of an unseen value. */
  readonly defaultValue?: number | undefined;
  /** The number of extra ids into which unseen values are hashed. */
  readonly numOovBuckets?: number | undefined;
}

/** A categorical column for text or whole numbers from a known list. */
export function vocabulary(key: string, options: VocabularyOptions): CategoricalColumn {
  const caller = 'columns.vocabulary';
  checkArgument(`${caller}: the key`, key, is.nonEmptyString);
  checkOptions(caller, options, {
    name: is.nonEmptyString,
    vocabularyList: is.required(is.either(is.nonEmptyListOf(is.string), is.nonEmptyListOf(is.integer))),
    defaultValue: is.integer,
    numOovBuckets: is.either(isBucketCount, is.oneOf(0)),
  });
  const { defaultValue = -1, numOovBuckets = 0 } = options;
  const vocabularyList = [...options.vocabularyList];
  checkArgument(`${caller}: "defaultValue"`, defaultValue, isIdBelow(vocabularyList.length, -1));
  if (defaultValue >= 0 && numOovBuckets > 0) checkAtMostOne(caller, options, ['defaultValue', 'numOovBuckets']);

  const ids = new Map(vocabularyList.map((category, id) => [String(category), id]));
  const repeated = vocabularyList.find((category, id) => ids.get(String(category)) !== id);
  if (repeated !== undefined) {
    throw new InvalidArgumentError(`${caller}: the vocabulary of "${key}" lists ${describeValue(repeated)} twice.`);
  }
  return new MappedColumn(
    { type: 'vocabulary', of: key, options: { ...options, vocabularyList } },
    {
      numBuckets: ids.size + numOovBuckets,
      holdsIntegers: typeof vocabularyList[0] === 'number',
      idOf: (category) =>
        ids.get(category) ?? (numOovBuckets > 0 ? ids.size + bucketOf(category, numOovBuckets) : defaultValue),
    },
  );
}

/** The options of {@link identity}. */
export interface IdentityOptions extends NamedOptions {
  readonly numBuckets: number;
  /**
   * The id of a value that is out of range. Without this option, an indicator ignores such a value, and an embedding or
   * a linear model throws.
   */
  readonly defaultValue?: number | undefined;
}

/** A categorical column for whole numbers that are already ids. */
export function identity(key: string, options: IdentityOptions): CategoricalColumn {
  const caller = 'columns.identity';
  checkArgument(`${caller}: the key`, key, is.nonEmptyString);
  checkOptions(caller, options, {
    name: is.nonEmptyString,
    numBuckets: is.required(isBucketCount),
    defaultValue: is.integer,
  });
  const { numBuckets, defaultValue } = options;
  checkArgument(`${caller}: "defaultValue"`, defaultValue ?? 0, isIdBelow(numBuckets));

  function idOf(category: string): number {
    const id = Number(category);
    if (!Number.isInteger(id) || String(id) !== category) {
      throw new DataError(
        `The feature "${key}" has ${describeValue(category)}, but an identity column takes whole numbers. Try columns.vocabulary.`,
      );
    }
    if (id >= 0 && id < numBuckets) return id;
    // The id is clamped, so that a huge code does not overflow into a valid bucket.
    return defaultValue ?? clamp(id, ABSENT + 1, -ABSENT - 1);
  }
  return new MappedColumn(
    { type: 'identity', of: key, options: { ...options } },
    { numBuckets, holdsIntegers: true, idOf },
  );
}

/** The options of {@link hashBucket}. */
export interface HashBucketOptions extends NamedOptions {
  readonly hashBucketSize: number;
  /** This matters only for codes that come as text: with an integer type, `"-1"` is padding. */
  readonly dtype?: 'string' | 'int32' | 'int64' | undefined;
}

/**
 * A categorical column that hashes its values, for a feature with too many to list. Whole numbers are hashed as their
 * decimal text.
 */
export function hashBucket(key: string, options: HashBucketOptions): CategoricalColumn {
  checkArgument('columns.hashBucket: the key', key, is.nonEmptyString);
  checkOptions('columns.hashBucket', options, {
    name: is.nonEmptyString,
    hashBucketSize: is.required(isBucketCount),
    dtype: is.oneOf('string', 'int32', 'int64'),
  });
  const { hashBucketSize: numBuckets, dtype = 'string' } = options;
  return new MappedColumn(
    { type: 'hashBucket', of: key, options: { ...options } },
    { numBuckets, holdsIntegers: dtype !== 'string', idOf: (category) => bucketOf(category, numBuckets) },
  );
}
