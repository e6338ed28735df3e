// The graph side of feature columns: a model function's features, and the inputs that the host encodes from them.
import * as tf from '@tensorflow/tfjs';
import { DataError, InvalidArgumentError } from '../runtime/errors.js';
import { checkArgument, rule } from '../runtime/options.js';
import type { DType } from '../runtime/value.js';
import { didYouMean, listNames } from '../runtime/wording.js';
import { currentTrace, type TraceContext } from '../trace/current-trace.js';
import { type Encoder, TextInput } from '../trace/trace.js';
import type { CategoricalColumn, FeatureColumn, HostDenseColumn } from './column.js';
import { denseEncoder, idsEncoder, type Paths, totalWidth, weightsEncoder } from './encoders.js';
import type { NumericColumn } from './numeric.js';

/** A model function's features by key. A column of strings is a handle. */
export type Features = Readonly<Record<string, tf.Tensor | TextInput>>;

/** The rows of a table that a batch looks up. Both are `[examples, slots]`. */
export interface Lookup {
  readonly ids: tf.Tensor;
  /** 0 in a slot that is empty. */
  readonly weights: tf.Tensor;
}

const isFeature = (value: unknown): boolean => value instanceof tf.Tensor || value instanceof TextInput;

const areNamed = rule(
  'an object of named columns, as in { features: { age: [...], city: [...] }, labels }',
  (value) => typeof value === 'object' && value !== null && !isFeature(value),
);

export class TracedFeatures {
  readonly #caller: string;
  readonly #trace: TraceContext;
  readonly #features: Features;

  constructor(caller: string, features: object) {
    this.#caller = caller;
    this.#trace = currentTrace(caller);
    checkArgument(`${caller}: the features`, features, areNamed);
    this.#features = features as Features;
  }

  /** True if the column's features come from the batch, and false if the model function computed one of them. */
  isInBatch({ keys }: FeatureColumn): boolean {
    return keys.every((key) => this.#pathOf(key) !== undefined);
  }

  /** The columns side by side, `[examples, width]`. */
  encodeDense(columns: readonly HostDenseColumn[]): tf.Tensor {
    return this.#input(columns[0]!, 'values', totalWidth(columns), denseEncoder(columns, this.#paths(columns)));
  }

  /** A feature that the model function computed passes through a numeric column that has nothing to do on the host. */
  passThrough(column: NumericColumn): tf.Tensor {
    const { defaultValue, mean, std, clip } = column.options;
    if ([defaultValue, mean, std, clip].some((option) => option !== undefined)) throw this.#notInBatch(column.key);
    const feature = this.#get(column.key) as tf.Tensor;
    column.checkType(feature as tf.Tensor & { dtype: DType });
    return tf.reshape(tf.cast(feature, 'float32'), [-1, column.size]);
  }

  lookUp(column: CategoricalColumn): Lookup {
    const paths = this.#paths([column]);
    const shapeOf = (key: string) => this.#get(key).shape;
    const slots = Math.max(1, column.slotCount(shapeOf));
    const marked = this.#input(column, 'ids', slots, idsEncoder(column, paths));
    const isFilled = tf.greaterEqual(marked, tf.scalar(0, 'int32'));
    const ids = tf.where(isFilled, marked, tf.sub(tf.scalar(-1, 'int32'), marked));
    const ones = tf.cast(isFilled, 'float32');
    if (column.weightFeatureKey === undefined) return { ids, weights: ones };
    const weights = this.#input(column, 'weights', slots, weightsEncoder(column, paths));
    return { ids, weights: tf.mul(ones, weights) };
  }

  #input(
    { name, keys }: FeatureColumn,
    part: 'values' | 'ids' | 'weights',
    width: number,
    encoder: Encoder,
  ): tf.Tensor {
    const dtype = part === 'ids' ? 'int32' : 'float32';
    const shape = [this.#get(keys[0]!).shape[0]!, width];
    return this.#trace.encodedInput(this.#trace.uniqueName(`columns/${name}/${part}`), { shape, dtype }, encoder);
  }

  #get(key: string): Features[string] {
    const feature = this.#features[key];
    if (feature && isFeature(feature)) return feature;
    const known = Object.keys(this.#features);
    throw new DataError(
      `${this.#caller} needs the feature "${key}", but the input has ${listNames(known)}.${didYouMean(key, known)}`,
    );
  }

  #pathOf(key: string): string | undefined {
    const feature = this.#get(key);
    return feature instanceof TextInput ? feature.key : this.#trace.inputKeyOf(feature);
  }

  #paths(columns: readonly FeatureColumn[]): Paths {
    const entries = columns
      .flatMap(({ keys }) => keys)
      .map((key) => {
        const path = this.#pathOf(key);
        if (path === undefined) throw this.#notInBatch(key);
        return [key, path];
      });
    return Object.fromEntries(entries);
  }

  #notInBatch(key: string): InvalidArgumentError {
    return new InvalidArgumentError(
      `${this.#caller}: the feature "${key}" is computed in the model function, but its column works on the batch, ` +
        'before the step. Compute it in the input, with Dataset.map.',
    );
  }
}
