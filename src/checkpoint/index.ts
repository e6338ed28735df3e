export { Checkpoint, type CheckpointContents, type SavedVariable } from './checkpoint.js';
export { CheckpointFolder, loadCheckpoint, type Retention } from './folder.js';
export { type QuantizeOptions, quantize } from './quantize.js';
