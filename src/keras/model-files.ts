// A model in TF.js's own layers format, on disk or in a browser's storage.
import * as tf from '@tensorflow/tfjs';
import * as v from 'valibot';
import { files } from '#platform/checkpoint/files';
import { replaceFile } from '../checkpoint/leftovers.js';
import { DataLossError, messageOf } from '../runtime/errors.js';
import { checkArgument, checkOptions, is } from '../runtime/options.js';
import { sizeOf } from '../runtime/value.js';
import { saveWithOptimizer } from '../trace/stock/model.js';
import { checkModel } from './model/compiled-model.js';

const MODEL_FILE = 'model.json';
const WEIGHTS_FILE = 'weights.bin';
const BYTES_OF: Readonly<Record<string, number>> = { float32: 4, int32: 4, bool: 1, uint8: 1, uint16: 2, float16: 2 };

const isInsideFolder = (path: string): boolean => !path.split(/[\\/]/).includes('..');
const weightsGroup = v.looseObject({
  paths: v.array(v.pipe(v.string(), v.check(isInsideFolder, 'A weights file must be inside the folder'))),
  weights: v.array(v.looseObject({ name: v.string(), shape: v.array(v.number()), dtype: v.string() })),
});
const modelFile = v.looseObject({
  modelTopology: v.looseObject({}),
  weightsManifest: v.optional(v.array(weightsGroup)),
});

interface SaveModelOptions {
  /** Also saves the loss, the metrics and the optimizer with its state, so that the model loads compiled. */
  readonly includeOptimizer?: boolean | undefined;
}

/** Writes `model.json` and `weights.bin` into the folder `path`, as `tf.loadLayersModel` reads them. */
export async function saveModel(model: tf.LayersModel, path: string, options: SaveModelOptions = {}): Promise<void> {
  checkModel('saveModel', model);
  checkArgument('saveModel: the path', path, is.nonEmptyString);
  checkOptions('saveModel', options, { includeOptimizer: is.boolean });
  const folder = withoutScheme(path);
  const save = async (artifacts: tf.io.ModelArtifacts): Promise<tf.io.SaveResult> => {
    const { weightData = [], weightSpecs: weights, ...rest } = artifacts;
    const bytes = [weightData].flat().map((buffer) => new Uint8Array(buffer));
    const description = { ...rest, weightsManifest: [{ paths: [WEIGHTS_FILE], weights }] };
    // The weights first: a folder never describes weights that are not there yet.
    await replaceFile(files.join(folder, WEIGHTS_FILE), bytes);
    await replaceFile(files.join(folder, MODEL_FILE), JSON.stringify(description));
    return { modelArtifactsInfo: tf.io.getModelArtifactsInfoForJSON(artifacts) };
  };
  if (options.includeOptimizer && model.optimizer) await saveWithOptimizer(model, { save });
  else await model.save({ save });
}

/** Reads a model in TF.js's layers format, from its folder or its `model.json`. */
export async function loadModel(path: string): Promise<tf.LayersModel> {
  checkArgument('loadModel: the path', path, is.nonEmptyString);
  const given = withoutScheme(path);
  const file = (await files.kindOf(given)) === 'file' ? given : files.join(given, MODEL_FILE);
  const json = parseModelFile(file, await files.readText(file));
  const artifacts = await tf.io.getModelArtifactsForJSON(json, (manifest) => readShards(file, manifest));
  return tf.loadLayersModel({ load: async () => artifacts });
}

/** tfjs-node's users have paths of this form. */
const withoutScheme = (path: string): string => path.replace(/^file:\/\//, '');

function parseModelFile(file: string, text: string): tf.io.ModelJSON {
  try {
    const json = v.parse(modelFile, JSON.parse(text));
    if (json.format === 'graph-model') throw new Error('it is a graph model, which has no layers to train');
    return json as unknown as tf.io.ModelJSON;
  } catch (cause) {
    throw new DataLossError(`${file} is not a model in TF.js's layers format: ${messageOf(cause)}.`, { cause });
  }
}

async function readShards(
  file: string,
  manifest: tf.io.WeightsManifestConfig,
): Promise<[tf.io.WeightsManifestEntry[], ArrayBuffer[]]> {
  const folder = file.replace(/[^\\/]*$/, '') || '.';
  const paths = manifest.flatMap((group) => group.paths.map((path) => files.join(folder, path)));
  const shards = await Promise.all(paths.map(async (path) => new Uint8Array(await files.read(path)).buffer));
  const specs = tf.io.getWeightSpecs(manifest);
  const expected = specs.reduce(
    (sum, { shape, dtype, quantization }) => sum + sizeOf(shape) * BYTES_OF[quantization?.dtype ?? dtype]!,
    0,
  );
  const found = shards.reduce((sum, { byteLength }) => sum + byteLength, 0);
  if (found === expected) return [specs, shards];
  throw new DataLossError(
    `${file} lists ${expected} bytes of weights, but ${paths.join(', ')} has ${found}. Save or copy it again.`,
  );
}
