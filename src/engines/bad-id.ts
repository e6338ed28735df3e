import { InvalidArgumentError } from '../runtime/errors.js';

/** What every engine throws for an id that names no row. */
export function idOutside(id: number, rowCount: number): InvalidArgumentError {
  return new InvalidArgumentError(`The id ${id} is outside a table of ${rowCount} rows, whose ids start at 0.`);
}
