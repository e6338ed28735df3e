// Builds the canned estimator that a recipe describes.
import * as tf from '@tensorflow/tfjs';
import {
  type CommonEstimatorOptions,
  columns,
  DNNClassifier,
  DNNLinearCombinedClassifier,
  DNNLinearCombinedRegressor,
  DNNRegressor,
  type Estimator,
  LinearClassifier,
  LinearRegressor,
  optimizers,
} from '../index.js';
import type { Feature, Recipe } from './recipe.js';

/** Past this many categories, a column is embedded rather than given an input for each. */
export const MOST_ONE_HOT = 32;
const EMBEDDING_DIMENSION = 16;
/** Small, so that a category which has been seen a few times says little, rather than something random. */
const EMBEDDING_SPREAD = 0.05;
/** The average of about the last hundred steps scores better than any one of them, and varies less. */
const AVERAGING_DECAY = 0.99;

/** As a linear model takes it. */
function plainColumn(feature: Feature) {
  const { name: key, key: name } = feature;
  if (feature.kind === 'categorical') return columns.vocabulary(key, { name, vocabularyList: feature.vocabulary });
  const { mean, std, hasGaps } = feature;
  return columns.numeric(key, { name, mean, std, defaultValue: mean, flagMissing: hasGaps });
}

function denseColumn(feature: Feature) {
  const column = plainColumn(feature);
  if (!('numBuckets' in column)) return column;
  if (column.numBuckets <= MOST_ONE_HOT) return columns.indicator(column);
  const initializer = (shape: [number, number]) => tf.randomUniform(shape, -EMBEDDING_SPREAD, EMBEDDING_SPREAD);
  return columns.embedding(column, { dimension: EMBEDDING_DIMENSION, initializer });
}

/** Buckets let the wide part bend to a column of numbers. */
function wideColumn(feature: Feature) {
  if (feature.kind === 'categorical') return plainColumn(feature);
  return columns.bucketized(columns.numeric(feature.name, { name: feature.key }), { boundaries: feature.quantiles });
}

export function createEstimator(
  { label, features, model }: Recipe,
  options: CommonEstimatorOptions,
): Estimator<string> {
  const { kind, hidden, dropout, learningRate } = model;
  const optimizer = () =>
    optimizers.chain(optimizers.lazyAdam({ learningRate }), optimizers.averageWeights({ decay: AVERAGING_DECAY }));
  const classes = label.kind === 'categorical' && { labelVocabulary: label.vocabulary };
  const scale = label.kind === 'numeric' && { labelScale: { mean: label.mean, std: label.std } };

  if (kind === 'linear') {
    const linear = { ...options, featureColumns: features.map(plainColumn), optimizer: optimizer() };
    return classes ? new LinearClassifier({ ...linear, ...classes }) : new LinearRegressor({ ...linear, ...scale });
  }
  if (kind === 'dnn') {
    const dnn = {
      ...options,
      featureColumns: features.map(denseColumn),
      hiddenUnits: hidden,
      dropout,
      optimizer: optimizer(),
    };
    return classes ? new DNNClassifier({ ...dnn, ...classes }) : new DNNRegressor({ ...dnn, ...scale });
  }
  const both = {
    ...options,
    linearFeatureColumns: features.map(wideColumn),
    linearOptimizer: optimizer(),
    dnnFeatureColumns: features.map(denseColumn),
    dnnHiddenUnits: hidden,
    dnnDropout: dropout,
    dnnOptimizer: optimizer(),
  };
  return classes
    ? new DNNLinearCombinedClassifier({ ...both, ...classes })
    : new DNNLinearCombinedRegressor({ ...both, ...scale });
}
