import * as v from 'valibot';
import { DataLossError } from './errors.js';
import type { TensorData } from './value.js';

/** What JSON can hold. */
export type Json = null | boolean | number | string | readonly Json[] | { readonly [key: string]: Json | undefined };

/** The typed arrays that a checkpoint stores as tensors. */
export type TypedArray =
  Float64Array | Float32Array | Int32Array | Int16Array | Int8Array | Uint32Array | Uint16Array | Uint8Array;

/** The values that a checkpoint can store beside the weights: JSON, non-finite numbers and typed arrays. */
export type SavedState =
  | undefined
  | null
  | boolean
  | number
  | string
  | TypedArray
  | readonly SavedState[]
  | { readonly [key: string]: SavedState };

/** The schema of a number that may be NaN, as a loss may. `v.number()` refuses that. */
export const anyNumber = v.union([v.number(), v.nan()]);

/** The schema of a count or a length. */
export const wholeNumber = v.pipe(v.number(), v.safeInteger(), v.minValue(0));

/** The schema of text that holds JSON, which `schema` then validates. */
export const jsonText = <Schema extends v.GenericSchema>(schema: Schema) => v.pipe(v.string(), v.parseJson(), schema);

/** The schema of state that its owner validates. */
export const anyState: v.GenericSchema<unknown, SavedState> = v.custom<SavedState>(() => true);

export const tensorData = v.custom<TensorData>(ArrayBuffer.isView, 'Expected a typed array');

/** The schema of an object whose keys a user chose. `v.record` would drop one such as `constructor`. */
export function recordOf<Item extends v.GenericSchema>(
  item: Item,
): v.GenericSchema<Record<string, v.InferOutput<Item>>> {
  const isRecord = (value: unknown): boolean =>
    typeof value === 'object' && value !== null && Object.values(value).every((each) => v.is(item, each));
  return v.custom(isRecord, `Expected an object of ${item.expects}`);
}

/** Whether two states are the same in every part. NaN is the same as NaN. */
export function isSameState(a: SavedState, b: SavedState): boolean {
  if (typeof a !== 'object' || typeof b !== 'object' || a === null || b === null) return Object.is(a, b);
  if (ArrayBuffer.isView(a) && ArrayBuffer.isView(b)) {
    return a.length === b.length && a.every((number, index) => Object.is(number, b[index]));
  }
  const entries = Object.entries(a);
  return (
    entries.length === Object.keys(b).length && entries.every(([key, item]) => isSameState(item, Reflect.get(b, key)))
  );
}

/** Checks state that was read from a checkpoint. `owner` names whose it is, for the error. */
export function parseState<Schema extends v.GenericSchema>(
  owner: string,
  schema: Schema,
  state: unknown,
): v.InferOutput<Schema> {
  const parsed = v.safeParse(schema, state);
  if (parsed.success) return parsed.output;
  throw new DataLossError(
    `The checkpoint holds state for ${owner} that hookstep did not write: ${v.summarize(parsed.issues)}\n` +
      'Restore a good copy of the checkpoint, or give your own hook of that name another name.',
  );
}
