// File names with Python's fields in them, as Keras takes them: `model-{epoch:02d}-{val_loss:.2f}`.

import { formatFixed } from '../../hooks/reporting/format-value.js';
import { InvalidArgumentError, NotFoundError } from '../../runtime/errors.js';
import { ownValue } from '../../runtime/records.js';
import { didYouMean, listNames } from '../../runtime/wording.js';

/** A doubled brace, or `{name}` with an optional `:format`. */
const FIELD = /\{\{|\}\}|\{([^{}:]*)(?::([^{}]*))?\}/g;
/** An optional zero and width, and then `d`, or `f` or `e` after an optional `.digits`. */
const FORMAT = /^(0?)(\d{0,2})(?:d|(?:\.(\d{1,2}))?([fe]))?$/;

/** Refuses a format that {@link fillTemplate} cannot follow. */
export function checkTemplate(template: string): void {
  for (const [field, , format = ''] of template.matchAll(FIELD)) {
    if (FORMAT.test(format)) continue;
    throw new InvalidArgumentError(
      `"${template}" has the field ${field}. Formats are like {epoch:03d}, {loss:.2f} and {loss:.1e}.`,
    );
  }
}

export function fieldsIn(template: string): string[] {
  return [...template.matchAll(FIELD)].flatMap(([, name]) => name ?? []);
}

export function fillTemplate(template: string, values: Readonly<Record<string, number>>): string {
  return template.replace(FIELD, (field, name: string | undefined, format = '') => {
    if (name === undefined) return field[0]!;
    const value = ownValue(values, name);
    if (value !== undefined) return formatField(value, format);
    const known = Object.keys(values);
    throw new NotFoundError(
      `"${template}" names "${name}", but the values are ${listNames(known)}.${didYouMean(name, known)}`,
    );
  });
}

function formatField(value: number, format: string): string {
  const [, zero, width, digits = '6', style] = FORMAT.exec(format)!;
  const text = style ? formatFloat(value, style, Number(digits)) : String(value);
  const sign = zero && text.startsWith('-') ? '-' : '';
  return sign + text.slice(sign.length).padStart(Number(width) - sign.length, zero ? '0' : ' ');
}

function formatFloat(value: number, style: string, digits: number): string {
  if (style === 'f' || !Number.isFinite(value)) return formatFixed(value, digits);
  // Python gives an exponent at least two digits.
  return value.toExponential(digits).replace(/(?<=e[+-])\d$/, '0$&');
}
