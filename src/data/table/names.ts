import { didYouMean, listNames, looseSpelling } from '../../runtime/wording.js';
import type { TableFile } from './problems.js';

/** A column's name without what differs from one export of a table to the next: letter case, spaces, `_` and `-`. */
function columnKey(name: string): string {
  return looseSpelling(name.normalize('NFKC')).replace(/\s/g, '');
}

/** Names that differ in nothing else keep their case and spacing. */
export function uniqueKeys(names: readonly string[]): string[] {
  const keys = names.map(columnKey);
  return keys.map((key, index) => (key !== '' && keys.indexOf(key) === keys.lastIndexOf(key) ? key : names[index]!));
}

/** The places of the names that match `wanted`: exactly if any do, and otherwise loosely. There is at least one. */
export function findColumns(file: TableFile, names: readonly string[], wanted: string): number[] {
  const placesBy = (key: (name: string) => string) => {
    const wantedKey = key(wanted);
    return names.flatMap((name, index) => (key(name) === wantedKey ? [index] : []));
  };
  const exact = names.includes(wanted) ? placesBy(String) : undefined;
  const places = exact ?? placesBy(columnKey);
  if (places.length > 0) return places;
  const known = names.filter((name) => name !== '');
  throw file.error(
    {},
    `there is no column ${JSON.stringify(wanted)}.${didYouMean(wanted, known)} The columns are ${listNames(known)}.`,
  );
}

export function findColumn(file: TableFile, names: readonly string[], wanted: string): number {
  const places = findColumns(file, names, wanted);
  if (places.length === 1) return places[0]!;
  const numbers = places.map((place) => place + 1).join(' and ');
  throw file.error({}, `columns ${numbers} are all called ${JSON.stringify(wanted)}. Give each a name of its own.`);
}
