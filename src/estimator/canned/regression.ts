// The head of regressors: squared error, on labels that may be standardised.
import * as tf from '@tensorflow/tfjs';
import { isFinite32, isScale } from '../../columns/numeric.js';
import { mean, meanAbsoluteError, rootMeanSquaredError } from '../../metrics/means.js';
import type { Metric } from '../../metrics/metric.js';
import { DataError } from '../../runtime/errors.js';
import { checkOptions, is, type Rules } from '../../runtime/options.js';
import { describeValue } from '../../runtime/wording.js';
import { encodeLabels, type Head, type Scored } from './head.js';

/** The options that all regressors share. */
export interface RegressionOptions {
  /** How many numbers a label has. The default is 1. */
  readonly labelDimension?: number | undefined;
  /**
   * Standardises the labels. The model learns `(label - mean) / std`, and the loss is in those units. Predictions and
   * other metrics are in the label's original units.
   */
  readonly labelScale?: { readonly mean: number; readonly std: number } | undefined;
}

export const REGRESSION_RULES: Rules<RegressionOptions> = { labelDimension: is.positiveInteger, labelScale: is.object };

/** What a regressor predicts for one example. */
export interface RegressionPrediction {
  /** `labelDimension` numbers, in the label's units. */
  predictions: number[];
}

/** A batch of {@link RegressionPrediction}s, inside the graph. */
export type RegressionTensors = { readonly predictions: tf.Tensor2D };

/** The names of a regressor's built-in metrics. */
export type RegressionMetric = 'rmse' | 'mae' | 'r2' | 'label/mean' | 'prediction/mean';

/** The share of the labels' variance that is explained, over all their dimensions. NaN if they do not vary. */
function rSquared({ logits, weights }: Scored, standardised: tf.Tensor2D): Metric {
  const total = (values: tf.Tensor): tf.Tensor => tf.sum(tf.mul(values, weights), 0);
  const metric: Metric<'weight' | 'sums' | 'squares' | 'errors'> = {
    sums: {
      weight: tf.sum(weights),
      sums: total(standardised),
      squares: total(tf.square(standardised)),
      errors: total(tf.squaredDifference(logits, standardised)),
    },
    direction: 'increase',
    result({ weight, sums, squares, errors }) {
      const spread = squares.reduce((sum, each, at) => sum + each - sums[at]! ** 2 / weight[0]!, 0);
      return spread > 0 ? 1 - errors.reduce((sum, each) => sum + each) / spread : Number.NaN;
    },
  };
  return metric;
}

export function regressionHead(owner: string, options: RegressionOptions): Head<RegressionTensors, RegressionMetric> {
  const { labelDimension = 1, labelScale = { mean: 0, std: 1 } } = options;
  checkOptions(`${owner}: "labelScale"`, labelScale, { mean: is.required(isFinite32), std: is.required(isScale) });
  const standardise = (labels: tf.Tensor2D): tf.Tensor2D => tf.div(tf.sub(labels, labelScale.mean), labelScale.std);

  function readLabel(label: number | string): number {
    if (Number.isFinite(label)) return label as number;
    const remedy =
      typeof label === 'string' ? 'For classes, use a classifier.' : 'Leave out the rows that have no label.';
    throw new DataError(`${owner} needs finite numbers as labels, but got ${describeValue(label)}. ${remedy}`);
  }

  return {
    units: labelDimension,
    readLabels: (labels) => encodeLabels(owner, labels, labelDimension, readLabel),
    predict: (logits) => ({ predictions: tf.add(tf.mul(logits, labelScale.std), labelScale.mean) }),
    losses: (logits, labels) => tf.squaredDifference(logits, standardise(labels)),
    metrics(batch, { predictions }) {
      const { labels, weights } = batch;
      return {
        rmse: rootMeanSquaredError(labels, predictions, { weights }),
        mae: meanAbsoluteError(labels, predictions, { weights }),
        r2: rSquared(batch, standardise(labels)),
        'label/mean': mean(labels, { weights }),
        'prediction/mean': mean(predictions, { weights }),
      };
    },
  };
}
