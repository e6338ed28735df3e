const grouped = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 6 });

export const formatCount = (count: number): string => grouped.format(count);

export function formatValue(value: number | null): string {
  if (value === null) return 'not finite';
  const size = Math.abs(value);
  if (size >= 1e12 || (size < 1e-3 && size > 0)) return value.toExponential(2);
  return size >= 1000 || Number.isInteger(value) ? formatCount(value) : value.toPrecision(4);
}

export function formatTick(value: number): string {
  const size = Math.abs(value);
  if (size >= 1e12 || (size < 1e-3 && size > 0)) return Number(value.toPrecision(3)).toExponential();
  return compact.format(value).replace('K', 'k');
}

export function formatDuration(ms: number): string {
  const [amount, unit] = ms >= 1000 ? [ms / 1000, 's'] : ms >= 1 ? [ms, 'ms'] : [ms * 1000, 'µs'];
  return `${Number(amount.toPrecision(3))} ${unit}`;
}

export function formatBytes(bytes: number): string {
  return bytes >= 2 ** 30 ? `${(bytes / 2 ** 30).toFixed(2)} GiB` : `${formatCount(bytes / 2 ** 20)} MiB`;
}

/** Gives a function that drops the folders which all of `paths` begin with. */
export function pathShortener(paths: readonly string[]): (path: string) => string {
  const partsOf = (path: string): string[] => path.split(/[\\/]/);
  const all = paths.map(partsOf);
  const isShared = (part: string, depth: number): boolean =>
    all.every((parts) => parts[depth] === part && parts.length > depth + 1);
  const shared = all[0]?.findIndex((part, depth) => !isShared(part, depth)) ?? 0;
  return (path) => partsOf(path).slice(shared).join('/');
}
