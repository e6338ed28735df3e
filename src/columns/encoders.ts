// The host side of feature columns: encodes a batch as the numbers that a graph takes.

import type { Batch } from '../data/batch.js';
import { toColumn } from '../data/columns.js';
import { DataError } from '../runtime/errors.js';
import { checkArgument, is } from '../runtime/options.js';
import { ownValue } from '../runtime/records.js';
import { type Feed, Value } from '../runtime/value.js';
import type { Encoder } from '../trace/trace.js';
import {
  ABSENT,
  type CategoricalColumn,
  type FeatureColumn,
  type HostDenseColumn,
  type HostFeatures,
  isCategoricalColumn,
} from './column.js';
import { weightsOf } from './wrappers.js';

/** Where each feature is in a batch: `age` at `features/age`. */
export type Paths = Readonly<Record<string, string>>;

function hostFeatures(batch: Batch, paths: Paths, [firstKey]: readonly string[]): HostFeatures {
  function get(key: string) {
    const feature = batch[paths[key]!];
    if (feature) return feature;
    throw new DataError(`The feature "${key}" is missing, and the model needs it. For a gap, give null.`);
  }
  return { rowCount: get(firstKey!).shape[0]!, get };
}

function encoder(
  kind: string,
  columns: readonly FeatureColumn[],
  paths: Paths,
  encode: (features: HostFeatures) => Feed,
): Encoder {
  return {
    spec: { kind, columns: columns.map(({ spec }) => spec), paths },
    encode: (batch) => encode(hostFeatures(batch, paths, columns[0]!.keys)),
  };
}

export const totalWidth = (columns: readonly HostDenseColumn[]): number =>
  columns.reduce((sum, { width }) => sum + width, 0);

/** Several columns side by side in one matrix, so that a wide table is one input and not hundreds. */
export function denseEncoder(columns: readonly HostDenseColumn[], paths: Paths): Encoder {
  const stride = totalWidth(columns);
  return encoder('dense', columns, paths, (features) => {
    const matrix = new Float32Array(features.rowCount * stride);
    let offset = 0;
    for (const column of columns) {
      column.write(features, matrix, offset, stride);
      offset += column.width;
    }
    return new Value([features.rowCount, stride], 'float32', matrix);
  });
}

/**
 * Encodes ids as `[examples, slots]`, with at least one slot. A graph looks up a row for every slot, and a sparse
 * optimizer updates each such row. So an empty slot holds `-1 - row`, for a row that the batch uses anyway.
 */
export function idsEncoder(column: CategoricalColumn, paths: Paths): Encoder {
  return encoder('ids', [column], paths, (features) => {
    const { rowCount } = features;
    const found = column.lookUp(features);
    const ids = found.length > 0 ? found : new Int32Array(rowCount).fill(ABSENT);
    const empty = -1 - (ids.find((id) => id >= 0) ?? 0);
    for (let at = 0; at < ids.length; at++) {
      if (ids[at]! < 0) ids[at] = empty;
      else if (ids[at]! >= column.numBuckets) {
        throw new DataError(
          `The column "${column.name}" got the id ${ids[at]}, but has only ${column.numBuckets} buckets. Raise "numBuckets", or give a "defaultValue".`,
        );
      }
    }
    return new Value([rowCount, ids.length / rowCount], 'int32', ids);
  });
}

/** The weights that go with {@link idsEncoder}'s ids. */
export function weightsEncoder(column: CategoricalColumn, paths: Paths): Encoder {
  return encoder('weights', [column], paths, (features) => {
    const { rowCount } = features;
    const found = weightsOf(column.weightFeatureKey!, features);
    const weights = found.length > 0 ? found : new Float32Array(rowCount);
    return new Value([rowCount, weights.length / rowCount], 'float32', weights);
  });
}

/**
 * Returns the ids that a column assigns to each example, for inspection. -1 is a value outside a vocabulary. `features`
 * has a list, a typed array or a `Value` for each key, with an entry for each example.
 */
export function idsOf(column: CategoricalColumn, features: Readonly<Record<string, unknown>>): number[][] {
  checkArgument('columns.idsOf: the column', column, isCategoricalColumn);
  checkArgument('columns.idsOf: the features', features, is.object);
  const present = column.keys.filter((key) => ownValue(features, key) !== undefined);
  const batch = Object.fromEntries(present.map((key) => [key, toColumn(features[key], `The feature "${key}"`)]));
  const host = hostFeatures(batch, Object.fromEntries(present.map((key) => [key, key])), column.keys);
  const ids = [...column.lookUp(host)];
  const slots = ids.length / host.rowCount;
  return Array.from({ length: host.rowCount }, (_, row) =>
    ids.slice(row * slots, (row + 1) * slots).filter((id) => id !== ABSENT),
  );
}
