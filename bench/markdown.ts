// Figures and tables as the manual holds them.
import { median, spread } from './results.js';

export type Row = readonly string[];

/** Three significant digits, or the whole integer part if it is longer. */
export function format(value: number): string {
  if (!Number.isFinite(value)) return '–';
  return value.toLocaleString('en', value < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });
}

export const percent = (part: number): string => `${format(Math.round(100 * part))}%`;

/** A median, and half the range. A single run has no range. */
export function withSpread(figures: readonly number[], unit = ''): string {
  return `${format(median(figures))}${unit}${figures.length > 1 ? ` ±${percent(spread(figures))}` : ''}`;
}

/** The note that follows a ratio, and says whether it meets its target. */
export const target = (times: number, isMet: boolean): string => `(${isMet ? '' : '**missed:** '}${times}×)`;

/** The first column names each row, and the others are figures. Without rows there is no table. */
export function table(header: Row, rows: readonly Row[]): string {
  if (rows.length === 0) return '';
  const line = (cells: Row): string => `| ${cells.join(' | ')} |`;
  return [line(header), `|---|${'--:|'.repeat(header.length - 1)}`, ...rows.map(line)].join('\n');
}
