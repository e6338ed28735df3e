import { is, type Rule } from '../runtime/options.js';
import type { Engine, EngineFactory, EngineOptions } from './engine.js';

// Loaded on demand: a program pays only for the engine that it uses.
const ENGINES = {
  wasm: async (options) => (await import('./wasm/wasm-engine.js')).createWasmEngine(options),
  native: async (options) => (await import('#platform/engines/native/native-engine')).createNativeEngine(options),
  tfjs: async () => (await import('./tfjs/tfjs-engine.js')).createTfjsEngine(),
} satisfies Record<string, EngineFactory>;

/** `wasm` is the default, `native` runs on libtensorflow, and `tfjs` is the slow, obvious reference. */
export type EngineName = keyof typeof ENGINES;

/** An engine, as options name it. */
export type EngineChoice = EngineName | EngineFactory;

const ENGINE_NAMES = Object.keys(ENGINES) as EngineName[];

export const isEngineChoice: Rule = is.either(is.oneOf(...ENGINE_NAMES), is.function);

/** Makes an engine directly, such as to wrap it in an {@link EngineFactory} of your own. */
export function createEngine(choice: EngineChoice = 'wasm', options: EngineOptions = {}): Promise<Engine> {
  const create: EngineFactory = typeof choice === 'function' ? choice : ENGINES[choice];
  return create(options);
}
