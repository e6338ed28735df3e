export type { Node as GraphNode } from '../graph/graph.js';
export { createEngine, type EngineChoice, type EngineName } from './create-engine.js';
export type { Engine, EngineFactory, EngineOptions, OpTiming, Program } from './engine.js';
export { type NativeEngineOptions, nativeEngine } from './native/options.js';
