export { files } from '../../src/checkpoint/files.browser.js';
export { CheckpointFolder, loadCheckpoint } from '../../src/checkpoint/index.js';
export { checkpointAt, richCheckpoint } from '../checkpoint/samples.js';
