// A page cannot be part of a cluster.
import { EngineError } from '../runtime/errors.js';

function refuse(): never {
  throw new EngineError('A cluster needs Node.js.');
}

export { refuse as createPlacedEngine, refuse as probe, refuse as startServer, refuse as whileWatching };
