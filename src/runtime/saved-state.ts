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
