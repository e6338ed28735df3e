// Finds columns by name, regardless of letter case and spacing.
import { didYouMean, listNames, looseSpelling } from '../../runtime/wording.js';
import type { TableFile } from './problems.js';

/** A column's name without what differs from one export of a table to the next: letter case, spaces, `_` and `-`. */
export const looseKey = (name: string): string => looseSpelling(name.normalize('NFKC')).replace(/\s/g, '');

function indexesBy(keys: readonly string[]): Map<string, number[]> {
  const indexes = new Map<string, number[]>();
  for (const [index, key] of keys.entries()) {
    if (indexes.has(key)) indexes.get(key)!.push(index);
    else indexes.set(key, [index]);
  }
  return indexes;
}

/** The names of a file's columns, in order. An empty column has `''`. */
export class Header {
  readonly #exact: ReadonlyMap<string, number[]>;
  readonly #loose: ReadonlyMap<string, number[]>;

  constructor(
    private readonly file: TableFile,
    readonly names: readonly string[],
  ) {
    this.#exact = indexesBy(names);
    this.#loose = indexesBy(names.map(looseKey));
  }

  /** A column's key is its loose name, or its exact name if another column has the same loose name. */
  keyAt(index: number): string {
    const name = this.names[index]!;
    const key = looseKey(name);
    return key !== '' && this.#loose.get(key)!.length === 1 ? key : name;
  }

  /** Returns the indexes of the exact matches, or else of the loose ones. Throws if there are none. */
  findAll(wanted: string): number[] {
    const indexes = (this.#exact.get(wanted) ?? this.#loose.get(looseKey(wanted)))?.filter(
      (index) => this.names[index],
    );
    if (indexes?.length) return indexes;
    const known = this.names.filter(Boolean);
    throw this.file.error(
      {},
      `there is no column ${JSON.stringify(wanted)}.${didYouMean(wanted, known)} The columns are ${listNames(known)}.`,
    );
  }

  find(wanted: string): number {
    const indexes = this.findAll(wanted);
    if (indexes.length === 1) return indexes[0]!;
    const numbers = indexes.map((index) => index + 1).join(' and ');
    throw this.file.error(
      {},
      `columns ${numbers} are all called ${JSON.stringify(wanted)}. Give each a name of its own.`,
    );
  }
}
