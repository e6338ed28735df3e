import { FailedPreconditionError } from '../runtime/errors.js';

function refuse(): never {
  throw new FailedPreconditionError(
    'Tables are read from files, which a browser does not have. Use Dataset.fromArrays or Dataset.fromIterable.',
  );
}

export { refuse as csvPipeline, refuse as scanTable };
