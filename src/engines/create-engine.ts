// Creates the engine that the option `engine` names.
import { is, type Rule, rule } from '../runtime/options.js';
import type { Engine, EngineFactory, EngineOptions } from './engine.js';

/**
 * `cpu`, the default, generates machine code where it can and WebAssembly elsewhere. `wasm` is the same engine with
 * WebAssembly alone. `native` runs on libtensorflow, and `tfjs` is the slow reference.
 */
export type EngineName = 'cpu' | 'wasm' | 'native' | 'tfjs';

export const DEFAULT_ENGINE: EngineName = 'cpu';

/** An engine with options of its own, as `nativeEngine()` returns. It is accepted wherever an engine's name is. */
export class ConfiguredEngine {
  readonly #create: EngineFactory;

  /** @internal */
  constructor(create: EngineFactory) {
    this.#create = create;
  }

  /** @internal */
  create(options: EngineOptions): Promise<Engine> {
    return this.#create(options);
  }
}

/** The values that the option `engine` accepts. */
export type EngineChoice = EngineName | ConfiguredEngine;

// Engines are loaded on demand, so an application pays only for the one that it uses.
const ENGINES: Readonly<Record<EngineName, EngineFactory>> = {
  cpu: async (options) => (await import('./cpu/cpu-engine.js')).createCpuEngine(options),
  wasm: async (options) => (await import('./cpu/cpu-engine.js')).createWasmEngine(options),
  native: async (options) => (await import('#platform/engines/native/native-engine')).createNativeEngine(options),
  tfjs: async () => (await import('./tfjs/tfjs-engine.js')).createTfjsEngine(),
};

export const isEngineChoice: Rule = is.either(
  is.oneOf(...Object.keys(ENGINES)),
  rule('what nativeEngine() returns', (value) => value instanceof ConfiguredEngine),
);

export function createEngine(choice: EngineChoice = DEFAULT_ENGINE, options: EngineOptions = {}): Promise<Engine> {
  return typeof choice === 'string' ? ENGINES[choice](options) : choice.create(options);
}
