// Describes, as plain data, how a table's row becomes a model's features. An export of the command line includes it, so
// that a predictor reads a row as training did. It needs no file, and runs in a browser too.
import * as v from 'valibot';
import { DataError, DataLossError, messageOf } from '../../runtime/errors.js';
import { describeValue, listNames } from '../../runtime/wording.js';
import { categoryMatcher, termLister } from './categories.js';
import { isCenturyAmbiguous, isCompactDate, MS_PER_DAY, readDate } from './dates.js';
import { looseKey } from './header.js';
import { theOnly } from './notation.js';
import { readNumberIn, spellsGap, unitsAgree } from './numbers.js';
import type { TableCell } from './types.js';
import { cellOf, forEachField } from './values.js';

const MOST_SLOTS = 10_000;
const strings = v.array(v.string());
const decimal = v.picklist(['.', ',']);
const dateOrder = v.picklist(['dmy', 'mdy']);

const cellEntries = {
  name: v.string(),
  cells: v.picklist(['number', 'date', 'text']),
  /** The unit, currency sign or `%` of its numbers, or `''`. Release 0.1.0 did not store it. */
  unit: v.optional(v.string()),
  decimal: v.optional(decimal),
  dateOrder: v.optional(dateOrder),
};

/** The fields of each kind of column. */
export const COLUMN_ENTRIES = {
  numeric: {
    kind: v.literal('numeric'),
    ...cellEntries,
    /** This is subtracted before rounding to float32, if float32 could not otherwise tell the values apart. */
    origin: v.optional(v.number()),
  },
  categorical: {
    kind: v.literal('categorical'),
    ...cellEntries,
    vocabulary: strings,
    /** This is false if spellings that differ only in case or punctuation are one category. */
    isExact: v.boolean(),
  },
  words: {
    kind: v.literal('words'),
    ...cellEntries,
    vocabulary: strings,
    slots: v.pipe(v.number(), v.integer(), v.minValue(1), v.maxValue(MOST_SLOTS)),
  },
};

/** How the training table was written. An ambiguous cell in a later table is read the same way. */
export const NotationSchema = v.object({
  missing: strings,
  decimal: v.nullable(decimal),
  dateOrder: v.nullable(dateOrder),
  firstYear: v.optional(v.number()),
});

const { numeric, categorical, words } = COLUMN_ENTRIES;
const ColumnSchema = v.variant('kind', [v.object(numeric), v.object(categorical), v.object(words)]);
const RowFormatSchema = v.object({ notation: NotationSchema, columns: v.array(ColumnSchema) });

export type RowFormat = v.InferOutput<typeof RowFormatSchema>;
export type ColumnFormat = v.InferOutput<typeof ColumnSchema>;

/** Validates a row format, and drops unknown fields. */
export function parseRowFormat(spec: unknown): RowFormat {
  try {
    return v.parse(RowFormatSchema, spec);
  } catch (cause) {
    throw new DataLossError(`The export's row format is not valid: ${messageOf(cause)}`, { cause });
  }
}

/** Returns a function from a cell's value to the model's feature. An unseen category becomes a missing value. */
export function featureMaker(column: ColumnFormat): (value: TableCell) => TableCell {
  switch (column.kind) {
    case 'numeric':
      return (value) => (value as number) - (column.origin ?? 0);
    case 'categorical': {
      const match = categoryMatcher(column.vocabulary, column.isExact);
      return (value) => match(value) ?? '';
    }
    case 'words': {
      const list = termLister(column.vocabulary, column.slots);
      return (value) => list(value as string);
    }
  }
}

/** Describes how the unit `found` differs from the training table's, or returns `undefined` if they agree. */
export function unitProblem({ unit }: Pick<ColumnFormat, 'unit'>, found: string): string | undefined {
  if (unit === undefined || unitsAgree(unit, found)) return undefined;
  const [had, has] = [unit, found].map((each) => (each === '' ? 'no unit' : `the unit ${describeValue(each)}`));
  return `has ${has}, but the training table had ${had}. Write it as it was there`;
}

/**
 * A cell's value or problem. The text of a number or date has two values: `first` with a decimal point or the day
 * first, and `second` with a decimal comma or the month first.
 */
type Reading =
  { readonly value: TableCell } | { readonly first: number; readonly second: number } | { readonly problem: string };

function readText(text: string, column: ColumnFormat, { firstYear }: RowFormat['notation']): Reading {
  if (column.cells === 'text') return { value: text.normalize() };
  if (text === '' || spellsGap(text)) return { value: Number.NaN };
  if (column.cells === 'date') {
    const date = readDate(text, firstYear);
    if (!date) return { problem: 'is not a date' };
    if (!firstYear && isCenturyAmbiguous(text, date)) return { problem: 'needs a year of four digits' };
    return { first: date.dayFirst, second: date.monthFirst };
  }
  const number = readNumberIn(column.unit, text);
  if (!number) return { problem: 'is not a number' };
  const problem = unitProblem(column, number.unit || number.symbol);
  return problem ? { problem } : { first: number.withPoint, second: number.withComma };
}

type Choice = 'first' | 'second';

/** The reading that a cell requires, if only one of its two is valid. */
function requiredBy(reading: Reading): Choice | undefined {
  if (!('first' in reading)) return undefined;
  if (Number.isNaN(reading.second)) return 'first';
  return Number.isNaN(reading.first) ? 'second' : undefined;
}

/**
 * Chooses the reading of each column's ambiguous cells as `hookstep predict` does for a file: by the column's other
 * cells, then by the other columns, and then as in the training table. `readings` has a list for each column.
 */
function chooseReadings({ columns, notation }: RowFormat, readings: readonly Reading[][]): (Choice | undefined)[] {
  const shown = readings.map((column) => theOnly(column.map(requiredBy)));
  const [shownByNumbers, shownByDates] = ['number', 'date'].map((type) =>
    theOnly(shown.filter((_, index) => columns[index]!.cells === type)),
  );
  return columns.map((column, index) => {
    const isDate = column.cells === 'date';
    const trained = isDate ? (column.dateOrder ?? notation.dateOrder) : (column.decimal ?? notation.decimal);
    const asTrained = trained === '.' || trained === 'dmy' ? 'first' : 'second';
    return shown[index] ?? (isDate ? shownByDates : shownByNumbers) ?? (trained ? asTrained : undefined);
  });
}

/** Resolves a cell's two readings. With no `choice`, a point in a number is a decimal point. */
function resolve(
  reading: Reading,
  cell: unknown,
  { cells }: ColumnFormat,
  choice: Choice | undefined,
): Exclude<Reading, { first: number }> {
  if (!('first' in reading)) return reading;
  const isPlain = reading.first === reading.second || (cells === 'number' && String(cell).includes('.'));
  const chosen = requiredBy(reading) ?? choice ?? (isPlain ? 'first' : undefined);
  if (chosen) return { value: reading[chosen] };
  return {
    problem: `is ambiguous: ${cells === 'date' ? 'write it as year-month-day' : 'its comma may mark decimals or thousands'}`,
  };
}

function readCell(cell: unknown, column: ColumnFormat, notation: RowFormat['notation']): Reading {
  const value = cell instanceof Date && column.cells === 'date' ? cell.getTime() / MS_PER_DAY : cell;
  const isDateInDigits = column.cells === 'date' && isCompactDate(String(value));
  if (typeof value === 'number' && column.cells !== 'text' && !isDateInDigits) {
    if (Math.abs(value) === Infinity) return { problem: 'is not a finite number' };
    return { value: column.cells === 'number' && notation.missing.includes(String(value)) ? Number.NaN : value };
  }
  if (Array.isArray(value)) return { problem: 'is a list, and not one value' };
  const text = cellOf(value).trim();
  return readText(notation.missing.includes(text) ? '' : text, column, notation);
}

function fieldsOf(row: unknown, index: number): Map<string, unknown> {
  if (typeof row !== 'object' || row === null || Array.isArray(row)) {
    throw new DataError(`Row ${index} must be an object of cells, but is ${describeValue(row)}.`);
  }
  const fields = new Map<string, unknown>();
  forEachField(row, (name, value) => fields.set(name, value));
  return fields;
}

export type RowsReader = (rows: readonly unknown[]) => Record<string, TableCell>[];

/**
 * Returns a function from rows as a file has them to the model's features. A cell is text, or the number, `Date` or
 * `null` that the text stands for. As in JSON Lines, a row may leave out a column that another row has.
 */
export function rowReaderFor(spec: unknown): RowsReader {
  const format = parseRowFormat(spec);
  const { notation, columns } = format;
  const ownNames = new Set(columns.map(({ name }) => name));
  const makers = columns.map(featureMaker);
  return (rows) => {
    if (rows.length === 0) return [];
    const fields = rows.map(fieldsOf);
    const names = new Set<string>();
    for (const row of fields) for (const name of row.keys()) names.add(name);
    const others = [...names].filter((name) => !ownNames.has(name));
    const cells = columns.map((column) => {
      const spellings = spellingsOf(column.name, names, others);
      return fields.map((row) => row.get(spellings.find((name) => row.has(name))!));
    });
    const readings = columns.map((column, at) => cells[at]!.map((cell) => readCell(cell, column, notation)));
    const choices = chooseReadings(format, readings);
    return rows.map((_, index) => {
      const features = columns.map((column, at) => {
        const cell = cells[at]![index];
        const reading = resolve(readings[at]![index]!, cell, column, choices[at]);
        if ('value' in reading) return [column.name, makers[at]!(reading.value)];
        throw new DataError(
          `${describeValue(cell)} in ${describeValue(column.name)} of row ${index} ${reading.problem}.`,
        );
      });
      return Object.fromEntries(features);
    });
  };
}

/** The `given` names for a column: its own, and any of `others` that differ from it only in case and spacing. */
function spellingsOf(wanted: string, given: ReadonlySet<string>, others: readonly string[]): string[] {
  const key = looseKey(wanted);
  const found = [...(given.has(wanted) ? [wanted] : []), ...others.filter((name) => looseKey(name) === key)];
  if (found.length > 0) return found;
  throw new DataError(
    `No row has ${describeValue(wanted)}, which the model needs. They have ${listNames(given)}. For a gap, give null.`,
  );
}
