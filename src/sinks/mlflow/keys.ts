// The names that MLflow accepts for metrics, parameters and tags.

const LONGEST_KEY = 250;

/** The nearest key that MLflow accepts. It must also be a plain relative path. */
export function acceptedKey(key: string): string {
  const characters = [...key.replace(/[^\p{L}\p{N}_\-.:/ ]/gu, '_')].slice(0, LONGEST_KEY);
  const parts = characters.join('').split('/').filter(Boolean);
  return parts.map((part) => part.replace(/^\.$|^\.\./, '_')).join('/') || '_';
}

/** MLflow's file store keeps each key as a file, so it cannot hold both `a` and `a/b`. */
export function collideAsPaths(a: string, b: string): boolean {
  return a.startsWith(`${b}/`) || b.startsWith(`${a}/`);
}

/** The key under which a metric is stored if it collides with another. */
export function substituteKey(key: string): string {
  return key.includes('/') ? key.replaceAll('/', '_') : `${key}_`;
}
