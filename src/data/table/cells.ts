// Turns cells into values once their column's type is known. Rows past those that were scanned are held to it too.
import { readDate } from './dates.js';
import { ambiguityError, isPointCustomary, strayError, type TypedColumn } from './infer.js';
import { isGap, readNumber } from './numbers.js';
import type { TableFile } from './problems.js';
import type { Cell } from './types.js';

export type CellReader = (cell: string, line: number) => Cell;

export function cellReader(file: TableFile, column: TypedColumn, delimiter: string | undefined): CellReader {
  const { name, type } = column.summary;
  const missing = new Set(['', ...(file.options.missing ?? [])]);
  if (type === 'text') return (cell) => (missing.has(cell) ? '' : cell.normalize());
  if (type === 'list') {
    return (cell, line) => {
      const list = missing.has(cell) ? [] : readList(cell);
      if (!list) throw strayError(file, name, type, { line, cell });
      return list;
    };
  }

  /** `takesFirst` is absent where nothing has shown which reading the column uses. */
  const choose = (cell: string, line: number, first: number, second: number, takesFirst: boolean | undefined) => {
    const value = (takesFirst ?? !Number.isNaN(first)) ? first : second;
    if (Number.isNaN(value) && !isGap(cell)) throw strayError(file, name, type, { line, cell });
    if (takesFirst === undefined && Math.abs(first - second) > 0)
      throw ambiguityError(file, name, type, { line, cell });
    return value;
  };
  const { decimal, dateOrder, unit } = column;
  return (cell, line) => {
    if (missing.has(cell)) return Number.NaN;
    if (type === 'date') {
      const { dayFirst = Number.NaN, monthFirst = Number.NaN } = readDate(cell) ?? {};
      return choose(cell, line, dayFirst, monthFirst, dateOrder && dateOrder === 'dmy');
    }
    const number = readNumber(cell);
    if (number?.unit !== unit) return choose(cell, line, Number.NaN, Number.NaN, true);
    const takesPoint = decimal ? decimal === '.' : isPointCustomary(cell, delimiter) || undefined;
    return choose(cell, line, number.withPoint, number.withComma, takesPoint);
  };
}

function readList(cell: string): Cell | undefined {
  try {
    const list: unknown = JSON.parse(cell);
    return Array.isArray(list) ? list : undefined;
  } catch {
    return undefined;
  }
}
