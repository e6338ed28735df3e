export * from './reporting/progress-bar.js';
