/**
 * `fit` for any TF.js model, and Keras's callbacks.
 *
 * @module hookstep/keras
 */

export { Callback } from './callback.js';
export { BackupAndRestore, type BackupAndRestoreOptions } from './callbacks/backup-and-restore.js';
export { CSVLogger, type CSVLoggerOptions } from './callbacks/csv-logger.js';
export { EarlyStopping, type EarlyStoppingOptions } from './callbacks/early-stopping.js';
export { History } from './callbacks/history.js';
export { LambdaCallback, type LambdaCallbackOptions } from './callbacks/lambda-callback.js';
export { LearningRateScheduler, type LearningRateSchedulerOptions } from './callbacks/learning-rate-scheduler.js';
export { ModelCheckpoint, type ModelCheckpointOptions } from './callbacks/model-checkpoint.js';
export { ProgbarLogger } from './callbacks/progbar-logger.js';
export { ReduceLROnPlateau, type ReduceLROnPlateauOptions } from './callbacks/reduce-lr-on-plateau.js';
export { RemoteMonitor, type RemoteMonitorOptions } from './callbacks/remote-monitor.js';
export { TensorBoard, type TensorBoardOptions } from './callbacks/tensorboard.js';
export { TerminateOnNaN } from './callbacks/terminate-on-nan.js';
export type { ModelData } from './data/batches.js';
export type { CallbackParams, Logs, PredictLogs } from './events.js';
export { type ExportModelOptions, exportModel } from './export-model.js';
export { type FindLearningRateArgs, findLearningRate, type LearningRateCurve } from './find-learning-rate.js';
export { type FitArgs, type FitDatasetArgs, fit, fitDataset, type TrainOnBatchArgs, trainOnBatch } from './fit.js';
export {
  type EvaluateArgs,
  type EvaluateDatasetArgs,
  evaluate,
  evaluateDataset,
  type PredictArgs,
  predict,
} from './inference.js';
export type { CallbackLike } from './listeners.js';
export type { MetricFunction } from './model/compiled-model.js';
export { loadModel, type SaveModelOptions, saveModel } from './model-files.js';
export { type LoadWeightsOptions, loadWeights } from './weights-file.js';
