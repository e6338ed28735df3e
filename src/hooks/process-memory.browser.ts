import { FailedPreconditionError } from '../runtime/errors.js';

export function residentBytes(): number {
  throw new FailedPreconditionError('A browser does not tell a page its resident memory. Measure it under Node.');
}

export const peakResidentBytes = residentBytes;
