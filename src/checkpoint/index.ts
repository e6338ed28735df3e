export type { Checkpoint, SavedVariable } from './checkpoint.js';
export { CheckpointFolder, loadCheckpoint } from './folder.js';
export { type QuantizeOptions, quantize } from './quantize.js';
