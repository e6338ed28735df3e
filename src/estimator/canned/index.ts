export type { ClassPrediction } from './classification.js';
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
export type { RegressionPrediction } from './regression.js';
export type { CombinedOptions, DnnOptions, LinearOptions } from './towers.js';
