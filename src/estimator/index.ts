export * from './canned/index.js';
export type { DryRunResult } from './dry-run.js';
export {
  type CommonEstimatorOptions,
  Estimator,
  EstimatorHookFactory,
  type EstimatorHooks,
  type EstimatorOptions,
  type EstimatorSpec,
  type Scores,
} from './estimator.js';
export type { EvalSpec } from './evaluations/eval-job.js';
export type { EvaluationListener, ListenerContext } from './evaluations/listeners.js';
export {
  BestExporter,
  type BestExporterOptions,
  type ExportContext,
  type Exporter,
  type ExporterOptions,
  FinalExporter,
  LatestExporter,
} from './exports/exporters.js';
export type { EstimatorInput, InputArgs } from './inputs.js';
export type { ModelArgs } from './model-function.js';
export { RunConfig, type RunConfigOptions } from './run-config.js';
export { type TrainAndEvaluateResult, type TrainSpec, trainAndEvaluate } from './train-and-evaluate.js';
export type { TrainResult } from './training.js';
export type { WarmStartSettings } from './warm-start.js';
