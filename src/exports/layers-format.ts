// Reads and writes TF.js's layers format: a `model.json`, and the weights files that its manifest lists.
//
// hookstep adds one key to the manifest, which TF.js ignores. It holds a checksum of `weights.bin`, and each weight's
// stable name. Tools that rewrite the weights also rewrite the manifest, so they leave no stale checksum behind.
import * as tf from '@tensorflow/tfjs';
import * as v from 'valibot';
import { files } from '#platform/checkpoint/files';
import { checksumOf } from '../checkpoint/checksum.js';
import { replaceFile } from '../checkpoint/leftovers.js';
import { DataLossError, HookstepError, messageOf } from '../runtime/errors.js';
import { wholeNumber } from '../runtime/saved-state.js';
import { sizeOf } from '../runtime/value.js';

const MODEL_FILE = 'model.json';
const WEIGHTS_FILE = 'weights.bin';
const BYTES_OF: Readonly<Record<string, number>> = { float32: 4, int32: 4, bool: 1, uint8: 1, uint16: 2, float16: 2 };

const isInsideFolder = (path: string): boolean => !path.split(/[\\/]/).includes('..');
const GroupSchema = v.looseObject({
  paths: v.array(v.pipe(v.string(), v.check(isInsideFolder, 'A weights file must be inside the folder'))),
  weights: v.array(
    v.looseObject({
      name: v.string(),
      shape: v.array(wholeNumber),
      dtype: v.string(),
    }),
  ),
  hookstep: v.optional(v.object({ checksums: v.array(v.string()), names: v.array(v.string()) })),
});
const ModelSchema = v.looseObject({
  modelTopology: v.looseObject({}),
  weightsManifest: v.optional(v.array(GroupSchema)),
});

type Description = v.InferOutput<typeof ModelSchema>;

interface LayersFiles {
  /** The path of `model.json`. */
  readonly file: string;
  readonly artifacts: tf.io.ModelArtifacts;
  /**
   * The stable names of the first weights in the manifest. An optimizer's follow them. Only `saveModel` writes these.
   */
  readonly names: readonly string[] | undefined;
}

/** tfjs-node's users write their paths as `file://` URLs. */
export const withoutScheme = (path: string): string => path.replace(/^file:\/\//, '');

/** Whether `path` is a `model.json`, or a folder with one. */
export async function isLayersFormat(path: string): Promise<boolean> {
  const kind = await files.kindOf(path);
  if (kind !== 'folder') return kind === 'file' && path.endsWith(MODEL_FILE);
  return (await files.kindOf(files.join(path, MODEL_FILE))) === 'file';
}

export async function writeLayersFiles(
  folder: string,
  { weightData = [], weightSpecs: weights = [], ...rest }: tf.io.ModelArtifacts,
  names: readonly string[],
): Promise<void> {
  const file = files.join(folder, MODEL_FILE);
  const bytes = [weightData].flat().map((buffer) => new Uint8Array(buffer));
  const checksum = await checksumOf(bytes);
  const group = { paths: [WEIGHTS_FILE], weights, hookstep: { checksums: [checksum], names } };
  await admitNewWeights(file, names, checksum);
  // The weights go first, so that the folder never describes weights that are not there yet.
  await replaceFile(files.join(folder, WEIGHTS_FILE), bytes);
  await replaceFile(file, JSON.stringify({ ...rest, weightsManifest: [group] }));
}

/** Two files cannot be replaced atomically, so during a save the earlier manifest accepts both checksums. */
async function admitNewWeights(file: string, names: readonly string[], checksum: string): Promise<void> {
  const earlier = await files
    .readText(file)
    .then((text) => parseDescription(file, text))
    .catch(() => undefined);
  const record = earlier?.weightsManifest?.[0]?.hookstep;
  if (!record || JSON.stringify(record.names) !== JSON.stringify(names)) return;
  record.checksums.push(checksum);
  await replaceFile(file, JSON.stringify(earlier));
}

/** `path` is a folder or its `model.json`. */
export async function readLayersFiles(path: string): Promise<LayersFiles> {
  const file = (await files.kindOf(path)) === 'file' ? path : files.join(path, MODEL_FILE);
  const text = await files.readText(file);
  const description = parseDescription(file, text);
  const groups = description.weightsManifest ?? [];
  try {
    const artifacts = await tf.io.getModelArtifactsForJSON(
      description as unknown as tf.io.ModelJSON,
      async (manifest) => [
        tf.io.getWeightSpecs(manifest),
        (await Promise.all(groups.map((group) => readGroup(file, group)))).flat(),
      ],
    );
    return { file, artifacts, names: groups[0]?.hookstep?.names };
  } catch (error) {
    // A run that is still training may have saved the model again between the two reads.
    if (error instanceof HookstepError && (await files.readText(file)) !== text) return readLayersFiles(file);
    throw error;
  }
}

function parseDescription(file: string, text: string): Description {
  try {
    const json = v.parse(ModelSchema, JSON.parse(text));
    if (json.format === 'graph-model') throw new Error('it is a graph model, which has no layers to train');
    return json;
  } catch (cause) {
    throw new DataLossError(`${file} is not a model in TF.js's layers format: ${messageOf(cause)}.`, { cause });
  }
}

async function readGroup(file: string, group: v.InferOutput<typeof GroupSchema>): Promise<ArrayBuffer[]> {
  const folder = file.replace(/[^\\/]*$/, '') || '.';
  const paths = group.paths.map((path) => files.join(folder, path));
  const shards = await Promise.all(paths.map(async (path) => new Uint8Array(await files.read(path))));
  const expected = (group.weights as tf.io.WeightsManifestEntry[]).reduce(
    (sum, { shape, dtype, quantization }) => sum + sizeOf(shape) * BYTES_OF[quantization?.dtype ?? dtype]!,
    0,
  );
  const found = shards.reduce((sum, { length }) => sum + length, 0);
  if (found !== expected) {
    throw new DataLossError(
      `${file} lists ${expected} bytes of weights, but ${paths.join(', ')} has ${found}. Save or copy it again.`,
    );
  }
  if (group.hookstep && !group.hookstep.checksums.includes(await checksumOf(shards))) {
    throw new DataLossError(
      `${paths.join(', ')} is damaged: its checksum is not the one in ${file}. Save or copy both files again.`,
    );
  }
  return shards.map(({ buffer }) => buffer);
}
