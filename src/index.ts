// Each folder's index names what it makes public.
export * from './runtime/index.js';
