export type { TextValue } from './columns.js';
export { Dataset, type ShuffleOptions } from './dataset.js';
export type { InputSource } from './input.js';
export type { BatchOptions, Padding } from './stack.js';
