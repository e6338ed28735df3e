// Finds columns by name, however one export of a table or another spells it.
import { didYouMean, listNames, looseSpelling } from '../../runtime/wording.js';
import type { TableFile } from './problems.js';

/** A column's name without what differs from one export of a table to the next: letter case, spaces, `_` and `-`. */
const looseKey = (name: string): string => looseSpelling(name.normalize('NFKC')).replace(/\s/g, '');

function placesBy(keys: readonly string[]): Map<string, number[]> {
  const places = new Map<string, number[]>();
  for (const [place, key] of keys.entries()) {
    if (places.has(key)) places.get(key)!.push(place);
    else places.set(key, [place]);
  }
  return places;
}

/** The names of a file's columns, by place. An empty column has `''`. */
export class Header {
  readonly #exact: ReadonlyMap<string, number[]>;
  readonly #loose: ReadonlyMap<string, number[]>;

  constructor(
    private readonly file: TableFile,
    readonly names: readonly string[],
  ) {
    this.#exact = placesBy(names);
    this.#loose = placesBy(names.map(looseKey));
  }

  /** Names that differ in nothing else keep their case and spacing. */
  keyAt(place: number): string {
    const name = this.names[place]!;
    const key = looseKey(name);
    return key !== '' && this.#loose.get(key)!.length === 1 ? key : name;
  }

  /** The places of the names that match: exactly if any do, and otherwise loosely. There is at least one. */
  findAll(wanted: string): number[] {
    const places = (this.#exact.get(wanted) ?? this.#loose.get(looseKey(wanted)))?.filter((place) => this.names[place]);
    if (places?.length) return places;
    const known = this.names.filter(Boolean);
    throw this.file.error(
      {},
      `there is no column ${JSON.stringify(wanted)}.${didYouMean(wanted, known)} The columns are ${listNames(known)}.`,
    );
  }

  find(wanted: string): number {
    const places = this.findAll(wanted);
    if (places.length === 1) return places[0]!;
    const numbers = places.map((place) => place + 1).join(' and ');
    throw this.file.error(
      {},
      `columns ${numbers} are all called ${JSON.stringify(wanted)}. Give each a name of its own.`,
    );
  }
}
