export type { ConfiguredEngine, EngineChoice, EngineName } from './create-engine.js';
export { type NativeEngineOptions, nativeEngine } from './native/options.js';
