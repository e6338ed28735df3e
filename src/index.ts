/**
 * Sessions and hooks, the Estimator, input, optimizers, metrics and exports.
 *
 * @module hookstep
 */

// Each folder's index names what it makes public.
export * from './checkpoint/index.js';
export * from './columns/index.js';
export * from './data/index.js';
export * from './engines/index.js';
export * from './estimator/index.js';
export * from './exports/index.js';
export * from './hooks/index.js';
export * from './metrics/index.js';
export * from './optimizers/index.js';
export * from './run/index.js';
export * from './runtime/index.js';
export * from './session/index.js';
export * from './sinks/index.js';
export * from './trace/index.js';
export * from './tuning/index.js';
