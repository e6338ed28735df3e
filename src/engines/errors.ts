// The errors that all engines share.
import { InvalidArgumentError, NotFoundError } from '../runtime/errors.js';

export function idOutside(id: number, rowCount: number): InvalidArgumentError {
  return new InvalidArgumentError(`The id ${id} is outside a table of ${rowCount} rows, whose ids start at 0.`);
}

export function noSuchVariable(name: string): NotFoundError {
  return new NotFoundError(`The engine has no variable "${name}".`);
}
