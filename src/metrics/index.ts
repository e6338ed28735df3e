export type { Direction, MatrixMetric, Metric } from './metric.js';
/** Streaming metrics, for a model function's `evalMetrics`. */
export * as metrics from './namespace.js';
