export { GraphiteSink, type GraphiteSinkOptions } from './graphite/graphite-sink.js';
export { MemorySink, type MemorySinkOptions } from './memory-sink.js';
export { MlflowSink, type MlflowSinkOptions } from './mlflow/mlflow-sink.js';
export type { RunLog } from './run-log/run-history.js';
export { readRunLog } from './run-log/run-log-reader.js';
export type { Curve } from './run-log/series.js';
export type { LoggedEvaluation, LoggedExport, RunOutcome, RunStart, Sink } from './sink.js';
export { TensorBoardSink, type TensorBoardSinkOptions } from './tensorboard/tensorboard-sink.js';
export type { Outlet, ParamValue, Pixels, Scalars, SessionWriter, Writer } from './writer.js';
