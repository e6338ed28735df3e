export * from './resuming/killed-call.js';
