import { EngineError } from '../../runtime/errors.js';
import type { Engine, EngineOptions } from '../engine.js';

export async function createNativeEngine(_options: EngineOptions): Promise<Engine> {
  throw new EngineError('The native engine needs Node.js. In a browser, use the engine "cpu".');
}
