// The six canned estimators: a linear, DNN or combined model, each as a classifier and as a regressor.

import type { Features } from '../../columns/traced-features.js';
import { checkOptions } from '../../runtime/options.js';
import { Estimator } from '../estimator.js';
import { CANNED_RULES, type CannedOptions, cannedModel } from './canned-model.js';
import {
  CLASSIFICATION_RULES,
  type ClassificationMetric,
  type ClassificationOptions,
  type ClassTensors,
  classificationHead,
} from './classification.js';
import {
  REGRESSION_RULES,
  type RegressionMetric,
  type RegressionOptions,
  type RegressionTensors,
  regressionHead,
} from './regression.js';
import {
  type Architecture,
  COMBINED,
  type CombinedOptions,
  DNN,
  type DnnOptions,
  LINEAR,
  type LinearOptions,
} from './towers.js';

/** The options of every canned classifier, in addition to those of its model. */
export type ClassifierOptions<Extra extends string = never, Classes extends number = number> = CannedOptions<
  ClassTensors,
  Extra
> &
  ClassificationOptions<Classes>;

/** The options of every canned regressor, in addition to those of its model. */
export type RegressorOptions<Extra extends string = never> = CannedOptions<RegressionTensors, Extra> &
  RegressionOptions;

abstract class Classifier<Extra extends string, Classes extends number, Own extends object> extends Estimator<
  ClassificationMetric<Classes> | 'average_loss' | Extra,
  ClassTensors,
  Features,
  unknown
> {
  constructor(owner: string, { rules, towers }: Architecture<Own>, options: Own & ClassifierOptions<Extra, Classes>) {
    checkOptions<object>(owner, options, { ...rules, ...CLASSIFICATION_RULES, ...CANNED_RULES });
    super(cannedModel(owner, towers(owner, options), classificationHead(owner, options), options));
  }
}

abstract class Regressor<Extra extends string, Own extends object> extends Estimator<
  RegressionMetric | 'average_loss' | Extra,
  RegressionTensors,
  Features,
  unknown
> {
  constructor(owner: string, { rules, towers }: Architecture<Own>, options: Own & RegressorOptions<Extra>) {
    checkOptions<object>(owner, options, { ...rules, ...REGRESSION_RULES, ...CANNED_RULES });
    super(cannedModel(owner, towers(owner, options), regressionHead(owner, options), options));
  }
}

/**
 * Logistic regression over any feature columns.
 *
 * @example
 * const classifier = new LinearClassifier({
 *   featureColumns: [columns.numeric('age'), columns.hashBucket('city', { hashBucketSize: 1000 })],
 *   labelVocabulary: ['no', 'yes'],
 * });
 * await classifier.train(training.shuffle().batch(32).repeat(), { maxSteps: 1000 });
 * const { accuracy } = await classifier.evaluate(heldOut.batch(256));
 */
export class LinearClassifier<Extra extends string = never, Classes extends number = number> extends Classifier<
  Extra,
  Classes,
  LinearOptions
> {
  constructor(options: LinearOptions & ClassifierOptions<Extra, Classes>) {
    super('LinearClassifier', LINEAR, options);
  }
}

/**
 * Linear regression over any feature columns.
 *
 * @example
 * const regressor = new LinearRegressor({ featureColumns: [columns.numeric('area', { mean: 80, std: 30 })] });
 * await regressor.train(training.shuffle().batch(32).repeat(), { maxSteps: 1000 });
 * const { rmse } = await regressor.evaluate(heldOut.batch(256));
 */
export class LinearRegressor<Extra extends string = never> extends Regressor<Extra, LinearOptions> {
  constructor(options: LinearOptions & RegressorOptions<Extra>) {
    super('LinearRegressor', LINEAR, options);
  }
}

/**
 * A classifier made of fully connected layers.
 *
 * @example
 * const classifier = new DNNClassifier({
 *   featureColumns: [columns.numeric('length'), columns.numeric('width')],
 *   hiddenUnits: [32, 16],
 *   nClasses: 3,
 *   modelDir: 'runs/iris',
 * });
 * await classifier.train(training.shuffle().batch(32).repeat(), { maxSteps: 1000 });
 * for await (const { classId } of classifier.predict(heldOut.batch(256))) console.log(classId);
 */
export class DNNClassifier<Extra extends string = never, Classes extends number = number> extends Classifier<
  Extra,
  Classes,
  DnnOptions
> {
  constructor(options: DnnOptions & ClassifierOptions<Extra, Classes>) {
    super('DNNClassifier', DNN, options);
  }
}

/**
 * A regressor made of fully connected layers.
 *
 * @example
 * const regressor = new DNNRegressor({
 *   featureColumns: [columns.numeric('area', { mean: 80, std: 30 })],
 *   hiddenUnits: [64, 32],
 *   labelScale: { mean: 300_000, std: 100_000 },
 * });
 * await regressor.train(training.shuffle().batch(32).repeat(), { maxSteps: 1000 });
 */
export class DNNRegressor<Extra extends string = never> extends Regressor<Extra, DnnOptions> {
  constructor(options: DnnOptions & RegressorOptions<Extra>) {
    super('DNNRegressor', DNN, options);
  }
}

/**
 * A wide and deep classifier, which adds the logits of a linear model to those of a network.
 *
 * @example
 * const city = columns.hashBucket('city', { hashBucketSize: 1000 });
 * const classifier = new DNNLinearCombinedClassifier({
 *   linearFeatureColumns: [city],
 *   dnnFeatureColumns: [columns.numeric('age'), columns.embedding(city, { dimension: 8 })],
 *   dnnHiddenUnits: [64, 32],
 * });
 */
export class DNNLinearCombinedClassifier<
  Extra extends string = never,
  Classes extends number = number,
> extends Classifier<Extra, Classes, CombinedOptions> {
  constructor(options: CombinedOptions & ClassifierOptions<Extra, Classes>) {
    super('DNNLinearCombinedClassifier', COMBINED, options);
  }
}

/**
 * A wide and deep regressor, which adds the output of a linear model to that of a network.
 *
 * @example
 * const regressor = new DNNLinearCombinedRegressor({
 *   linearFeatureColumns: [columns.hashBucket('city', { hashBucketSize: 1000 })],
 *   dnnFeatureColumns: [columns.numeric('area', { mean: 80, std: 30 })],
 *   dnnHiddenUnits: [64, 32],
 * });
 */
export class DNNLinearCombinedRegressor<Extra extends string = never> extends Regressor<Extra, CombinedOptions> {
  constructor(options: CombinedOptions & RegressorOptions<Extra>) {
    super('DNNLinearCombinedRegressor', COMBINED, options);
  }
}
