// File names with Python's fields in them, as Keras takes them: `model-{epoch:02d}-{val_loss:.2f}`.
import { formatFixed } from '../../hooks/format-value.js';
import { InvalidArgumentError, NotFoundError } from '../../runtime/errors.js';
import { didYouMean, listNames } from '../../runtime/wording.js';

const FIELD = /\{\{|\}\}|\{([^{}:]*)(?::([^{}]*))?\}/g;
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

export function fillTemplate(template: string, values: Readonly<Record<string, number>>): string {
  return template.replace(FIELD, (field, name: string | undefined, format = '') => {
    if (name === undefined) return field[0]!;
    const value = Object.hasOwn(values, name) ? values[name] : undefined;
    if (value !== undefined) return formatField(value, format);
    const known = Object.keys(values);
    throw new NotFoundError(
      `"${template}" names "${name}", but the values are ${listNames(known)}.${didYouMean(name, known)}`,
    );
  });
}

function formatField(value: number, format: string): string {
  const [, zero, width, digits = '6', style] = FORMAT.exec(format)!;
  const text =
    style === 'e' && Number.isFinite(value)
      ? value.toExponential(Number(digits)).replace(/(?<=e[+-])\d$/, '0$&')
      : style
        ? formatFixed(value, Number(digits))
        : String(value);
  const sign = zero && text.startsWith('-') ? '-' : '';
  return sign + text.slice(sign.length).padStart(Number(width) - sign.length, zero ? '0' : ' ');
}
