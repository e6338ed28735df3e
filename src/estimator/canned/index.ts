export type { ClassPrediction } from './classification.js';
export {
  DNNClassifier,
  DNNLinearCombinedClassifier,
  DNNLinearCombinedRegressor,
  DNNRegressor,
  LinearClassifier,
  LinearRegressor,
} from './estimators.js';
export type { RegressionPrediction } from './regression.js';
