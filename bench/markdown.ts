// Figures and tables as the manual holds them.

export type Row = readonly string[];

/** Three digits, or all of the whole ones. */
export function format(value: number): string {
  if (!Number.isFinite(value)) return '–';
  return value.toLocaleString('en', value < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });
}

/** The first column names each row, and the others are figures. Without rows there is no table. */
export function table(header: Row, rows: readonly Row[]): string {
  if (rows.length === 0) return '';
  const line = (cells: Row): string => `| ${cells.join(' | ')} |`;
  return [line(header), `|---|${'--:|'.repeat(header.length - 1)}`, ...rows.map(line)].join('\n');
}
