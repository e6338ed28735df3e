export { auc } from './auc.js';
export {
  accuracy,
  mean,
  meanAbsoluteError,
  meanSquaredError,
  precision,
  recall,
  recallAtK,
  rootMeanSquaredError,
} from './means.js';
