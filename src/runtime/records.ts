// `get`, `map` and `filter` for plain objects.

/** Looks up a key that a user chose. Plain indexing would find `constructor` in any object. */
export function ownValue<Item>(record: Readonly<Record<string, Item>> | undefined, key: string): Item | undefined {
  return record && Object.hasOwn(record, key) ? record[key] : undefined;
}

/** The same keys, each with `change` of its value. */
export function mapValues<From, To>(
  record: Readonly<Record<string, From>>,
  change: (value: From, key: string) => To,
): Record<string, To> {
  return Object.fromEntries(Object.entries(record).map(([key, value]) => [key, change(value, key)]));
}

/** The entries that `keep` accepts. */
export function filterValues<Item>(
  record: Readonly<Record<string, Item>>,
  keep: (value: Item, key: string) => boolean,
): Record<string, Item> {
  return Object.fromEntries(Object.entries(record).filter(([key, value]) => keep(value, key)));
}
