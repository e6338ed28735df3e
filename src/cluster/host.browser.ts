// A page has no TF_CONFIG, so it is never part of a cluster.
import { EngineError } from '../runtime/errors.js';

export function tfConfigText(): undefined {
  return undefined;
}

function refuse(): never {
  throw new EngineError('A cluster needs Node.js.');
}

export { refuse as createPlacedEngine, refuse as probe, refuse as startServer, refuse as whileWatching };
