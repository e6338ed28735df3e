import { FailedPreconditionError } from '../runtime/errors.js';

export const hasFiles: boolean = false;

function refuse(): never {
  throw new FailedPreconditionError('A browser has no folders for event files and run logs. Log to a sink instead.');
}

export {
  refuse as appendToFile,
  refuse as listFolder,
  refuse as readFileFrom,
  refuse as readFileNow,
  refuse as replaceFileNow,
  refuse as pathWithin,
  refuse as readOrCreateFile,
  refuse as writeWholeFile,
};
