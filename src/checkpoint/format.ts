// A checkpoint as a safetensors file. docs/checkpoints.md describes the format.
import * as v from 'valibot';
import { files } from '#platform/checkpoint/files';
import { DataLossError, InvalidArgumentError, UnsupportedVersionError } from '../runtime/errors.js';
import { is } from '../runtime/options.js';
import { jsonText, type SavedState } from '../runtime/saved-state.js';
import { bytesOf, type DType, sameShape, type TensorData, Value } from '../runtime/value.js';
import type { VariableInfo } from '../runtime/variables.js';
import { checksumOf } from './checksum.js';
import type { OpenFile } from './file-store.js';
import { PackedValue } from './packed-value.js';
import {
  type Header,
  LENGTH_BYTES,
  layOut,
  parseStored,
  readHeader,
  readTensors,
  type StoredTensor,
  type StoredType,
} from './safetensors.js';
import { decodeState, encodeState } from './state.js';

/** A variable and its value at the checkpoint's step. */
export interface SavedVariable extends VariableInfo {
  readonly value: Value;
}

/** What a checkpoint is made of. */
export interface CheckpointContents {
  readonly globalStep: number;
  readonly variables: readonly SavedVariable[];
  readonly state: Readonly<Record<string, SavedState>>;
  readonly path?: string | undefined;
}

const FORMAT = 'hookstep-checkpoint';
const VERSION = 1;

/** The checksum covers the whole file, with these digits standing in for the checksum itself. */
const BLANK_CHECKSUM = '0'.repeat(64);
const CHECKSUM_OFFSET = LENGTH_BYTES + '{"__metadata__":{"checksum":"'.length;
const VERSION_OFFSET = CHECKSUM_OFFSET + `${BLANK_CHECKSUM}","format":"${FORMAT}","version":"`.length;

const RESERVED_NAME = /^__(metadata__$|state__\/|scales__\/)/;
const scalesName = (variable: string): string => `__scales__/${variable}`;

const STORED_TYPE_OF = { float32: 'F32', int32: 'I32', bool: 'BOOL' } as const satisfies Record<DType, StoredType>;

const Digits = v.pipe(v.string(), v.digits(), v.transform(Number), v.safeInteger());
const VariableSchema = v.object({
  name: v.string(),
  role: v.picklist(['model', 'optimizer', 'learningRate', 'average']),
  trainable: v.boolean(),
  averageOf: v.exactOptional(v.string()),
});
/** Unknown keys are ignored, so a later hookstep may add some within this version. */
const MetadataSchema = v.object({
  global_step: Digits,
  variables: jsonText(v.array(VariableSchema)),
  state: v.pipe(v.string(), v.parseJson(), v.check(is.object.accepts)),
});

function tensorsOf({ name, value }: SavedVariable): [string, StoredTensor][] {
  if (RESERVED_NAME.test(name)) {
    throw new InvalidArgumentError(`A checkpoint keeps the name "${name}" for itself. Rename the variable.`);
  }
  const { shape } = value;
  if (!(value instanceof PackedValue)) return [[name, { dtype: STORED_TYPE_OF[value.dtype], shape, data: value.data }]];
  const { packing } = value;
  const packed: [string, StoredTensor] = [name, { dtype: packing.dtype, shape, data: packing.data }];
  if (packing.dtype === 'F16') return [packed];
  return [packed, [scalesName(name), { dtype: 'F32', shape: [packing.scales.length], data: packing.scales }]];
}

function storedValue(name: string, find: (name: string) => StoredTensor): Value {
  const { dtype, shape, data } = find(name);
  if (dtype === 'F16') return new PackedValue(shape, { dtype, data: data as Uint16Array });
  if (dtype === 'I8') {
    const scales = find(scalesName(name));
    if (scales.dtype !== 'F32' || !sameShape(scales.shape, shape.slice(-1))) {
      throw new DataLossError(`the scales of "${name}" do not fit it`);
    }
    return new PackedValue(shape, { dtype, data: data as Int8Array, scales: scales.data as Float32Array });
  }
  const ours = (Object.keys(STORED_TYPE_OF) as DType[]).find((each) => STORED_TYPE_OF[each] === dtype);
  if (!ours) throw new DataLossError(`the variable "${name}" is ${dtype}`);
  return new Value(shape, ours, data as TensorData);
}

/** Writes straight from the variables' memory, which must not change meanwhile. */
export async function writeCheckpointFile(path: string, contents: CheckpointContents): Promise<void> {
  const tensors = new Map(contents.variables.flatMap(tensorsOf));
  const firstOfState = tensors.size;
  const state = encodeState(contents.state, (tensor) => {
    const name = `__state__/${tensors.size - firstOfState}`;
    tensors.set(name, tensor);
    return name;
  });
  const variables = contents.variables.map(({ name, role, trainable, averageOf }) => ({
    name,
    role,
    trainable,
    averageOf,
  }));
  const metadata = {
    // The first three keys have fixed offsets in the file.
    checksum: BLANK_CHECKSUM,
    format: FORMAT,
    version: String(VERSION),
    global_step: String(contents.globalStep),
    variables: JSON.stringify(variables),
    state: JSON.stringify(state),
  };
  const pieces = layOut(metadata, tensors);
  pieces[0].set(new TextEncoder().encode(await checksumOf(pieces)), CHECKSUM_OFFSET);
  await files.write(path, pieces);
}

/** Whether hookstep wrote the file. Either test is enough, so that one flipped bit cannot bypass the checksum. */
export function isCheckpointHeader({ metadata }: Header): boolean {
  return metadata.format === FORMAT || ['checksum', 'global_step', 'variables'].every((key) => key in metadata);
}

/** This runs before the checksum is verified, because a later version may compute that in another way. */
async function checkVersion(path: string, file: OpenFile, header: Header): Promise<void> {
  const { metadata } = header;
  if (metadata.format !== FORMAT) throw new DataLossError('its metadata is not that of a hookstep checkpoint');
  const version = parseStored('its version', Digits, metadata.version);
  if (version <= VERSION) return;
  // One flipped bit makes a 1 a 3. Only in that case does the checksum match once our own version digit is put back.
  header.bytes[VERSION_OFFSET] = String(VERSION).charCodeAt(0);
  if (await readVerifiedTensors(file, header).catch(() => undefined)) {
    throw new DataLossError(`it claims the newer version ${version}, but its checksum is that of version ${VERSION}`);
  }
  throw new UnsupportedVersionError(
    `${path} has format version ${version}, which is newer than this hookstep reads (${VERSION}). Upgrade hookstep.`,
  );
}

async function readVerifiedTensors(file: OpenFile, header: Header): Promise<Map<string, StoredTensor>> {
  const { bytes, metadata } = header;
  const tensors = await readTensors(file, header);
  const stored = bytes.subarray(CHECKSUM_OFFSET, CHECKSUM_OFFSET + BLANK_CHECKSUM.length);
  const isAtOffset = new TextDecoder().decode(stored) === metadata.checksum;
  stored.fill(BLANK_CHECKSUM.charCodeAt(0));
  const actual = await checksumOf([bytes, ...Array.from(tensors.values(), ({ data }) => bytesOf(data))]);
  if (!isAtOffset || actual !== metadata.checksum) throw new DataLossError('its checksum does not match its contents');
  return tensors;
}

async function readContents(path: string, file: OpenFile): Promise<CheckpointContents> {
  const header = await readHeader(file);
  await checkVersion(path, file, header);
  const tensors = await readVerifiedTensors(file, header);

  const metadata = parseStored('its metadata', MetadataSchema, header.metadata);
  const find = (name: string): StoredTensor => {
    const tensor = tensors.get(name);
    if (!tensor) throw new DataLossError(`it lacks the tensor "${name}"`);
    return tensor;
  };
  const variables = metadata.variables.map((info) => {
    const value = storedValue(info.name, find);
    return { ...info, shape: value.shape, dtype: value.dtype, value };
  });
  const state = decodeState(metadata.state, find) as CheckpointContents['state'];
  return { globalStep: metadata.global_step, variables, state, path };
}

/** Returns exactly what was written, or throws `NotFoundError`, `DataLossError` or `UnsupportedVersionError`. */
export async function readCheckpointFile(path: string): Promise<CheckpointContents> {
  try {
    return await files.open(path, (file) => readContents(path, file));
  } catch (error) {
    if (!(error instanceof DataLossError)) throw error;
    throw new DataLossError(`${path} is damaged: ${error.message}.`, { cause: error });
  }
}
