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
  type Optimizer,
  optimizers,
} from '../index.js';
import type { Feature, Recipe } from './recipe.js';

/** Past this many categories, a column is embedded rather than given an input for each. */
export const MOST_ONE_HOT = 32;
export const EMBEDDING_DIMENSION = 16;
/** Small, so that a category which has been seen a few times says little, rather than something random. */
const EMBEDDING_SPREAD = 0.05;
/** The average of about the last hundred steps scores better than any one of them, and varies less. */
const AVERAGING_DECAY = 0.99;
/** Beside a linear part, which extrapolates well, the network is spared what lies further out than this many deviations. */
const OUTLIER_DEVIATIONS = 5;
/** The linear part learns faster, so that the network is left with only what a line cannot explain. */
const WIDE_RATE_FACTOR = 2.5;

/** As a linear model takes it. */
function plainColumn(feature: Feature, clip?: [number, number]) {
  const { name: key, key: name } = feature;
  if (feature.kind === 'categorical') return columns.vocabulary(key, { name, vocabularyList: feature.vocabulary });
  const { mean, std, hasGaps } = feature;
  return columns.numeric(key, { name, mean, std, defaultValue: mean, flagMissing: hasGaps, clip });
}

function denseColumn(feature: Feature, clip?: [number, number]) {
  const column = plainColumn(feature, clip);
  if (!('numBuckets' in column)) return column;
  if (column.numBuckets <= MOST_ONE_HOT) return columns.indicator(column);
  const initializer = (shape: [number, number]) => tf.randomUniform(shape, -EMBEDDING_SPREAD, EMBEDDING_SPREAD);
  return columns.embedding(column, { dimension: EMBEDDING_DIMENSION, initializer });
}

const averaged = (optimizer: Optimizer): Optimizer =>
  optimizers.chain(optimizer, optimizers.averageWeights({ decay: AVERAGING_DECAY }));

export function createEstimator(
  { label, features, model }: Recipe,
  options: CommonEstimatorOptions,
): Estimator<string> {
  const { kind, hidden, dropout, learningRate, weightDecay } = model;
  const linearColumns = features.map((feature) => plainColumn(feature));
  const dnnOptimizer = averaged(optimizers.adamw({ learningRate, weightDecay }));
  const classes = label.kind === 'categorical' && { labelVocabulary: label.vocabulary };
  const scale = label.kind === 'numeric' && { labelScale: { mean: label.mean, std: label.std } };

  if (kind === 'linear') {
    const linear = {
      ...options,
      featureColumns: linearColumns,
      optimizer: averaged(optimizers.lazyAdam({ learningRate })),
    };
    return classes ? new LinearClassifier({ ...linear, ...classes }) : new LinearRegressor({ ...linear, ...scale });
  }
  if (kind === 'dnn') {
    const dnn = {
      ...options,
      featureColumns: features.map((feature) => denseColumn(feature)),
      hiddenUnits: hidden,
      dropout,
      optimizer: dnnOptimizer,
    };
    return classes ? new DNNClassifier({ ...dnn, ...classes }) : new DNNRegressor({ ...dnn, ...scale });
  }
  const both = {
    ...options,
    linearFeatureColumns: linearColumns,
    linearOptimizer: averaged(optimizers.lazyAdam({ learningRate: WIDE_RATE_FACTOR * learningRate })),
    dnnFeatureColumns: features.map((feature) => denseColumn(feature, [-OUTLIER_DEVIATIONS, OUTLIER_DEVIATIONS])),
    dnnHiddenUnits: hidden,
    dnnDropout: dropout,
    dnnOptimizer,
  };
  return classes
    ? new DNNLinearCombinedClassifier({ ...both, ...classes })
    : new DNNLinearCombinedRegressor({ ...both, ...scale });
}
