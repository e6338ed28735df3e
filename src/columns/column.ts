// What all feature columns share. A column is a description: it reads named features on the host, and holds no
// variables.
import type { Column } from '../data/batch.js';
import { type Rule, rule } from '../runtime/options.js';
import type { Json } from '../runtime/saved-state.js';
import type { Shape } from '../runtime/value.js';

/** A feature of one batch. A predictor sets `isPadded` if it had to pad the lists. */
export type HostFeature = Column & { readonly isPadded?: boolean };

/** One batch of features, on the host. */
export interface HostFeatures {
  readonly rowCount: number;
  get(key: string): HostFeature;
}

/** The shape of a feature in the batch at hand, with the examples on axis 0. */
export type ShapeOf = (key: string) => Shape;

/** A column as data: `type` names the function that made it, `of` is that function's first argument. */
export type ColumnSpec = { readonly type: string; readonly of: Json; readonly options?: Json };

/** Options of every column that reads one feature. */
export interface NamedOptions {
  /** Replaces the key in the column's name, which names its variables and sets its position in an input layer. */
  readonly name?: string | undefined;
}

/** Describes how features become a model's input. Create one with the functions in `columns`. */
export abstract class FeatureColumn {
  /** TensorFlow's name for the column. An input layer sorts by it, and it names the column's variables. */
  readonly name: string;
  /** The features that it reads. */
  readonly keys: readonly string[];
  /** @internal */
  readonly spec: ColumnSpec;

  /** @internal */
  constructor(name: string, keys: readonly string[], spec: ColumnSpec) {
    this.name = name;
    this.keys = keys;
    this.spec = spec;
  }
}

/** A column whose values are computed on the host. */
export interface HostDenseColumn extends FeatureColumn {
  /** How many numbers an example gets. */
  readonly width: number;
  /** Writes example `i` at `offset + i * stride` of `target`, which holds zeros. */
  write(features: HostFeatures, target: Float32Array, offset: number, stride: number): void;
}

/**
 * Fills the slots that hold no value. It is not -1, which is a value outside the vocabulary and takes part in crosses.
 */
export const ABSENT = -(2 ** 31);

/**
 * A column that maps each example to a list of ids. A linear model takes it directly. For a network, wrap it in
 * `indicator` or `embedding`.
 */
export abstract class CategoricalColumn extends FeatureColumn {
  /** Ids run from 0 to one less than this. */
  abstract readonly numBuckets: number;
  /** @internal The feature that weights each id, if any. */
  readonly weightFeatureKey: string | undefined = undefined;

  /** @internal How many ids an example has room for. */
  abstract slotCount(shapeOf: ShapeOf): number;

  /** @internal `slotCount` ids for each example. */
  abstract lookUp(features: HostFeatures): Int32Array;
}

export const isFeatureColumn: Rule = rule(
  'a feature column, such as columns.numeric(key)',
  (value) => value instanceof FeatureColumn,
);

export const isCategoricalColumn: Rule = rule(
  'a categorical column: vocabulary, identity, hashBucket, bucketized, crossed or weighted',
  (value) => value instanceof CategoricalColumn,
);

/** Ids are int32. */
export const isBucketCount: Rule = rule(
  'a whole number from 1 to 2³¹ − 1',
  (value) => Number.isInteger(value) && (value as number) >= 1 && (value as number) < 2 ** 31,
);
