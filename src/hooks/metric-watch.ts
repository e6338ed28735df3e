export * from './stopping/metric-watch.js';
