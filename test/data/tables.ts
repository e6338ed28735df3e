// Writes tables for tests. The sample is 60 of the Palmer penguins (see examples/data/README.md), with invented dates.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchFolder } from '../support/folders.js';

export const sampleText = readFileSync(new URL('penguins-sample.csv', import.meta.url), 'utf8');
export const [sampleHeader, ...sampleRows] = sampleText
  .trim()
  .split('\n')
  .map((line) => line.split(','));

export function saved(contents, name = 'table.csv') {
  const path = join(scratchFolder(), name);
  writeFileSync(path, contents);
  return path;
}

export function csvOf(records, { delimiter = ',', lineEnd = '\n', quoteAll = false } = {}) {
  const quoted = (cell) =>
    quoteAll || cell.includes(delimiter) || /["\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell;
  return records.map((cells) => cells.map(quoted).join(delimiter) + lineEnd).join('');
}

/** The sample, with `change(cell, rowIndex)` applied to the named columns. */
export function sampleWith(changes, dialect) {
  const rows = sampleRows.map((row, index) =>
    row.map((cell, column) => changes[sampleHeader[column]]?.(cell, index) ?? cell),
  );
  return csvOf([sampleHeader, ...rows], dialect);
}

/** A change for the cell on line 5 alone. */
export const onLine5 = (replacement) => (cell, index) => (index === 3 ? replacement : cell);
