/** The first `most` of the items whose name contains `filter`, in any letter case, and how many more there are. */
export function matching<Item>(
  items: Iterable<Item>,
  nameOf: (item: Item) => string,
  { filter, most }: { readonly filter: string; readonly most: number },
): { shown: Item[]; omitted: number } {
  const wanted = filter.trim().toLowerCase();
  const found = [...items].filter((item) => nameOf(item).toLowerCase().includes(wanted));
  return { shown: found.slice(0, most), omitted: Math.max(found.length - most, 0) };
}
