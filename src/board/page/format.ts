// How the page writes numbers and names.

const grouped = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 6 });

const needsExponent = (value: number): boolean => value !== 0 && (Math.abs(value) >= 1e9 || Math.abs(value) < 1e-3);

/** Stands for a value that a run does not have. */
export const NOTHING = '–';

export const formatCount = (count: number): string => grouped.format(count);

/** `1 point`, `1,200 points`. */
export const counted = (count: number, noun: string): string =>
  `${formatCount(count)} ${noun}${count === 1 ? '' : 's'}`;

/** `dead_share` and `deadUnits` become `dead share` and `dead units`. */
export const inWords = (name: string): string => name.replace(/_|(?<=[a-z])(?=[A-Z])/g, ' ').toLowerCase();

export function formatValue(value: number | null): string {
  if (value === null) return 'not finite';
  if (needsExponent(value)) return value.toExponential(2);
  return Math.abs(value) >= 1000 || Number.isInteger(value) ? formatCount(value) : value.toPrecision(4);
}

export function formatTick(value: number): string {
  if (needsExponent(value)) return Number(value.toPrecision(3)).toExponential();
  return compact.format(value).replace('K', 'k');
}

export function formatDuration(ms: number): string {
  const rounded = (amount: number): number => Number(amount.toPrecision(3));
  if (ms >= 1000) return `${rounded(ms / 1000)} s`;
  return ms >= 1 ? `${rounded(ms)} ms` : `${rounded(ms * 1000)} µs`;
}

export function formatBytes(bytes: number): string {
  return bytes >= 2 ** 30 ? `${(bytes / 2 ** 30).toFixed(2)} GiB` : `${formatCount(bytes / 2 ** 20)} MiB`;
}

/** Returns a function that drops the folders which all of `paths` begin with. */
export function pathShortener(paths: readonly string[]): (path: string) => string {
  const partsOf = (path: string): string[] => path.split(/[\\/]/);
  const all = paths.map(partsOf);
  const isShared = (part: string, depth: number): boolean =>
    all.every((parts) => parts[depth] === part && parts.length > depth + 1);
  const shared = all[0]?.findIndex((part, depth) => !isShared(part, depth)) ?? 0;
  return (path) => partsOf(path).slice(shared).join('/');
}
