// Rebuilds an export's encoders. The columns go through the public functions, which validate them.
import * as v from 'valibot';
import { DataLossError, messageOf } from '../runtime/errors.js';
import type { Json } from '../runtime/saved-state.js';
import type { Encoder } from '../trace/trace.js';
import { hashBucket, identity, vocabulary } from './categorical.js';
import { CategoricalColumn, type FeatureColumn } from './column.js';
import { crossed } from './crossed.js';
import { denseEncoder, idsEncoder, weightsEncoder } from './encoders.js';
import { bucketized, NumericColumn, numeric } from './numeric.js';
import { IndicatorColumn, indicator, weighted } from './wrappers.js';

const MAKERS = { numeric, bucketized, vocabulary, identity, hashBucket, crossed, weighted, indicator };

const ColumnSchema = v.object({
  type: v.picklist(Object.keys(MAKERS) as (keyof typeof MAKERS)[]),
  of: v.unknown(),
  options: v.optional(v.unknown()),
});
const EncoderSchema = v.object({
  kind: v.picklist(['dense', 'ids', 'weights']),
  columns: v.pipe(v.array(v.unknown()), v.nonEmpty()),
  paths: v.custom<Record<string, string>>((paths) => v.is(v.record(v.string(), v.string()), paths)),
});

/** Rebuilds a column, or a list of them, from its spec. A key is returned unchanged. */
function revive(spec: unknown): unknown {
  if (typeof spec === 'string') return spec;
  if (Array.isArray(spec)) return spec.map(revive);
  const { type, of, options } = v.parse(ColumnSchema, spec);
  const make = MAKERS[type] as (of: unknown, options: unknown) => FeatureColumn;
  return make(revive(of), options);
}

function parseEncoder(spec: Json): Encoder {
  const { kind, paths, ...stored } = v.parse(EncoderSchema, spec);
  const columns = stored.columns.map(revive);
  if (kind === 'dense' && columns.every((each) => each instanceof NumericColumn || each instanceof IndicatorColumn)) {
    return denseEncoder(columns, paths);
  }
  const [column] = columns;
  if (kind === 'ids' && column instanceof CategoricalColumn) return idsEncoder(column, paths);
  if (kind === 'weights' && column instanceof CategoricalColumn) return weightsEncoder(column, paths);
  throw new RangeError(`Its columns cannot give ${kind}.`);
}

/** Rebuilds an encoder from its `spec`. */
export function encoderFromSpec(spec: Json): Encoder {
  try {
    return parseEncoder(spec);
  } catch (cause) {
    throw new DataLossError(`The export's preprocessing is not valid. ${messageOf(cause)}`, { cause });
  }
}
