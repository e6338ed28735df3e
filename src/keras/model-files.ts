// A model in TF.js's own layers format, and its weights alone as safetensors: on disk, or in a browser's storage.
import * as tf from '@tensorflow/tfjs';
import * as v from 'valibot';
import { files } from '#platform/checkpoint/files';
import { Checkpoint } from '../checkpoint/checkpoint.js';
import { loadCheckpoint } from '../checkpoint/folder.js';
import { CheckpointMismatchError, DataLossError, messageOf } from '../runtime/errors.js';
import { checkArgument, checkOptions, is } from '../runtime/options.js';
import { formatShape, sameShape, sizeOf } from '../runtime/value.js';
import type { Session } from '../session/hook.js';
import { weightsOf } from '../trace/layers/structure.js';
import { valueToTensor } from '../trace/tensors.js';
import { checkModel } from './model/compiled-model.js';
import { ModelRuntime } from './model/model-runtime.js';
import { readWeights } from './session-model.js';
import { writeFile } from './write-file.js';

const MODEL_FILE = 'model.json';
const WEIGHTS_FILE = 'weights.bin';
const BYTES_OF: Readonly<Record<string, number>> = { float32: 4, int32: 4, bool: 1, uint8: 1, uint16: 2, float16: 2 };

const modelFile = v.looseObject({
  modelTopology: v.looseObject({}),
  weightsManifest: v.optional(
    v.array(
      v.looseObject({
        paths: v.array(
          v.pipe(
            v.string(),
            v.check((path) => !path.split(/[\\/]/).includes('..'), 'A weights file must be inside the folder'),
          ),
        ),
        weights: v.array(v.looseObject({ name: v.string(), shape: v.array(v.number()), dtype: v.string() })),
      }),
    ),
  ),
});

/** The options of {@link saveModel}. */
export interface SaveModelOptions {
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
    // The weights first: a folder never describes weights that are not there yet.
    await writeFile(
      files.join(folder, WEIGHTS_FILE),
      [weightData].flat().map((buffer) => new Uint8Array(buffer)),
    );
    await writeFile(
      files.join(folder, MODEL_FILE),
      JSON.stringify({ ...rest, weightsManifest: [{ paths: [WEIGHTS_FILE], weights }] }),
    );
    return { modelArtifactsInfo: tf.io.getModelArtifactsInfoForJSON(artifacts) };
  };
  if (options.includeOptimizer && model.optimizer) await saveWithOptimizer(model, { save });
  else await model.save({ save });
}

/** TF.js's optimizers make a tensor of their step count for each save, and nobody disposes it. */
async function saveWithOptimizer(model: tf.LayersModel, handler: tf.io.IOHandler): Promise<void> {
  const weights = await model.optimizer.getWeights();
  const optimizer = Object.create(model.optimizer, { getWeights: { value: async () => weights } });
  try {
    await Object.create(model, { optimizer: { value: optimizer } }).save(handler, { includeOptimizer: true });
  } finally {
    for (const { tensor } of weights) if (!(tensor instanceof tf.Variable)) tensor.dispose();
  }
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

/** The model's variables as they are now. Their order goes with them, as names are known only once a model has run. */
export function weightsCheckpoint(session: Session, model: tf.LayersModel): Checkpoint {
  const names = model instanceof tf.LayersModel ? ModelRuntime.of(model).variables.history.names : undefined;
  const order = names && ownWeightsOf(model).map(({ variable }) => names.get(variable));
  return new Checkpoint({ globalStep: session.globalStep, variables: readWeights(session), state: { order } });
}

/** Gives a model the weights that `ModelCheckpoint` wrote with `saveWeightsOnly`. A misfit changes nothing. */
export async function loadWeights(model: tf.LayersModel, path: string): Promise<void> {
  checkModel('loadWeights', model);
  const { state, variables } = await loadCheckpoint(path);
  if (!Array.isArray(state.order)) {
    throw new CheckpointMismatchError(
      `${path} was not written by a ModelCheckpoint in fit. To load a model folder, call fit with it as "modelDir".`,
    );
  }
  const saved = state.order.map((name) => variables.get(name)?.value);
  const own = ownWeightsOf(model).map(({ variable }) => variable);
  if (
    saved.length !== own.length ||
    !own.every(({ shape }, place) => saved[place] && sameShape(shape, saved[place].shape))
  ) {
    const [theirs, ours] = [saved, own].map((weights) =>
      weights.map((each) => formatShape(each?.shape ?? [])).join(', '),
    );
    throw new CheckpointMismatchError(`${path} holds weights of the shapes ${theirs}, but the model's are ${ours}.`);
  }
  tf.tidy(() => {
    for (const [place, variable] of own.entries()) variable.assign(valueToTensor(saved[place]!));
  });
}

/** Unlike `model.weights`, their order does not depend on which layers are frozen. */
const ownWeightsOf = (model: tf.LayersModel) => weightsOf(model).filter(({ weight }) => weight);
