import { EngineError } from '../../runtime/errors.js';
import type { Engine, EngineOptions } from '../engine.js';

export async function createNativeEngine(_options: EngineOptions): Promise<Engine> {
  throw new EngineError('This build has no native engine. Use the engine "wasm".');
}
