// Turns cells into values once their column's type is known. Rows after the scanned ones must have that type too.
import { ambiguityError, centuryError, strayError } from './cell-errors.js';
import { isCenturyAmbiguous, readDate } from './dates.js';
import { isPointCustomary, type TypedColumn } from './notation.js';
import { readNumberIn, spellsGap, unitsAgree } from './numbers.js';
import type { TableFile } from './problems.js';
import type { TableCell } from './types.js';

export type CellReader = (cell: string, line: number) => TableCell;

export function cellReader(file: TableFile, column: TypedColumn, delimiter: string | undefined): CellReader {
  const { type, decimal, dateOrder, unit } = column;
  const { firstYear } = file.options;

  /** Handles a cell that the column's type and notation cannot read: it must be a missing value. */
  const asGap = (cell: string, line: number): number => {
    if (cell === '' || spellsGap(cell)) return Number.NaN;
    throw strayError(file, column, { cell, line });
  };
  const checked = (value: number, cell: string, line: number): number =>
    Number.isNaN(value) ? asGap(cell, line) : value;
  /** Handles a cell with two readings, when nothing has shown which one the column uses. */
  const theOnlyReading = (first: number, second: number, cell: string, line: number): number => {
    if (Math.abs(first - second) > 0) throw ambiguityError(file, column, { cell, line });
    return Number.isNaN(first) ? second : first;
  };

  switch (type) {
    case 'text':
      return (cell) => cell.normalize();
    case 'number':
      return (cell, line) => {
        const number = cell === '' ? undefined : readNumberIn(unit, cell);
        if (!number) return asGap(cell, line);
        if (!unitsAgree(unit, number.unit || number.symbol)) throw strayError(file, column, { cell, line });
        if (decimal === ',') return checked(number.withComma, cell, line);
        if (decimal === '.' || isPointCustomary(cell, delimiter)) return checked(number.withPoint, cell, line);
        return theOnlyReading(number.withPoint, number.withComma, cell, line);
      };
    case 'date':
      return (cell, line) => {
        const date = readDate(cell, firstYear);
        if (!date) return asGap(cell, line);
        if (!firstYear && isCenturyAmbiguous(cell, date)) throw centuryError(file, column, { cell, line });
        if (dateOrder) return checked(dateOrder === 'dmy' ? date.dayFirst : date.monthFirst, cell, line);
        return theOnlyReading(date.dayFirst, date.monthFirst, cell, line);
      };
    case 'list':
      return (cell, line) => {
        const list = cell === '' ? [] : readList(cell);
        if (!list) throw strayError(file, column, { cell, line });
        return list;
      };
  }
}

function readList(cell: string): TableCell | undefined {
  try {
    const list: unknown = JSON.parse(cell);
    return Array.isArray(list) ? list : undefined;
  } catch {
    return undefined;
  }
}
