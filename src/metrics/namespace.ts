export { auc } from './auc.js';
export { confusionMatrix, f1 } from './confusion.js';
export {
  accuracy,
  mean,
  meanAbsoluteError,
  meanSquaredError,
  precision,
  recall,
  rootMeanSquaredError,
} from './means.js';
export { ndcgAtK, recallAtK } from './ranking.js';
