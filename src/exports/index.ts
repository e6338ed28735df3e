export type { OnnxPort } from './onnx/builder.js';
export type { OnnxSignature } from './onnx/model.js';
export {
  lookUp,
  type PredictionBatch,
  type PredictionRow,
  type Predictions,
  type PredictionValue,
  type VocabularyLookup,
} from './predictions.js';
export { loadPredictor, type Predictor, type PredictorOptions } from './predictor.js';
export { saveOnnx } from './save-onnx.js';
export type { WeightLocation } from './saved-weights.js';
