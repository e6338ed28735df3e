// Numeric and bucketized columns.
import type { Tensor } from '@tensorflow/tfjs';
import type { Column } from '../data/batch.js';
import { DataError, InvalidArgumentError } from '../runtime/errors.js';
import { clamp } from '../runtime/numbers.js';
import { checkArgument, checkOptions, is, rule } from '../runtime/options.js';
import { formatShape, type Shape, sizeOf } from '../runtime/value.js';
import { ABSENT, CategoricalColumn, FeatureColumn, type HostFeatures, type NamedOptions } from './column.js';

/** The options of {@link numeric}, in the order in which they are applied. */
export interface NumericOptions extends NamedOptions {
  /** The shape of one example's value. The default is `[1]`. */
  readonly shape?: Shape | undefined;
  /** Replaces a missing value, which is NaN or `null`. Without it, a missing value is an error. */
  readonly defaultValue?: number | undefined;
  /** Subtracted from each value. */
  readonly mean?: number | undefined;
  /** Divides each value. */
  readonly std?: number | undefined;
  /** The lowest and highest result, after `mean` and `std`. */
  readonly clip?: readonly [low: number, high: number] | undefined;
  /** TF.js ops on the values, `[examples, size]`, which must keep that shape. They become part of the graph. */
  readonly normalizerFn?: ((values: Tensor) => Tensor) | undefined;
  /** Appends an input for each value, which is 1 if the value was missing and 0 otherwise. It needs `defaultValue`. */
  readonly flagMissing?: boolean | undefined;
}

export const isFinite32 = rule(
  'a finite number',
  (value) => typeof value === 'number' && Number.isFinite(Math.fround(value)),
);
export const isScale = rule(
  'a finite number above 0',
  (value) => isFinite32.accepts(value) && is.positive.accepts(value),
);
export const areBoundaries = rule('a list of numbers that ascend', (value) => {
  const list = value as number[];
  return is.nonEmptyListOf(is.number).accepts(list) && list.every((each, at) => at === 0 || each > list[at - 1]!);
});
const isRange = rule(
  'two numbers, the lower first',
  (value) => areBoundaries.accepts(value) && (value as number[]).length === 2,
);
const isNumericColumn = rule('a numeric column', (value) => value instanceof NumericColumn);

/** The column that {@link numeric} returns. */
export class NumericColumn extends FeatureColumn {
  /** The feature that it reads. */
  readonly key: string;
  /** @internal */
  readonly options: NumericOptions;
  /** @internal How many values an example has. */
  readonly size: number;
  /** @internal How many inputs it produces per example, including the flags for missing values. */
  readonly width: number;
  readonly #steps: Readonly<Record<'defaultValue' | 'mean' | 'std' | 'low' | 'high', number>>;

  /** @internal */
  constructor(key: string, options: NumericOptions) {
    const { normalizerFn: _, ...onHost } = options;
    super(options.name ?? key, [key], { type: 'numeric', of: key, options: onHost });
    this.key = key;
    this.options = options;
    this.size = sizeOf(options.shape ?? []);
    this.width = options.flagMissing ? 2 * this.size : this.size;
    const { defaultValue = Number.NaN, mean = 0, std = 1, clip: [low, high] = [-Infinity, Infinity] } = options;
    this.#steps = { defaultValue, mean, std, low, high };
  }

  /** @internal Converts a raw value to the model's input. Returns NaN for a missing value that has no default. */
  prepare(raw: number): number {
    const { defaultValue, mean, std, low, high } = this.#steps;
    const scaled = ((Number.isNaN(raw) ? defaultValue : raw) - mean) / std;
    return Math.fround(clamp(scaled, low, high));
  }

  /** @internal */
  checkType({ dtype, shape }: Pick<Column, 'dtype' | 'shape'>): void {
    if (dtype === 'string') {
      throw new DataError(
        `The feature "${this.key}" holds text, but its column is numeric. Parse it, or use columns.vocabulary or columns.hashBucket.`,
      );
    }
    if (sizeOf(shape.slice(1)) === this.size) return;
    throw new DataError(
      `The feature "${this.key}" has shape ${formatShape(shape.slice(1))} for each example, but its numeric column has ` +
        `${formatShape(this.options.shape ?? [1])}. Set the column's "shape".`,
    );
  }

  /** @internal The raw values. */
  read(features: HostFeatures): ArrayLike<number> {
    const feature = features.get(this.key);
    this.checkType(feature);
    if (!feature.isPadded) return feature.data as ArrayLike<number>;
    throw new DataError(`The feature "${this.key}" needs ${this.size} numbers in every row. For a gap, give null.`);
  }

  /** @internal */
  write(features: HostFeatures, target: Float32Array, offset: number, stride: number): void {
    const values = this.read(features);
    const { size } = this;
    const { flagMissing } = this.options;
    for (let from = 0, start = offset; from < values.length; start += stride) {
      for (let to = start; to < start + size; to++) {
        const raw = values[from++]!;
        const value = this.prepare(raw);
        if (!Number.isFinite(value)) throw this.#refusal(raw);
        target[to] = value;
        if (flagMissing && Number.isNaN(raw)) target[to + size] = 1;
      }
    }
  }

  #refusal(raw: number): DataError {
    const [problem, option] = Number.isNaN(raw) ? ['a missing value', 'defaultValue'] : [`the value ${raw}`, 'clip'];
    return new DataError(
      `The feature "${this.key}" has ${problem}, which no model can take. Mend the data, or give its numeric column a "${option}".`,
    );
  }
}

/**
 * A column for a numeric feature. Its imputation and scaling are stored in an export.
 *
 * @example
 * columns.numeric('age', { mean: 40, std: 15, defaultValue: 40, flagMissing: true });
 */
export function numeric(key: string, options: NumericOptions = {}): NumericColumn {
  checkArgument('columns.numeric: the key', key, is.nonEmptyString);
  checkOptions('columns.numeric', options, {
    name: is.nonEmptyString,
    shape: is.listOf(is.positiveInteger),
    defaultValue: isFinite32,
    mean: isFinite32,
    std: isScale,
    clip: isRange,
    normalizerFn: is.function,
    flagMissing: is.boolean,
  });
  if (options.flagMissing && options.defaultValue === undefined) {
    throw new InvalidArgumentError('columns.numeric: "flagMissing" needs a "defaultValue" to put in the gap.');
  }
  return new NumericColumn(key, { ...options });
}

/** The column that {@link bucketized} returns. It is categorical, and also a one-hot input of a network. */
export class BucketizedColumn extends CategoricalColumn {
  readonly numBuckets: number;
  readonly #source: NumericColumn;
  /** Features are float32, so a value that was typed as a boundary equals it only at that precision. */
  readonly #boundaries: Float32Array;

  constructor(source: NumericColumn, boundaries: readonly number[]) {
    super(`${source.name}_bucketized`, source.keys, { type: 'bucketized', of: source.spec, options: { boundaries } });
    this.#source = source;
    this.#boundaries = Float32Array.from(boundaries);
    this.numBuckets = source.size * (boundaries.length + 1);
  }

  slotCount(): number {
    return this.#source.size;
  }

  lookUp(features: HostFeatures): Int32Array {
    const values = this.#source.read(features);
    const ids = new Int32Array(values.length);
    for (let at = 0; at < ids.length; at++) {
      const value = this.#source.prepare(values[at]!);
      // Each element of a vector has buckets of its own.
      const first = (at % this.#source.size) * (this.#boundaries.length + 1);
      ids[at] = Number.isNaN(value) ? ABSENT : first + this.#bucketOf(value);
    }
    return ids;
  }

  /** How many boundaries are at or below the value. */
  #bucketOf(value: number): number {
    let low = 0;
    for (let high = this.#boundaries.length; low < high; ) {
      const middle = (low + high) >> 1;
      if (this.#boundaries[middle]! <= value) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}

/**
 * Assigns a numeric column's scaled values to buckets. A bucket includes its lower boundary, and a missing value is in
 * no bucket.
 */
export function bucketized(
  source: NumericColumn,
  options: { readonly boundaries: readonly number[] },
): CategoricalColumn {
  checkArgument('columns.bucketized: the source', source, isNumericColumn);
  checkOptions('columns.bucketized', options, { boundaries: is.required(areBoundaries) });
  if (source.options.normalizerFn) {
    throw new InvalidArgumentError(
      `columns.bucketized: "${source.name}" has a "normalizerFn", which runs in the step, after buckets are found. ` +
        `Bucketize columns.numeric(${JSON.stringify(source.key)}), with boundaries in the feature's own units.`,
    );
  }
  return new BucketizedColumn(source, [...options.boundaries]);
}
