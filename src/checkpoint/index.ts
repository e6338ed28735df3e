export type { Checkpoint, SavedCheckpoint, SavedVariable } from './checkpoint.js';
export { CheckpointFolder, loadCheckpoint } from './folder.js';
export { quantize } from './quantize.js';
