// The error messages for a cell that does not fit its column, whether scanning or reading finds it.
import { describeValue } from '../../runtime/wording.js';
import { DEFAULT_FIRST_YEAR, FIRST_AMBIGUOUS_YEAR } from './dates.js';
import { isFailure } from './numbers.js';
import type { SpellOption, TableFile } from './problems.js';
import type { LocatedCell } from './profile.js';
import type { CellType } from './types.js';

export interface NamedColumn {
  readonly name: string;
  readonly type: CellType;
  /** Whether the `types` option gave the type. */
  readonly isDeclared: boolean;
}

/** What a spreadsheet saves for a date in a cell that is formatted as a number. */
const SERIAL_DATE = /^\d{5}(?:[.,]\d+)?$/;

/** The last remedy in a message. It is not offered if the user declared the column's type. */
function orAsText({ name, isDeclared }: NamedColumn, option: SpellOption): string {
  return isDeclared ? '' : `, or read the column as text with ${option({ types: { [name]: 'text' } })}`;
}

export function strayError(file: TableFile, column: NamedColumn, { line, cell }: LocatedCell): Error {
  const missing = [...(file.options.missing ?? []), cell];
  const hasFailed = isFailure(cell);
  const maybeSerial = column.type === 'date' && SERIAL_DATE.test(cell);
  const remedy = maybeSerial ? "If it is a spreadsheet's count of days, format the column as dates there" : 'Mend it';
  const expected = hasFailed && column.type === 'number' ? 'finite number' : column.type;
  return file.error(
    { line, column: column.name },
    (option) =>
      `${describeValue(cell)} is not a ${expected}. ${remedy}, or take it as a gap with ${option({ missing })}, ` +
      `or leave out the row (if it holds units or totals) with ${option(file.skipping(line))}` +
      `${hasFailed ? '' : orAsText(column, option)}.`,
  );
}

export function ambiguityError(file: TableFile, { name, type }: NamedColumn, { line, cell }: LocatedCell): Error {
  return file.error({ line, column: name }, (option) =>
    type === 'date'
      ? `${describeValue(cell)} is ambiguous, and no other date shows whether the day or the month comes first. ` +
        `Pass ${option({ dateOrder: 'dmy' })} for the day, or ${option({ dateOrder: 'mdy' })} for the month.`
      : `${describeValue(cell)} is ambiguous, and no other number shows whether its mark is for decimals or thousands. ` +
        `Name the decimal mark with ${option({ decimal: '.' })} or ${option({ decimal: ',' })}.`,
  );
}

export function centuryError(file: TableFile, { name }: NamedColumn, { line, cell }: LocatedCell): Error {
  const from = (firstYear: number, option: SpellOption) =>
    `${option({ firstYear })} for ${firstYear} to ${firstYear + 99}`;
  return file.error(
    { line, column: name },
    (option) =>
      `the year of ${describeValue(cell)} has two digits, and could be in either century. ` +
      `Pass ${from(FIRST_AMBIGUOUS_YEAR - 110, option)}, or ${from(DEFAULT_FIRST_YEAR, option)}.`,
  );
}

export function mixedNotationError(file: TableFile, column: NamedColumn, usual: LocatedCell, odd: LocatedCell): Error {
  const what = column.type === 'date' ? 'orders of day and month' : 'decimal marks';
  return file.error(
    { line: odd.line, column: column.name },
    (option) =>
      `${describeValue(odd.cell)} and ${describeValue(usual.cell)} on line ${usual.line} have different ${what}. ` +
      `Mend one, or leave out the row with ${option(file.skipping(odd.line))}${orAsText(column, option)}.`,
  );
}

export function mixedUnitsError(file: TableFile, column: NamedColumn, usual: LocatedCell, odd: LocatedCell): Error {
  return file.error(
    { line: odd.line, column: column.name },
    (option) =>
      `${describeValue(odd.cell)} is not in the unit of ${describeValue(usual.cell)} on line ${usual.line}. ` +
      `Use one unit${orAsText(column, option)}.`,
  );
}
