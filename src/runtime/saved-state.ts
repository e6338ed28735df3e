import * as v from 'valibot';
import { DataLossError } from './errors.js';

/** What JSON can hold. */
export type Json = null | boolean | number | string | readonly Json[] | { readonly [key: string]: Json | undefined };

/** The typed arrays that a checkpoint stores as tensors. */
export type TypedArray =
  Float64Array | Float32Array | Int32Array | Int16Array | Int8Array | Uint32Array | Uint16Array | Uint8Array;

/** What may travel in a checkpoint beside the weights: JSON, non-finite numbers and typed arrays. */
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
