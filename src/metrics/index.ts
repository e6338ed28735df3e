export type { Direction, Metric } from './metric.js';
/** Streaming metrics, for a model function's `evalMetrics`. */
export * as metrics from './namespace.js';
