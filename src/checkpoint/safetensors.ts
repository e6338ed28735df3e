// The safetensors container (https://github.com/huggingface/safetensors): the header's length in 8 bytes, a JSON header,
// then the tensors with no gaps. format.ts says what they mean in a checkpoint.
import { getFloat16 } from '@petamoriken/float16';
import * as v from 'valibot';
import { DataLossError, ResourceExhaustedError } from '../runtime/errors.js';
import { type TypedArray, wholeNumber } from '../runtime/saved-state.js';
import { bytesOf, formatShape, type Shape, sizeOf, Value } from '../runtime/value.js';
import type { OpenFile } from './file-store.js';

export const LENGTH_BYTES = 8;
/** The limit of the reference reader. */
const LONGEST_HEADER = 100_000_000;
const METADATA = '__metadata__';

/** The element types that hookstep writes, and the array that holds each. F16 is held as its bits. */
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

/** Other programs write further types. The size of one that is not listed here cannot be checked. */
const BYTES_OF = new Map<string, number>([
  ...Object.entries(ARRAY_OF_STORED).map(([dtype, array]) => [dtype, array.BYTES_PER_ELEMENT] as const),
  ['BF16', 2],
  ['I64', 8],
]);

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

/** Where one tensor lies in its file. */
export interface Entry {
  readonly name: string;
  readonly dtype: string;
  readonly shape: Shape;
  readonly offset: number;
  readonly length: number;
}

const HeaderSchema = v.looseObject({ [METADATA]: v.nullish(v.record(v.string(), v.string()), {}) });
const EntrySchema = v.object({
  dtype: v.string(),
  shape: v.array(wholeNumber),
  data_offsets: v.tuple([wholeNumber, wholeNumber]),
});

/** Validates `input` against `schema`. A mismatch means that the file is damaged. */
export function parseStored<Schema extends v.GenericSchema>(
  what: string,
  schema: Schema,
  input: unknown,
): v.InferOutput<Schema> {
  const result = v.safeParse(schema, input, { abortEarly: true });
  if (result.success) return result.output;
  const path = v.getDotPath(result.issues[0]);
  throw new DataLossError(`${what} is not valid${path ? ` at "${path}"` : ''}`);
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

/** Never reads past the end of the file, whatever length the header claims. */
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
export function listEntries(file: OpenFile, header: Header): Entry[] {
  const entries = Object.entries(header.entries)
    .map(([name, entry]) => {
      const { dtype, shape, data_offsets } = parseStored(`the entry of "${name}"`, EntrySchema, entry);
      const [start, end] = data_offsets;
      return { name, dtype, shape, offset: header.bytes.length + start, length: end - start };
    })
    .sort((a, b) => a.offset - b.offset || a.length - b.length);

  let end = header.bytes.length;
  for (const { name, dtype, shape, offset, length } of entries) {
    if (BYTES_OF.has(dtype) ? length !== sizeOf(shape) * BYTES_OF.get(dtype)! : length < 0) {
      throw new DataLossError(`"${name}" is ${dtype} ${formatShape(shape)}, but has ${length} bytes`);
    }
    if (offset !== end) throw new DataLossError(`"${name}" does not start where the tensor before it ends`);
    end += length;
  }
  if (end !== file.size) throw new DataLossError(`it has ${file.size} bytes, and its header describes ${end}`);
  return entries;
}

async function readBuffer(file: OpenFile, { name, offset, length }: Entry): Promise<ArrayBuffer> {
  const bytes = await file.read(offset, length);
  if (bytes.length < length) throw new DataLossError(`it is cut off inside "${name}"`);
  return bytes.buffer;
}

/** Every tensor of a file that hookstep wrote, as it is stored. */
export async function readTensors(file: OpenFile, header: Header): Promise<Map<string, StoredTensor>> {
  const tensors = listEntries(file, header).map(async (entry) => {
    const { name, shape } = entry;
    if (!Object.hasOwn(ARRAY_OF_STORED, entry.dtype)) throw new DataLossError(`"${name}" has the type ${entry.dtype}`);
    const dtype = entry.dtype as StoredType;
    return [name, { dtype, shape, data: new ARRAY_OF_STORED[dtype](await readBuffer(file, entry)) }] as const;
  });
  return new Map(await Promise.all(tensors));
}

/** One tensor as float32, int32 or bool. Returns nothing if it has no such form, as quantized weights do not. */
export async function readValue(file: OpenFile, entry: Entry): Promise<Value | undefined> {
  const { dtype, shape } = entry;
  const buffer = await readBuffer(file, entry);
  switch (dtype) {
    case 'F64':
      return new Value(shape, 'float32', new Float32Array(new Float64Array(buffer)));
    case 'F32':
      return new Value(shape, 'float32', new Float32Array(buffer));
    case 'F16': {
      const halves = new DataView(buffer);
      const floats = new Float32Array(sizeOf(shape)).map((_, index) => getFloat16(halves, 2 * index, true));
      return new Value(shape, 'float32', floats);
    }
    case 'BF16': {
      // A bfloat16 is the upper half of a float32.
      const bits = new Uint32Array(new Uint16Array(buffer)).map((half) => half << 16);
      return new Value(shape, 'float32', new Float32Array(bits.buffer));
    }
    case 'I64': {
      const wide = new BigInt64Array(buffer);
      const fits = wide.every((element) => BigInt.asIntN(32, element) === element);
      return fits ? new Value(shape, 'int32', Int32Array.from(wide, Number)) : undefined;
    }
    case 'I32':
      return new Value(shape, 'int32', new Int32Array(buffer));
    case 'BOOL':
      return new Value(shape, 'bool', new Uint8Array(buffer).map(Math.sign));
    default:
      return undefined;
  }
}
