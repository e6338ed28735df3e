export * from './canned/index.js';
export * from './columns/index.js';
export type { CheckpointChoice } from './core.js';
export type { DryRunOptions, DryRunResult } from './dry-run.js';
export {
  type CommonEstimatorOptions,
  Estimator,
  type EstimatorOptions,
  type EvaluateOptions,
  type PredictOptions,
  type Scores,
} from './estimator.js';
export type { EvalSpec } from './eval-job.js';
export { type EvaluationListener, evaluationsOf, type ListenerContext, type PastEvaluation } from './evaluator-hook.js';
export type { ExportOptions } from './exports/export-model.js';
export {
  BestExporter,
  type BestExporterOptions,
  type ExportContext,
  type Exporter,
  type ExporterOptions,
  FinalExporter,
  LatestExporter,
} from './exports/exporters.js';
export { loadPredictor, type Predictor, type PredictorOptions } from './exports/predictor.js';
export { EstimatorHookFactory, type EstimatorHooks } from './hook-lists.js';
export type { EstimatorInput, InputArgs } from './inputs.js';
export type { EstimatorSpec, ModelArgs } from './model-function.js';
export {
  lookUp,
  type PredictionBatch,
  type PredictionRow,
  type Predictions,
  type PredictionValue,
  type VocabularyLookup,
} from './predictions.js';
export { RunConfig, type RunConfigOptions } from './run-config.js';
export {
  type TrainAndEvaluateOptions,
  type TrainAndEvaluateResult,
  type TrainSpec,
  trainAndEvaluate,
} from './train-and-evaluate.js';
export type { TrainOptions, TrainResult } from './training.js';
export type { WarmStartSettings } from './warm-start.js';
