export {
  lookUp,
  type PredictionBatch,
  type PredictionRow,
  type Predictions,
  type PredictionValue,
  type VocabularyLookup,
} from './predictions.js';
export { loadPredictor, type Predictor } from './predictor.js';
