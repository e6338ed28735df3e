// The safetensors container (https://github.com/huggingface/safetensors): the header's length in 8 bytes, a JSON header,
// then the tensors with no gaps. What the tensors and the metadata mean is left to format.ts.
import * as v from 'valibot';
import { DataLossError, ResourceExhaustedError } from '../runtime/errors.js';
import type { TypedArray } from '../runtime/saved-state.js';
import { formatShape, type Shape, sizeOf } from '../runtime/value.js';
import type { OpenFile } from './file-store.js';

export const LENGTH_BYTES = 8;
/** The limit of the reference reader. */
const LONGEST_HEADER = 100_000_000;
const METADATA = '__metadata__';

/** The array that holds each element type. F16 is held as its bits. */
export const ARRAY_OF_STORED = {
  F64: Float64Array,
  F32: Float32Array,
  I32: Int32Array,
  I16: Int16Array,
  I8: Int8Array,
  U32: Uint32Array,
  U16: Uint16Array,
  U8: Uint8Array,
  F16: Uint16Array,
  BOOL: Uint8Array,
} as const;

export type StoredType = keyof typeof ARRAY_OF_STORED;

export interface StoredTensor {
  readonly dtype: StoredType;
  readonly shape: Shape;
  readonly data: TypedArray;
}

/** A header as read, with its tensors' entries still unchecked. */
export interface Header {
  /** The start of the file, up to the first tensor. */
  readonly bytes: Uint8Array;
  readonly metadata: Readonly<Record<string, string>>;
  readonly entries: Readonly<Record<string, unknown>>;
}

const Count = v.pipe(v.number(), v.safeInteger(), v.minValue(0));
const HeaderSchema = v.looseObject({ [METADATA]: v.optional(v.record(v.string(), v.string()), {}) });
const EntrySchema = v.object({
  dtype: v.picklist(Object.keys(ARRAY_OF_STORED) as StoredType[]),
  shape: v.array(Count),
  data_offsets: v.tuple([Count, Count]),
});

/** `input` as `schema` describes it. Anything else means that the file is damaged. */
export function parseStored<Schema extends v.GenericSchema>(
  what: string,
  schema: Schema,
  input: unknown,
): v.InferOutput<Schema> {
  const result = v.safeParse(schema, input, { abortEarly: true });
  if (result.success) return result.output;
  const place = v.getDotPath(result.issues[0]);
  throw new DataLossError(`${what} is not valid${place ? ` at "${place}"` : ''}`);
}

export function bytesOf({ buffer, byteOffset, byteLength }: TypedArray): Uint8Array {
  return new Uint8Array(buffer, byteOffset, byteLength);
}

/** The file as pieces: its header, then views of the tensors' own memory. The metadata comes first, in its order. */
export function layOut(
  metadata: Readonly<Record<string, string>>,
  tensors: ReadonlyMap<string, StoredTensor>,
): [header: Uint8Array, ...data: Uint8Array[]] {
  // With the widest elements first, every tensor is aligned for readers that map the file.
  const ordered = [...tensors].sort(([, a], [, b]) => b.data.BYTES_PER_ELEMENT - a.data.BYTES_PER_ELEMENT);
  // Joined as text, because an object would move names that look like numbers to the front.
  const members = [`"${METADATA}":${JSON.stringify(metadata)}`];
  let end = 0;
  for (const [name, { dtype, shape, data }] of ordered) {
    const entry = { dtype, shape, data_offsets: [end, end + data.byteLength] };
    members.push(`${JSON.stringify(name)}:${JSON.stringify(entry)}`);
    end += data.byteLength;
  }
  const json = new TextEncoder().encode(`{${members.join(',')}}`);
  const length = Math.ceil(json.length / LENGTH_BYTES) * LENGTH_BYTES;
  if (length > LONGEST_HEADER) {
    throw new ResourceExhaustedError(
      `The saved state takes ${length} bytes as JSON, and the limit is ${LONGEST_HEADER}. Keep long lists of numbers in typed arrays.`,
    );
  }
  const header = new Uint8Array(LENGTH_BYTES + length).fill(' '.charCodeAt(0));
  new DataView(header.buffer).setBigUint64(0, BigInt(length), true);
  header.set(json, LENGTH_BYTES);
  return [header, ...ordered.map(([, { data }]) => bytesOf(data))];
}

/** Reads no more than the file holds, whatever length it claims. */
export async function readHeader(file: OpenFile): Promise<Header> {
  const start = await file.read(0, LENGTH_BYTES);
  if (start.length < LENGTH_BYTES) throw new DataLossError(`it is cut off after ${start.length} bytes`);
  const length = new DataView(start.buffer).getBigUint64(0, true);
  if (length > Math.min(file.size - LENGTH_BYTES, LONGEST_HEADER)) {
    throw new DataLossError(`its header claims ${length} bytes, in a file of ${file.size}`);
  }
  const bytes = await file.read(0, LENGTH_BYTES + Number(length));
  const text = new TextDecoder().decode(bytes.subarray(LENGTH_BYTES));
  const json = parseStored('its header', v.pipe(v.string(), v.parseJson()), text);
  // Taken from the JSON itself: the schema would leave out a tensor called `constructor`.
  const { [METADATA]: _, ...entries } = Object(json);
  return { bytes, metadata: parseStored('its header', HeaderSchema, json)[METADATA], entries };
}

/** The tensors in the order of the file. Every size is checked against the file's before anything is allocated. */
export async function readTensors(file: OpenFile, header: Header): Promise<Map<string, StoredTensor>> {
  const entries = Object.entries(header.entries)
    .map(([name, entry]) => {
      const { dtype, shape, data_offsets } = parseStored(`the entry of "${name}"`, EntrySchema, entry);
      return { name, dtype, shape, start: data_offsets[0], length: data_offsets[1] - data_offsets[0] };
    })
    .sort((a, b) => a.start - b.start || a.length - b.length);

  let end = 0;
  for (const { name, dtype, shape, start, length } of entries) {
    if (length !== sizeOf(shape) * ARRAY_OF_STORED[dtype].BYTES_PER_ELEMENT) {
      throw new DataLossError(`"${name}" is ${dtype} ${formatShape(shape)}, but has ${length} bytes`);
    }
    if (start !== end) throw new DataLossError(`"${name}" does not start where the tensor before it ends`);
    end += length;
  }
  const claimed = header.bytes.length + end;
  if (claimed !== file.size) throw new DataLossError(`it has ${file.size} bytes, and its header describes ${claimed}`);

  const tensors = entries.map(async ({ name, dtype, shape, start, length }) => {
    const bytes = await file.read(header.bytes.length + start, length);
    if (bytes.length < length) throw new DataLossError(`it is cut off inside "${name}"`);
    return [name, { dtype, shape, data: new ARRAY_OF_STORED[dtype](bytes.buffer) }] as const;
  });
  return new Map(await Promise.all(tensors));
}
