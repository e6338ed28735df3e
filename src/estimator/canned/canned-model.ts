// The model function that all canned estimators share. Towers compute logits, and a head turns them into predictions, a
// loss and metrics.
import * as tf from '@tensorflow/tfjs';
import { joinColumns } from '../../columns/layers.js';
import { NumericColumn, numeric } from '../../columns/numeric.js';
import { Scope } from '../../columns/scope.js';
import { type Features, TracedFeatures } from '../../columns/traced-features.js';
import type { Predictions } from '../../exports/predictions.js';
import { mean } from '../../metrics/means.js';
import type { MatrixMetric, Metric } from '../../metrics/metric.js';
import { is, type Rules, rule } from '../../runtime/options.js';
import { group, named } from '../../trace/in-function.js';
import type { CommonEstimatorOptions, EstimatorOptions, EstimatorSpec } from '../estimator.js';
import type { AnyParams, ModelArgs } from '../model-function.js';
import type { Head, Scored } from './head.js';
import type { Tower } from './towers.js';

/** The options that all canned estimators share. */
export interface CannedOptions<Predicted, Extra extends string> extends CommonEstimatorOptions {
  /** The feature that weights each example in the loss and the metrics. Prediction does not need it. */
  readonly weightColumn?: string | NumericColumn | undefined;
  /**
   * How the losses of a batch are reduced to one. The default is `'mean'`, which TensorFlow calls
   * `'sum_over_batch_size'`.
   */
  readonly lossReduction?: 'mean' | 'sum_over_batch_size' | 'sum' | undefined;
  /**
   * The strength of an L2 penalty: training adds this times the sum of the squared weights, excluding biases, to the
   * loss.
   */
  readonly l2Regularization?: number | undefined;
  /** Returns additional metrics. A metric with the name of a built-in one replaces it. */
  readonly extraMetrics?:
    | ((batch: Scored & { readonly predictions: Predicted }) => Record<Extra, Metric | MatrixMetric>)
    | undefined;
}

export const CANNED_RULES: Rules<CannedOptions<never, never>> = {
  // The estimator checks these three.
  modelDir: is.anything,
  config: is.anything,
  warmStartFrom: is.anything,
  weightColumn: is.either(
    is.nonEmptyString,
    rule('a numeric column of one number', (value) => value instanceof NumericColumn && value.width === 1),
  ),
  lossReduction: is.oneOf('mean', 'sum_over_batch_size', 'sum'),
  l2Regularization: is.nonNegative,
  extraMetrics: is.function,
};

/** Biases, and batch normalization's scales and offsets, are vectors. */
function squaredWeights(scopes: readonly Scope[]): tf.Tensor {
  const matrices = scopes.flatMap(({ trainable }) => trainable).filter(({ rank }) => rank === 2);
  return tf.addN(matrices.map((matrix) => tf.sum(tf.square(matrix))));
}

/** Builds the options for `Estimator`. `owner` names the canned estimator in errors. */
export function cannedModel<Predicted extends Predictions, Own extends string, Extra extends string>(
  owner: string,
  towers: readonly Tower[],
  head: Head<Predicted, Own>,
  options: CannedOptions<Predicted, Extra>,
): EstimatorOptions<Own | Extra | 'average_loss', Predicted, Features, unknown, AnyParams> {
  const { modelDir, config, warmStartFrom, lossReduction, l2Regularization, extraMetrics } = options;
  const weightColumn = typeof options.weightColumn === 'string' ? numeric(options.weightColumn) : options.weightColumn;
  type MetricName = Own | Extra | 'average_loss';

  function modelFn({ mode, ...batch }: ModelArgs<Features, unknown>): EstimatorSpec<MetricName, Predicted> {
    const features = new TracedFeatures(owner, batch.features);
    const scopes = towers.map(({ name }) => new Scope(name));
    const shares = towers.map((tower, at) =>
      tower.logits(features, scopes[at]!, { units: head.units, training: mode === 'train' }),
    );
    const logits = shares.reduce((sum, share) => tf.add(sum, share));
    named('logits', logits);
    const predictions = head.predict(logits);
    if (mode === 'predict') return { predictions };

    const labels = head.readLabels(batch.labels);
    const weights = weightColumn
      ? joinColumns(features, [weightColumn], new Scope('head'))
      : tf.ones<tf.Rank.R2>([logits.shape[0], 1]);
    const losses = head.losses(logits, labels);
    const weighted = weightColumn ? tf.mul(losses, weights) : losses;
    const dataLoss = lossReduction === 'sum' ? tf.sum(weighted) : tf.mean(weighted);
    if (mode === 'eval') {
      const scored = { logits, labels, weights };
      const evalMetrics = {
        average_loss: mean(losses, { weights, direction: 'decrease' }),
        ...head.metrics(scored, predictions),
        ...extraMetrics?.({ ...scored, predictions }),
      };
      return { predictions, loss: dataLoss, evalMetrics: evalMetrics as Record<MetricName, Metric> };
    }

    const loss = l2Regularization ? tf.add(dataLoss, tf.mul(squaredWeights(scopes), l2Regularization)) : dataLoss;
    const updates = towers.map(({ optimizer }, at) => optimizer.minimize(loss, { variables: scopes[at]!.trainable }));
    return { predictions, loss, trainOp: updates.length === 1 ? updates[0] : group(...updates) };
  }

  return { modelFn, modelDir, config, warmStartFrom };
}
