// Feature columns as layers: the dense input of a network, and a linear model. Variables have TensorFlow's names.
import * as tf from '@tensorflow/tfjs';
import { InvalidArgumentError } from '../runtime/errors.js';
import { checkArgument, checkOptions, is } from '../runtime/options.js';
import { formatShape, sameShape } from '../runtime/value.js';
import { currentTrace } from '../trace/current-trace.js';
import { CategoricalColumn, type FeatureColumn, type HostDenseColumn, isFeatureColumn } from './column.js';
import { expandPiecewise, PeriodicColumn, PiecewiseLinearColumn } from './expanded.js';
import { BucketizedColumn, NumericColumn } from './numeric.js';
import { Scope } from './scope.js';
import { type Lookup, TracedFeatures } from './traced-features.js';
import { type Combiner, EmbeddingColumn, IndicatorColumn, isCombiner } from './wrappers.js';

/** Any column that is not categorical. */
type VectorColumn = NumericColumn | IndicatorColumn | EmbeddingColumn | PiecewiseLinearColumn | PeriodicColumn;

/** A column that a network can take. */
type DenseColumn = VectorColumn | BucketizedColumn;

/** Sorts the columns by name, capitals first, so that the order in which they were listed does not matter. */
export function inOrder<Column extends FeatureColumn>(label: string, columns: readonly Column[]): Column[] {
  checkArgument(label, columns, is.nonEmptyListOf(isFeatureColumn));
  const sorted = columns.toSorted((a, b) => Number(a.name > b.name) - Number(a.name < b.name));
  const repeated = sorted.find(({ name }, at) => name === sorted[at + 1]?.name);
  if (!repeated) return sorted;
  throw new InvalidArgumentError(
    `${label} have the name "${repeated.name}" twice. Drop one, or give it another "name".`,
  );
}

/** Like {@link inOrder}, for the columns of a network. */
export function denseInOrder(label: string, columns: readonly FeatureColumn[]): DenseColumn[] {
  const sorted = inOrder(label, columns);
  const bare = sorted.find((column) => column instanceof CategoricalColumn && !(column instanceof BucketizedColumn));
  if (!bare) return sorted as DenseColumn[];
  throw new InvalidArgumentError(
    `${label} must be dense, but "${bare.name}" is categorical. Wrap it in columns.indicator or columns.embedding.`,
  );
}

/** Each example's rows of `table`, combined. The table's gradient is row-sparse. */
function combineRows(table: tf.Tensor, { ids, weights }: Lookup, combiner: Combiner, maxNorm?: number): tf.Tensor {
  let rows = tf.reshape(tf.gather(table, tf.reshape(ids, [-1])), [...ids.shape, table.shape[1]!]);
  if (maxNorm !== undefined) {
    rows = tf.mul(rows, tf.div(maxNorm, tf.sqrt(tf.maximum(tf.sum(tf.square(rows), 2, true), maxNorm ** 2))));
  }
  let shares = weights;
  if (combiner !== 'sum') {
    // As in TensorFlow, an average leaves out weights that are not positive.
    const kept = tf.relu(weights);
    const total = combiner === 'mean' ? tf.sum(kept, 1, true) : tf.sqrt(tf.sum(tf.square(kept), 1, true));
    shares = tf.div(kept, tf.where(tf.greater(total, 0), total, tf.onesLike(total)));
  }
  return tf.sum(tf.mul(rows, tf.expandDims(shares, 2)), 1);
}

function checkShape(what: string, tensor: tf.Tensor, shape: readonly number[]): tf.Tensor {
  if (tensor instanceof tf.Tensor && sameShape(tensor.shape, shape)) return tensor;
  throw new InvalidArgumentError(`${what} must give a tensor of shape ${formatShape(shape)}.`);
}

function embed(features: TracedFeatures, { name, categorical, options }: EmbeddingColumn, scope: Scope): tf.Tensor {
  const { dimension, combiner = 'mean', maxNorm, trainable } = options;
  const { initializer = (shape) => tf.truncatedNormal(shape, 0, 1 / Math.sqrt(dimension)) } = options;
  const shape: [number, number] = [categorical.numBuckets, dimension];
  const initialize = (): tf.Tensor => checkShape(`The initializer of "${name}"`, initializer(shape), shape);
  const table = scope.variable(`${name}/embedding_weights`, initialize, trainable);
  return combineRows(table, features.lookUp(categorical), combiner, maxNorm);
}

function normalize(features: TracedFeatures, column: NumericColumn): tf.Tensor {
  const { name, size, width, options } = column;
  const inputs = features.isInBatch(column) ? features.encodeDense([column]) : features.passThrough(column);
  if (!options.normalizerFn) return inputs;
  const [values, ...flags] = tf.split(inputs, width / size, 1);
  const normalized = checkShape(`The normalizerFn of "${name}"`, options.normalizerFn(values!), values!.shape);
  return tf.concat([normalized, ...flags], 1);
}

/** The values of the columns' sources, side by side. */
function sourcesOf(features: TracedFeatures, columns: readonly { readonly source: NumericColumn }[]): tf.Tensor {
  const sources = columns.map(({ source }) => source);
  if (sources.every((source) => features.isInBatch(source) && !source.options.normalizerFn)) {
    return features.encodeDense(sources);
  }
  return tf.concat(
    sources.map((source) => normalize(features, source)),
    1,
  );
}

/** Neighbouring columns that are computed together: those that the host encodes, or piecewise-linear ones. */
type Run = { readonly onHost: HostDenseColumn[] } | { readonly piecewise: PiecewiseLinearColumn[] };

/** The columns side by side. */
export function joinColumns(features: TracedFeatures, columns: readonly DenseColumn[], scope: Scope): tf.Tensor2D {
  const parts: (tf.Tensor | Run)[] = [];
  for (const column of columns) {
    const last = parts.at(-1);
    if (column instanceof EmbeddingColumn) parts.push(embed(features, column, scope));
    else if (column instanceof PeriodicColumn) parts.push(column.expand(sourcesOf(features, [column])));
    else if (column instanceof PiecewiseLinearColumn) {
      if (last && 'piecewise' in last) last.piecewise.push(column);
      else parts.push({ piecewise: [column] });
    } else if (column instanceof NumericColumn && (column.options.normalizerFn || !features.isInBatch(column))) {
      parts.push(normalize(features, column));
    } else {
      const onHost = column instanceof BucketizedColumn ? new IndicatorColumn(column) : column;
      if (last && 'onHost' in last) last.onHost.push(onHost);
      else parts.push({ onHost: [onHost] });
    }
  }
  const tensors = parts.map((part) => {
    if ('onHost' in part) return features.encodeDense(part.onHost);
    return 'piecewise' in part ? expandPiecewise(sourcesOf(features, part.piecewise), part.piecewise) : part;
  });
  return (tensors.length === 1 ? tensors[0] : tf.concat(tensors, 1)) as tf.Tensor2D;
}

/** The options of {@link inputLayer}. */
export interface InputLayerOptions {
  /** The prefix of its variables' names. The default is `input_layer`, then `input_layer_1` and so on. */
  readonly name?: string | undefined;
}

/** Builds the input of a network, `[examples, width]`, by concatenating the columns in the order of their names. */
export function inputLayer(
  features: object,
  featureColumns: readonly FeatureColumn[],
  options: InputLayerOptions = {},
): tf.Tensor2D {
  const caller = 'columns.inputLayer';
  checkOptions(caller, options, { name: is.nonEmptyString });
  const columns = denseInOrder(`${caller}: the columns`, featureColumns);
  const scope = new Scope(options.name ?? currentTrace(caller).uniqueName('input_layer'));
  return joinColumns(new TracedFeatures(caller, features), columns, scope);
}

/** The options of {@link linearModel}. */
export interface LinearModelOptions {
  /** The number of outputs. The default is 1. */
  readonly units?: number | undefined;
  /** How the weights of several ids in one cell combine. The default is `'sum'`. */
  readonly sparseCombiner?: Combiner | undefined;
  /** The prefix of its variables' names. The default is `linear_model`, then `linear_model_1` and so on. */
  readonly name?: string | undefined;
}

/** A bias and each column's weighted sum, all starting from zero. */
export function sumColumns(
  features: TracedFeatures,
  columns: readonly FeatureColumn[],
  scope: Scope,
  { units = 1, sparseCombiner = 'sum' }: LinearModelOptions,
): tf.Tensor2D {
  const weightsFor = ({ name }: FeatureColumn, rowCount: number): tf.Tensor =>
    scope.variable(`${name}/weights`, () => tf.zeros([rowCount, units]));
  const terms = columns
    .filter((column) => column instanceof CategoricalColumn)
    .map((column) => combineRows(weightsFor(column, column.numBuckets), features.lookUp(column), sparseCombiner));

  const dense = columns.filter((column): column is VectorColumn => !(column instanceof CategoricalColumn));
  if (dense.length > 0) {
    const weights = dense.map((column) =>
      weightsFor(column, column instanceof EmbeddingColumn ? column.options.dimension : column.width),
    );
    terms.push(tf.matMul(joinColumns(features, dense, scope), tf.concat(weights)));
  }
  const bias: tf.Tensor = scope.variable('bias_weights', () => tf.zeros([units]));
  return terms.reduce((sum, term) => tf.add(sum, term), bias) as tf.Tensor2D;
}

/**
 * A linear function of any columns, `[examples, units]`. A categorical column has a row of weights for each id, and
 * SGD, Adagrad, FTRL and lazy Adam touch only the rows that a batch looks up.
 */
export function linearModel(
  features: object,
  featureColumns: readonly FeatureColumn[],
  options: LinearModelOptions = {},
): tf.Tensor2D {
  const caller = 'columns.linearModel';
  checkOptions(caller, options, { units: is.positiveInteger, sparseCombiner: isCombiner, name: is.nonEmptyString });
  const columns = inOrder(`${caller}: the columns`, featureColumns);
  const scope = new Scope(options.name ?? currentTrace(caller).uniqueName('linear_model'));
  return sumColumns(new TracedFeatures(caller, features), columns, scope, options);
}
