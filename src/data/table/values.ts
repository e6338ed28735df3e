// Turns the typed values of JSON, workbooks, Parquet and a predictor's rows into cells of text.

/** Objects that lie deeper than this stay JSON text. */
const MOST_NESTING = 8;
/** In text, the point of a number such as 1.234 could mark thousands, so a zero is appended to it. */
const THREE_DECIMALS = /^-?[1-9]\d{0,2}\.\d{3}$/;

export function cellOf(value: unknown): string {
  if (typeof value === 'string') return value;
  if (value === null || value === undefined || Number.isNaN(value)) return '';
  if (value instanceof Date) return value.toISOString().replace(/T00:00:00\.000Z$|\.000(?=Z$)/, '');
  if (typeof value === 'object')
    return JSON.stringify(value, (_, part) => (typeof part === 'bigint' ? Number(part) : part));
  const text = String(value);
  return THREE_DECIMALS.test(text) ? `${text}0` : text;
}

/** Writes a time of day or a duration as `9:30:00`. */
export function clockCell(milliseconds: number): string {
  return Math.floor(milliseconds / 3_600_000) + new Date(milliseconds).toISOString().slice(13, -1).replace('.000', '');
}

export const isPlainObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype;

/** Calls `visit` for each field of an object. Those of an inner object have names such as `user.age`. */
export function forEachField(
  object: object,
  visit: (name: string, value: unknown) => void,
  prefix = '',
  depth = 0,
): void {
  for (const [key, value] of Object.entries(object)) {
    const name = prefix + key.trim().normalize();
    if (isPlainObject(value) && depth < MOST_NESTING) forEachField(value, visit, `${name}.`, depth + 1);
    else visit(name, value);
  }
}
