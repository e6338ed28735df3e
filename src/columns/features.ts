// A batch is flat: `features`, or `features/age` and `features/city`. A model function receives it in its original
// structure.
import type { Batch, Signature } from '../data/batch.js';
import { DataError } from '../runtime/errors.js';
import { filterValues, mapValues } from '../runtime/records.js';
import { didYouMean, listNames } from '../runtime/wording.js';
import type { Mode } from '../session/hook.js';

type Part = 'features' | 'labels';

const isIn = (part: Part, path: string): boolean => path === part || path.startsWith(`${part}/`);

const featuresOf = <Item>(columns: Readonly<Record<string, Item>>): Record<string, Item> =>
  filterValues(columns, (_, path) => isIn('features', path));

/** `age` for `features/age`. Absent for the single feature array. */
export function featureKeyOf(path: string): string | undefined {
  return path === 'features' ? undefined : path.slice('features/'.length);
}

/** The columns that the model function gets. Predicting has no labels, whatever the input has. */
export function columnsFor(mode: Mode, batch: Batch): Batch {
  const paths = Object.keys(batch);
  const stray = paths.find((path) => !isIn('features', path) && !isIn('labels', path))?.split('/')[0];
  if (stray !== undefined || !paths.some((path) => isIn('features', path))) {
    const hint = stray === undefined ? '' : didYouMean(stray, ['features', 'labels']);
    throw new DataError(
      `A batch must be { features, labels } or { xs, ys }, but this one has ${listNames(paths)}.${hint} ` +
        'Any further column, such as weights, goes among the features.',
    );
  }
  return mode === 'predict' ? featuresOf(batch) : batch;
}

/** The features or the labels of a flat batch: one column, a list of them or an object of them. */
export function partOf(part: Part, columns: Readonly<Record<string, unknown>>): unknown {
  if (part in columns) return columns[part];
  const entries = Object.entries(columns)
    .filter(([path]) => isIn(part, path))
    .map(([path, column]) => [path.slice(part.length + 1), column] as const);
  if (entries.length === 0) return undefined;
  const isList = entries.every(([key], index) => key === String(index));
  return isList ? entries.map(([, column]) => column) : Object.fromEntries(entries);
}

/** The type of one example's cell in each feature of a batch. */
export type FeatureTypes = Signature;

export function featureTypesOf(batch: Signature): FeatureTypes {
  return mapValues(featuresOf(batch), ({ shape, dtype }) => ({ shape: shape.slice(1), dtype }));
}

/** Returns `latest`, except that a list that is padded per batch keeps its greatest length so far. */
export function widen(earlier: FeatureTypes | undefined, latest: FeatureTypes): FeatureTypes {
  return mapValues(latest, (type, path) => {
    const before = earlier?.[path];
    const wasLonger = before?.shape.length === 1 && type.shape.length === 1 && before.shape[0]! > type.shape[0]!;
    return wasLonger && before.dtype === type.dtype ? before : type;
  });
}

/** The signature of a batch of `size` examples. */
export function batchOf(size: number, features: FeatureTypes): Signature {
  return mapValues(features, ({ shape, dtype }) => ({ shape: [size, ...shape], dtype }));
}
