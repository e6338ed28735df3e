// Columns that wrap a categorical one: to weight its ids, or to make them a network's input.
import type { Tensor } from '@tensorflow/tfjs';
import { DataError, InvalidArgumentError } from '../runtime/errors.js';
import { checkArgument, checkOptions, is } from '../runtime/options.js';
import { sizeOf } from '../runtime/value.js';
import {
  CategoricalColumn,
  FeatureColumn,
  type HostDenseColumn,
  type HostFeatures,
  isCategoricalColumn,
  type ShapeOf,
} from './column.js';

class WeightedColumn extends CategoricalColumn {
  readonly numBuckets: number;
  override readonly weightFeatureKey: string;
  readonly #inner: CategoricalColumn;

  constructor(inner: CategoricalColumn, weightFeatureKey: string) {
    const spec = { type: 'weighted', of: inner.spec, options: { weightFeatureKey } };
    super(`${inner.name}_weighted_by_${weightFeatureKey}`, [...inner.keys, weightFeatureKey], spec);
    this.numBuckets = inner.numBuckets;
    this.weightFeatureKey = weightFeatureKey;
    this.#inner = inner;
  }

  slotCount(shapeOf: ShapeOf): number {
    const [ids, weights] = [this.#inner.slotCount(shapeOf), sizeOf(shapeOf(this.weightFeatureKey).slice(1))];
    if (ids === weights) return ids;
    throw new DataError(
      `An example has ${ids} values of "${this.#inner.name}" but ${weights} of "${this.weightFeatureKey}", which weights them. Pad both to one length.`,
    );
  }

  lookUp(features: HostFeatures): Int32Array {
    this.slotCount((key) => features.get(key).shape);
    return this.#inner.lookUp(features);
  }
}

/** Gives each id the weight at the same index in another feature, instead of 1. */
export function weighted(
  categorical: CategoricalColumn,
  options: { readonly weightFeatureKey: string },
): CategoricalColumn {
  checkArgument('columns.weighted: the column', categorical, isCategoricalColumn);
  if (categorical.weightFeatureKey !== undefined) {
    throw new InvalidArgumentError(`columns.weighted: "${categorical.name}" is weighted already.`);
  }
  checkOptions('columns.weighted', options, { weightFeatureKey: is.required(is.nonEmptyString) });
  return new WeightedColumn(categorical, options.weightFeatureKey);
}

/** The weight of each slot of a weighted column. A missing one is 0. */
export function weightsOf(key: string, features: HostFeatures): Float32Array {
  const { dtype, data } = features.get(key);
  if (dtype !== 'string') return Float32Array.from(data).map((weight) => weight || 0);
  throw new DataError(`The feature "${key}" weights a column, so it must hold numbers, not text.`);
}

/** The column that {@link indicator} returns. */
export class IndicatorColumn extends FeatureColumn implements HostDenseColumn {
  readonly width: number;

  constructor(readonly categorical: CategoricalColumn) {
    super(`${categorical.name}_indicator`, categorical.keys, { type: 'indicator', of: categorical.spec });
    this.width = categorical.numBuckets;
  }

  write(features: HostFeatures, target: Float32Array, offset: number, stride: number): void {
    const { weightFeatureKey } = this.categorical;
    const ids = this.categorical.lookUp(features);
    const weights = weightFeatureKey === undefined ? undefined : weightsOf(weightFeatureKey, features);
    const slots = ids.length / features.rowCount;
    for (let at = 0; at < ids.length; at++) {
      const id = ids[at]!;
      if (id >= 0 && id < this.width) target[offset + Math.floor(at / slots) * stride + id]! += weights?.[at] ?? 1;
    }
  }
}

/** A multi-hot column. For each id, it counts how often the example has that id, or sums its weights. */
export function indicator(categorical: CategoricalColumn): FeatureColumn {
  checkArgument('columns.indicator: the column', categorical, isCategoricalColumn);
  return new IndicatorColumn(categorical);
}

/**
 * How an example's embedding rows are combined: their weighted sum (`'sum'`), or that sum divided by the sum of the
 * weights (`'mean'`) or by their L2 norm (`'sqrtn'`).
 */
export type Combiner = 'sum' | 'mean' | 'sqrtn';

export const isCombiner = is.oneOf('sum', 'mean', 'sqrtn');

/** The options of {@link embedding}. */
export interface EmbeddingOptions {
  readonly dimension: number;
  /** How the rows of several ids in one example are combined. The default is `'mean'`. */
  readonly combiner?: Combiner | undefined;
  /** Returns the initial table. The default is a truncated normal with a standard deviation of 1 / √dimension. */
  readonly initializer?: ((shape: [numBuckets: number, dimension: number]) => Tensor) | undefined;
  /** Rows are scaled down to this L2 norm as they are looked up. */
  readonly maxNorm?: number | undefined;
  readonly trainable?: boolean | undefined;
}

/** The column that {@link embedding} returns. */
export class EmbeddingColumn extends FeatureColumn {
  constructor(
    readonly categorical: CategoricalColumn,
    readonly options: EmbeddingOptions,
  ) {
    const { initializer: _, ...data } = options;
    super(`${categorical.name}_embedding`, categorical.keys, {
      type: 'embedding',
      of: categorical.spec,
      options: data,
    });
  }
}

/** A column with a trainable vector for each id. An example with no id gets zeros. */
export function embedding(categorical: CategoricalColumn, options: EmbeddingOptions): FeatureColumn {
  checkArgument('columns.embedding: the column', categorical, isCategoricalColumn);
  checkOptions('columns.embedding', options, {
    dimension: is.required(is.positiveInteger),
    combiner: isCombiner,
    initializer: is.function,
    maxNorm: is.positive,
    trainable: is.boolean,
  });
  return new EmbeddingColumn(categorical, { ...options });
}
