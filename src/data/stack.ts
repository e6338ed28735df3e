// Stacks examples of any origin into a batch, padding the lists in a cell where that was asked for.
import { DataError, InvalidArgumentError } from '../runtime/errors.js';
import { checkArgument, checkOptions, is, type Rules, rule } from '../runtime/options.js';
import { formatShape, nest } from '../runtime/value.js';
import { didYouMean, listNames } from '../runtime/wording.js';
import type { Column } from './batch.js';
import { type ColumnDType, castCells, isColumn, isList, isTensor, toCells } from './columns.js';
import { isBranch, joinPath, labelOf, leavesOf } from './structure.js';

/** How to pad the lists in a column's cells. */
export interface Padding {
  /** The shape of one padded cell. An axis that is `null`, -1 or left out fits the batch's longest list. */
  readonly shape?: readonly (number | null)[];
  /** The value to pad with. The default is `''` for strings and 0 for numbers. Feature columns skip `''` and -1. */
  readonly value?: number | string | boolean;
}

/** The options of `Dataset.batch`. A column is named by its key (`age`) or its path (`features/age`). */
export interface BatchOptions {
  /** The dtype of each column that should not be float32, such as ids and class numbers. */
  readonly dtypes?: Readonly<Record<string, ColumnDType>>;
  /** How to pad each column whose cells are lists of differing lengths. */
  readonly pad?: Readonly<Record<string, Padding>>;
  /** Drops the last batch if it is smaller than the batch size. */
  readonly dropRemainder?: boolean;
}

const isDType = is.oneOf('float32', 'int32', 'bool', 'string');
const PADDING_RULES: Rules<Padding> = {
  shape: is.listOf(is.orNull(is.integer)),
  value: is.either(is.number, is.string, is.boolean, rule('NaN', Number.isNaN)),
};

export const BATCH_RULES: Rules<BatchOptions> = { dtypes: is.object, pad: is.object, dropRemainder: is.boolean };

export function checkBatchOptions(options: BatchOptions): void {
  checkOptions('Dataset.batch', options, BATCH_RULES);
  checkColumnSettings('Dataset.batch', options);
}

export function checkColumnSettings(owner: string, options: BatchOptions): void {
  for (const [name, dtype] of Object.entries(options.dtypes ?? {})) {
    checkArgument(`${owner}: the dtype of "${name}"`, dtype, isDType);
  }
  for (const [name, padding] of Object.entries(options.pad ?? {})) {
    checkOptions(`${owner}: the padding of "${name}"`, padding, PADDING_RULES);
  }
}

const isNameOf = (path: string, name: string): boolean => path === name || path.endsWith(`/${name}`);

/** The entry of `dtypes` or `pad` for the column at `path`. */
export function settingFor<Setting>(path: string, settings?: Readonly<Record<string, Setting>>): Setting | undefined {
  if (!settings) return undefined;
  const name = Object.hasOwn(settings, path) ? path : Object.keys(settings).find((key) => isNameOf(path, key));
  return name === undefined ? undefined : settings[name];
}

export function checkColumnNames(options: BatchOptions, structure: unknown, owner = 'Dataset.batch'): void {
  const paths = leavesOf(structure).map(({ path }) => path);
  for (const option of ['dtypes', 'pad'] as const) {
    const name = Object.keys(options[option] ?? {}).find((key) => !paths.some((path) => isNameOf(path, key)));
    if (name === undefined) continue;
    const keys = paths.map((path) => path.slice(path.indexOf('/') + 1));
    throw new InvalidArgumentError(
      `${owner}: "${option}" names "${name}", which is not a column.${didYouMean(name, keys)} ` +
        `The columns are ${listNames(paths)}.`,
    );
  }
}

/** Returns a function that turns a list of examples with the same structure into one structure of columns. */
export function stacker(options: BatchOptions): (examples: unknown[]) => unknown {
  let areNamesChecked = false;
  return (examples) => {
    if (!areNamesChecked) checkColumnNames(options, examples[0]);
    areNamesChecked = true;
    return stack(examples, '', options);
  };
}

function stack(examples: readonly unknown[], path: string, options: BatchOptions): unknown {
  const [first] = examples;
  if (!isBranch(first)) {
    return stackColumn(examples, path, settingFor(path, options.pad), settingFor(path, options.dtypes));
  }
  const keys = new Set<string>();
  for (const example of examples) {
    if (!isBranch(example)) throw new DataError(`${labelOf(path)} has named parts in some examples and not in others.`);
    for (const key in example) if (example[key] !== undefined) keys.add(key);
  }
  const parts = [...keys].map((key) => {
    const column = examples.map((example) => (example as typeof first)[key]);
    return [key, stack(column, joinPath(path, key), options)] as const;
  });
  return Array.isArray(first) ? parts.map(([, part]) => part) : Object.fromEntries(parts);
}

export function stackColumn(cells: readonly unknown[], path: string, padding?: Padding, dtype?: ColumnDType): Column {
  const label = labelOf(path);
  if (cells.includes(undefined)) throw new DataError(`${label} is in some examples and not in others.`);
  return castCells(toCells(padding ? padded(cells, padding, label) : cells, label), label, dtype);
}

/** A missing cell is an empty list, and a single value is a list of one. */
function asList(cell: unknown): ArrayLike<unknown> {
  if (cell === null || cell === undefined) return [];
  return isList(cell) ? cell : [cell];
}

function fillerLike(sample: unknown): string | boolean | number {
  if (typeof sample === 'string') return '';
  return typeof sample === 'boolean' ? false : 0;
}

function padded(cells: readonly unknown[], padding: Padding, label: string): unknown[] {
  const lists = cells.map((cell) => {
    if (!isColumn(cell) && !isTensor(cell)) return asList(cell);
    const { data, shape } = toCells(cell, label);
    return nest(data, shape);
  });

  const longest: number[] = [];
  let sample: unknown;
  const measure = (item: unknown, axis: number): void => {
    if (!isList(item)) sample ??= item;
    else {
      longest[axis] = Math.max(longest[axis] ?? 0, item.length);
      for (let index = 0; index < item.length; index++) measure(item[index], axis + 1);
    }
  };
  for (const list of lists) measure(list, 0);

  const given = padding.shape ?? [];
  const wanted = [...given, ...longest.slice(given.length)];
  const shape = wanted.map((length, axis) => (length === null || length < 0 ? (longest[axis] ?? 0) : length));
  if (longest.some((length, axis) => length > (shape[axis] ?? -1))) {
    throw new DataError(
      `${label} has a cell as large as ${formatShape(longest)}, which cannot be padded to ${formatShape(wanted)}. ` +
        'Give "pad" a larger shape, or cut the lists short with map.',
    );
  }

  const filler = padding.value ?? fillerLike(sample);
  const fill = (item: unknown, axis: number): unknown => {
    if (axis === shape.length) return item ?? filler;
    const list = asList(item);
    const filled = Array.from({ length: shape[axis]! }, (_, index) => fill(list[index], axis + 1));
    return list instanceof Int32Array ? Int32Array.from(filled as number[]) : filled;
  };
  return lists.map((list) => fill(list, 0));
}
