import { peakResidentMemoryBytes, residentMemoryBytes } from '#platform/runtime/host';
import { FailedPreconditionError } from '../runtime/errors.js';
import { checkOptions, is } from '../runtime/options.js';

const BYTES_IN = { b: 1, kb: 2 ** 10, mb: 2 ** 20, gb: 2 ** 30 } as const;

/** How memory is reported. */
export interface MemoryOptions {
  /** The unit, in powers of 1024. The default is `'gb'`. */
  readonly unit?: keyof typeof BYTES_IN | undefined;
}

function bytesPerUnit(owner: string, options: MemoryOptions): number {
  checkOptions(owner, options, { unit: is.oneOf(...Object.keys(BYTES_IN)) });
  return BYTES_IN[options.unit ?? 'gb'];
}

function refuseInBrowser(): never {
  throw new FailedPreconditionError('A browser does not tell a page its resident memory. Measure it under Node.');
}

/** The memory that the process holds now, for a logging hook's `functions`. */
export class ResidentMemory {
  readonly #bytesPerUnit: number;

  constructor(options: MemoryOptions = {}) {
    this.#bytesPerUnit = bytesPerUnit('ResidentMemory', options);
  }

  read(): number {
    return (residentMemoryBytes() ?? refuseInBrowser()) / this.#bytesPerUnit;
  }
}

/** The most memory that the process has held, for a logging hook's `functions`. */
export class MaxResidentMemory {
  readonly #bytesPerUnit: number;
  #peakBytes = 0;

  constructor(options: MemoryOptions = {}) {
    this.#bytesPerUnit = bytesPerUnit('MaxResidentMemory', options);
  }

  read(): number {
    // The kernel updates its high-water mark lazily, so two readings of it alone can fall.
    this.#peakBytes = Math.max(this.#peakBytes, peakResidentMemoryBytes() ?? refuseInBrowser());
    return this.#peakBytes / this.#bytesPerUnit;
  }
}
