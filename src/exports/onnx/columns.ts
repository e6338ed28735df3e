// Feature columns as ONNX operators, so that the file takes raw features. This mirrors the encoders in `columns/`, and
// works from their stored specs, which `encoderFromSpec` has validated. A column or option that it does not know is
// refused, never skipped.
import type { IdentityOptions, VocabularyOptions } from '../../columns/categorical.js';
import type { ColumnSpec } from '../../columns/column.js';
import type { Paths } from '../../columns/encoders.js';
import type { NumericOptions } from '../../columns/numeric.js';
import type { Json } from '../../runtime/saved-state.js';
import { type DType, sizeOf } from '../../runtime/value.js';
import { listNames } from '../../runtime/wording.js';
import { type Builder, cannotExpress, type Tensor } from './builder.js';

/** One feature of the batch. */
export interface Feature {
  readonly tensor: Tensor;
  readonly dtype: DType | 'string';
  /** The shape of one example's value. */
  readonly shape: readonly number[];
}

/** A categorical column's ids, as int64 `[batch, slots]`. An empty slot is negative. */
interface Ids {
  readonly ids: Tensor;
  readonly numBuckets: number;
  readonly weights?: Tensor;
}

const EMPTY = -1;

const KNOWN_OPTIONS: Readonly<Record<string, readonly string[]>> = {
  numeric: ['name', 'shape', 'defaultValue', 'mean', 'std', 'clip', 'flagMissing'],
  bucketized: ['boundaries'],
  vocabulary: ['name', 'vocabularyList', 'defaultValue', 'numOovBuckets'],
  identity: ['name', 'numBuckets', 'defaultValue'],
  weighted: ['weightFeatureKey'],
  indicator: [],
};

/** The keys of the features that a column reads. */
const keysOf = (spec: Json): string[] =>
  typeof spec === 'string' ? [spec] : Array.isArray(spec) ? spec.flatMap(keysOf) : keysOf((spec as ColumnSpec).of);

const HASH_REMEDY = 'It needs a hash function. List the values with columns.vocabulary instead.';

function optionsOf<Options>(column: ColumnSpec): Options {
  const { type, options = {} } = column;
  const subject = `the ${type} column of ${listNames(keysOf(column))}`;
  const known = KNOWN_OPTIONS[type];
  if (!known) throw cannotExpress(subject, ['hashBucket', 'crossed'].includes(type) ? HASH_REMEDY : 'Leave it out.');
  const [unknown] = Object.entries(options!).find(([key, value]) => value !== undefined && !known.includes(key)) ?? [];
  if (unknown) throw cannotExpress(`the option "${unknown}" of ${subject}`, 'Leave it out.');
  return options as Options;
}

/** The graph input that the encoder with this spec would compute. */
export function translateEncoder(onnx: Builder, spec: Json, featureAt: (path: string) => Feature): Tensor {
  const { kind, columns, paths } = spec as { kind: string; columns: ColumnSpec[]; paths: Paths };
  const translator = new ColumnTranslator(onnx, (key) => featureAt(paths[key]!));
  if (kind === 'dense') {
    const parts = columns.flatMap((column) => translator.dense(column));
    return onnx.op('Concat', parts, { axis: 1 });
  }
  const { ids, weights } = translator.categorical(columns[0]!);
  // The graph reads -1 as an empty slot that points at row 0.
  return kind === 'weights' ? weights! : onnx.cast(onnx.op('Max', [ids, onnx.scalar('int64', EMPTY)]), 'int32');
}

class ColumnTranslator {
  constructor(
    private readonly onnx: Builder,
    private readonly featureOf: (key: string) => Feature,
  ) {}

  /** The column's part of a dense input, as float32 matrices side by side. */
  dense(column: ColumnSpec): Tensor[] {
    const { flagMissing } = optionsOf<NumericOptions>(column);
    if (column.type === 'indicator') return [this.#counts(this.categorical(column.of as ColumnSpec))];
    const values = this.#prepared(column);
    if (!flagMissing) return [values];
    return [values, this.onnx.cast(this.onnx.op('IsNaN', [this.#floats(column.of as string)]), 'float32')];
  }

  categorical(column: ColumnSpec): Ids {
    const { onnx } = this;
    if (column.type === 'vocabulary') return this.#vocabulary(column.of as string, optionsOf(column));
    if (column.type === 'identity') return this.#identity(column.of as string, optionsOf(column));
    if (column.type === 'bucketized') return this.#buckets(column.of as ColumnSpec, optionsOf(column));
    const { weightFeatureKey } = optionsOf<{ weightFeatureKey: string }>(column);
    const weights = this.#orDefault(this.#floats(weightFeatureKey), onnx.scalar('float32', 0));
    return { ...this.categorical(column.of as ColumnSpec), weights };
  }

  /** A feature as `[batch, values]`. */
  #matrix(key: string): Feature {
    const feature = this.featureOf(key);
    const slots = sizeOf(feature.shape);
    const tensor = feature.shape.length === 1 ? feature.tensor : this.onnx.reshape(feature.tensor, [-1, slots]);
    return { ...feature, tensor };
  }

  #floats(key: string): Tensor {
    const { tensor, dtype } = this.#matrix(key);
    return dtype === 'float32' ? tensor : this.onnx.cast(tensor, 'float32');
  }

  #orDefault(values: Tensor, fallback: Tensor): Tensor {
    return this.onnx.where(this.onnx.op('IsNaN', [values]), fallback, values);
  }

  /** Scales in float64 as the host does, so that a value on a bucket's boundary lands in the same bucket. */
  #prepared(column: ColumnSpec): Tensor {
    const { onnx } = this;
    const { defaultValue, mean, std, clip } = optionsOf<NumericOptions>(column);
    const key = column.of as string;
    const precision = mean === undefined && std === undefined ? 'float32' : 'float64';
    const number = (value: number): Tensor => onnx.scalar(precision, value);
    let values = precision === 'float32' ? this.#floats(key) : onnx.cast(this.#matrix(key).tensor, precision);
    if (defaultValue !== undefined) values = this.#orDefault(values, number(defaultValue));
    if (mean !== undefined) values = onnx.op('Sub', [values, number(mean)]);
    if (std !== undefined) values = onnx.op('Div', [values, number(std)]);
    if (precision === 'float64') values = onnx.cast(values, 'float32');
    return clip ? onnx.op('Clip', [values, ...clip.map((bound) => onnx.scalar('float32', bound))]) : values;
  }

  #buckets(source: ColumnSpec, { boundaries }: { boundaries: number[] }): Ids {
    const { onnx } = this;
    const values = this.#prepared(source);
    const slots = sizeOf(this.featureOf(source.of as string).shape);
    const lastAxis = onnx.integers([2]);
    const isAbove = onnx.op('GreaterOrEqual', [
      onnx.op('Unsqueeze', [values, lastAxis]),
      onnx.constant('float32', boundaries),
    ]);
    const buckets = onnx.op('ReduceSum', [onnx.cast(isAbove, 'int64'), lastAxis], { keepdims: 0 });
    // Each element of a vector has buckets of its own.
    const firsts = Array.from({ length: slots }, (_, slot) => slot * (boundaries.length + 1));
    const found = onnx.op('Add', [buckets, onnx.integers(firsts)]);
    const ids = onnx.where(onnx.op('IsNaN', [values]), onnx.scalar('int64', EMPTY), found);
    return { ids, numBuckets: slots * (boundaries.length + 1) };
  }

  /** A feature of whole numbers as int64, with -1 for a missing one. */
  #codes({ tensor, dtype }: Feature): Tensor {
    const { onnx } = this;
    if (dtype === 'float32') return onnx.cast(this.#orDefault(tensor, onnx.scalar('float32', EMPTY)), 'int64');
    if (dtype !== 'string') return onnx.cast(tensor, 'int64');
    const isBlank = onnx.op('LabelEncoder', [tensor], { keys_strings: [''], values_int64s: [1], default_int64: 0 });
    return onnx.cast(onnx.where(onnx.cast(isBlank, 'bool'), onnx.strings([String(EMPTY)]), tensor), 'int64');
  }

  #vocabulary(key: string, { vocabularyList, defaultValue = EMPTY, numOovBuckets }: VocabularyOptions): Ids {
    if (numOovBuckets) {
      const remedy = 'They need a hash function. Give the column a "defaultValue" instead.';
      throw cannotExpress(`the "numOovBuckets" of the vocabulary column of "${key}"`, remedy);
    }
    const feature = this.#matrix(key);
    const isText = feature.dtype === 'string';
    // The host compares categories as text, and treats padding as empty even if the vocabulary lists it.
    const idsByText = new Map(vocabularyList.map((category, id) => [String(category), id]));
    if (isText) idsByText.set('', EMPTY);
    if (!isText || typeof vocabularyList[0] === 'number') idsByText.set(String(EMPTY), EMPTY);
    const entries = [...idsByText].filter(([text]) => isText || /^(0|-?[1-9]\d{0,14})$/.test(text));
    const keys = entries.map(([text]) => text);
    const ids = this.onnx.op('LabelEncoder', [isText ? feature.tensor : this.#codes(feature)], {
      ...(isText ? { keys_strings: keys } : { keys_int64s: keys.map(Number) }),
      values_int64s: entries.map(([, id]) => id),
      default_int64: defaultValue,
    });
    return { ids, numBuckets: vocabularyList.length };
  }

  #identity(key: string, { numBuckets, defaultValue }: IdentityOptions): Ids {
    const { onnx } = this;
    const feature = this.#matrix(key);
    const codes = this.#codes(feature);
    const isTooLow = onnx.op('Less', [codes, onnx.scalar('int64', EMPTY)]);
    const isTooHigh = onnx.op('GreaterOrEqual', [codes, onnx.scalar('int64', numBuckets)]);
    const ids = onnx.where(
      isTooLow,
      onnx.scalar('int64', defaultValue ?? EMPTY),
      onnx.where(isTooHigh, onnx.scalar('int64', defaultValue ?? numBuckets), codes),
    );
    return { ids, numBuckets };
  }

  /** How often each example has each id, or the sum of its weights. An id that is out of range adds nothing. */
  #counts({ ids, numBuckets, weights }: Ids): Tensor {
    const { onnx } = this;
    const zero = onnx.scalar('int64', 0);
    const isInRange = onnx.op('And', [
      onnx.op('GreaterOrEqual', [ids, zero]),
      onnx.op('Less', [ids, onnx.scalar('int64', numBuckets)]),
    ]);
    const amounts = onnx.where(isInRange, weights ?? onnx.scalar('float32', 1), onnx.scalar('float32', 0));
    const zeros = onnx.op('ConstantOfShape', [onnx.batchShape([numBuckets])]);
    return onnx.op('ScatterElements', [zeros, onnx.where(isInRange, ids, zero), amounts], {
      axis: 1,
      reduction: 'add',
    });
  }
}
