export type { CategoricalColumn, FeatureColumn } from './column.js';
/** Feature columns, and the layers that turn them into a model's input. */
export * as columns from './namespace.js';
export type { NumericColumn } from './numeric.js';
export type { Features } from './traced-features.js';
