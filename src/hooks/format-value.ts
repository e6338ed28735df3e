export * from './reporting/format-value.js';
