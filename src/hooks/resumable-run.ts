export * from './resuming/resumable-run.js';
