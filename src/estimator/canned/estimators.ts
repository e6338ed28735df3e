// The six canned estimators: each kind of tower under each kind of head.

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

/** What every canned classifier takes, beside its model's own options. */
export type ClassifierOptions<Extra extends string = never, Classes extends number = number> = CannedOptions<
  ClassTensors,
  Extra
> &
  ClassificationOptions<Classes>;

/** What every canned regressor takes, beside its model's own options. */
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

/** Logistic regression over any feature columns. */
export class LinearClassifier<Extra extends string = never, Classes extends number = number> extends Classifier<
  Extra,
  Classes,
  LinearOptions
> {
  constructor(options: LinearOptions & ClassifierOptions<Extra, Classes>) {
    super('LinearClassifier', LINEAR, options);
  }
}

/** Linear regression over any feature columns. */
export class LinearRegressor<Extra extends string = never> extends Regressor<Extra, LinearOptions> {
  constructor(options: LinearOptions & RegressorOptions<Extra>) {
    super('LinearRegressor', LINEAR, options);
  }
}

/** A classifier of fully connected layers. */
export class DNNClassifier<Extra extends string = never, Classes extends number = number> extends Classifier<
  Extra,
  Classes,
  DnnOptions
> {
  constructor(options: DnnOptions & ClassifierOptions<Extra, Classes>) {
    super('DNNClassifier', DNN, options);
  }
}

/** A regressor of fully connected layers. */
export class DNNRegressor<Extra extends string = never> extends Regressor<Extra, DnnOptions> {
  constructor(options: DnnOptions & RegressorOptions<Extra>) {
    super('DNNRegressor', DNN, options);
  }
}

/** A wide and deep classifier: the logits of a linear model and of a network, added. */
export class DNNLinearCombinedClassifier<
  Extra extends string = never,
  Classes extends number = number,
> extends Classifier<Extra, Classes, CombinedOptions> {
  constructor(options: CombinedOptions & ClassifierOptions<Extra, Classes>) {
    super('DNNLinearCombinedClassifier', COMBINED, options);
  }
}

/** A wide and deep regressor: the outputs of a linear model and of a network, added. */
export class DNNLinearCombinedRegressor<Extra extends string = never> extends Regressor<Extra, CombinedOptions> {
  constructor(options: CombinedOptions & RegressorOptions<Extra>) {
    super('DNNLinearCombinedRegressor', COMBINED, options);
  }
}
