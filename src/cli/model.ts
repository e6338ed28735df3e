// Builds the canned estimator that a recipe describes.
import * as tf from '@tensorflow/tfjs';
import {
  type CategoricalColumn,
  type ClassifierOptions,
  type CommonEstimatorOptions,
  columns,
  DNNClassifier,
  DNNLinearCombinedClassifier,
  DNNLinearCombinedRegressor,
  DNNRegressor,
  type Estimator,
  type FeatureColumn,
  LinearClassifier,
  LinearRegressor,
  metrics,
  type Optimizer,
  optimizers,
} from '../index.js';
import { MONTH_PART_NAMES, MONTH_PARTS } from './month.js';
import { type Cycle, type Feature, type NumericFeature, positiveClassOf, type Recipe } from './recipe.js';

/** Past this many categories, a column is embedded rather than given an input for each. */
export const MOST_ONE_HOT = 32;
export const EMBEDDING_DIMENSION = 16;
/** The initial values are small, so that a rarely seen category has little effect rather than a random one. */
const EMBEDDING_SPREAD = 0.05;
/** The average of about the last hundred steps scores better than any one of them, and varies less. */
const AVERAGING_DECAY = 0.99;
/**
 * Where a feature has no `clip`, as in the first version, a network beside a linear part is clipped at this many
 * deviations.
 */
const OUTLIER_DEVIATIONS = 5;
/** The linear part learns faster, so that the network is left with only what a line cannot explain. */
const WIDE_RATE_FACTOR = 2.5;

/**
 * The cycles of a date, in days. One is tried only if the dates span `leastSpan`. Stored models depend on the other
 * fields.
 */
export const CYCLES: Readonly<Record<Cycle, { period: number; harmonics: number; floor: boolean; leastSpan: number }>> =
  {
    hour: { period: 1, harmonics: 6, floor: false, leastSpan: 2 },
    weekday: { period: 7, harmonics: 3, floor: true, leastSpan: 14 },
    season: { period: 365.2425, harmonics: 6, floor: false, leastSpan: 300 },
  };

/**
 * The columns of a number or a date. Their names put those of one kind side by side, where they are computed together.
 */
function numberColumns(feature: NumericFeature, defaultClip?: [number, number]): FeatureColumn[] {
  const {
    name,
    key,
    mean,
    std,
    hasGaps,
    clip = defaultClip,
    boundaries,
    cycles = [],
    inMonth = {},
    origin = 0,
  } = feature;
  const scaled = { name: key, mean, std, defaultValue: mean, clip };
  const days = columns.numeric(name, { name: key, defaultValue: mean });
  return [
    columns.numeric(name, { ...scaled, flagMissing: hasGaps }),
    ...(boundaries
      ? [columns.piecewiseLinear(columns.numeric(name, scaled), { name: `in_pieces/${key}`, boundaries })]
      : []),
    ...cycles.map((cycle) => {
      const { period, harmonics, floor } = CYCLES[cycle];
      return columns.periodic(days, { name: `in_cycles/${key}/${cycle}`, period, harmonics, floor });
    }),
    ...MONTH_PART_NAMES.flatMap((part) => {
      const steps = inMonth[part];
      if (!steps) return [];
      const normalizerFn = MONTH_PARTS[part].inGraph;
      const position = columns.numeric(name, { name: key, defaultValue: mean, mean: -origin, normalizerFn });
      return [columns.piecewiseLinear(position, { name: `in_month/${key}/${part}`, boundaries: steps })];
    }),
  ];
}

/** A bucket for each code. A number between two codes lands in a bucket that is never trained, and has little effect. */
function codeColumns({ name, key, codes }: NumericFeature): CategoricalColumn[] {
  if (!codes) return [];
  const boundaries = [...new Set(codes.flatMap((code) => [code, code + 1]).map(Math.fround))];
  return [columns.bucketized(columns.numeric(name, { name: `in_codes/${key}` }), { boundaries })];
}

const vocabularyOf = ({ name, key, vocabulary }: Exclude<Feature, NumericFeature>) =>
  columns.vocabulary(name, { name: key, vocabularyList: vocabulary });

const linearColumnsOf = (feature: Feature): FeatureColumn[] =>
  feature.kind === 'numeric' ? [...numberColumns(feature), ...codeColumns(feature)] : [vocabularyOf(feature)];

function denseOf(column: CategoricalColumn): FeatureColumn {
  if (column.numBuckets <= MOST_ONE_HOT) return columns.indicator(column);
  const initializer = (shape: [number, number]) => tf.randomUniform(shape, -EMBEDDING_SPREAD, EMBEDDING_SPREAD);
  return columns.embedding(column, { dimension: EMBEDDING_DIMENSION, initializer });
}

const denseColumnsOf = (feature: Feature, defaultClip?: [number, number]): FeatureColumn[] =>
  feature.kind === 'numeric'
    ? [...numberColumns(feature, defaultClip), ...codeColumns(feature).map(denseOf)]
    : [denseOf(vocabularyOf(feature))];

const averaged = (optimizer: Optimizer): Optimizer =>
  optimizers.chain(optimizer, optimizers.averageWeights({ decay: AVERAGING_DECAY }));

type ExtraMetrics = NonNullable<ClassifierOptions<string>['extraMetrics']>;

/** A canned classifier treats its second class as positive. These metrics treat the first as positive instead. */
const metricsOfFirstClass: ExtraMetrics = ({ labels, logits }) => {
  const isFirst = tf.sub(1, labels);
  const probability = tf.sigmoid(tf.neg(logits));
  const isPredicted = tf.cast(tf.lessEqual(logits, 0), 'float32');
  return {
    precision: metrics.precision(isFirst, isPredicted),
    recall: metrics.recall(isFirst, isPredicted),
    auc_precision_recall: metrics.auc(isFirst, probability, { curve: 'PR' }),
    'label/mean': metrics.mean(isFirst),
    'prediction/mean': metrics.mean(probability),
  };
};

/** `moreMetrics` are for a classifier. */
export function createEstimator(
  { label, features, model }: Recipe,
  options: CommonEstimatorOptions,
  moreMetrics?: ExtraMetrics,
): Estimator<string> {
  const { kind, hidden, dropout, learningRate, weightDecay } = model;
  const linearColumns = features.flatMap(linearColumnsOf);
  // `sqrtn` keeps a long text from outweighing a short one.
  const sparseCombiner = features.some((feature) => feature.kind === 'words') ? ('sqrtn' as const) : undefined;
  const dnnOptimizer = averaged(optimizers.adamw({ learningRate, weightDecay }));
  const classes = label.kind === 'categorical' && {
    labelVocabulary: label.vocabulary,
    extraMetrics: ((batch) => ({
      ...(positiveClassOf(label) === label.vocabulary[0] && metricsOfFirstClass(batch)),
      ...moreMetrics?.(batch),
    })) satisfies ExtraMetrics,
  };
  const scale = label.kind === 'numeric' && { labelScale: { mean: label.mean, std: label.std } };

  if (kind === 'linear') {
    const linear = {
      ...options,
      featureColumns: linearColumns,
      sparseCombiner,
      optimizer: averaged(optimizers.lazyAdam({ learningRate })),
    };
    return classes ? new LinearClassifier({ ...linear, ...classes }) : new LinearRegressor({ ...linear, ...scale });
  }
  if (kind === 'dnn') {
    const dnn = {
      ...options,
      featureColumns: features.flatMap((feature) => denseColumnsOf(feature)),
      hiddenUnits: hidden,
      dropout,
      optimizer: dnnOptimizer,
    };
    return classes ? new DNNClassifier({ ...dnn, ...classes }) : new DNNRegressor({ ...dnn, ...scale });
  }
  const both = {
    ...options,
    linearFeatureColumns: linearColumns,
    linearSparseCombiner: sparseCombiner,
    linearOptimizer: averaged(optimizers.lazyAdam({ learningRate: WIDE_RATE_FACTOR * learningRate })),
    dnnFeatureColumns: features.flatMap((feature) =>
      denseColumnsOf(feature, [-OUTLIER_DEVIATIONS, OUTLIER_DEVIATIONS]),
    ),
    dnnHiddenUnits: hidden,
    dnnDropout: dropout,
    dnnOptimizer,
  };
  return classes
    ? new DNNLinearCombinedClassifier({ ...both, ...classes })
    : new DNNLinearCombinedRegressor({ ...both, ...scale });
}
