export type { ClassificationMetric, ClassPrediction } from './classification.js';
export {
  type ClassifierOptions,
  DNNClassifier,
  DNNLinearCombinedClassifier,
  DNNLinearCombinedRegressor,
  DNNRegressor,
  LinearClassifier,
  LinearRegressor,
  type RegressorOptions,
} from './estimators.js';
export type { RegressionMetric, RegressionPrediction } from './regression.js';
export type { CombinedOptions, DnnOptions, LinearOptions } from './towers.js';
