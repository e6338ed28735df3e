// Saves and loads a whole model in TF.js's own layers format, on disk or in a browser's storage.
import * as tf from '@tensorflow/tfjs';
import { readLayersFiles, withoutScheme, writeLayersFiles } from '../exports/layers-format.js';
import { checkArgument, checkOptions, is } from '../runtime/options.js';
import { weightNamesOf } from '../trace/layers/weight-names.js';
import { saveWithOptimizer } from '../trace/tfjs/model.js';
import { checkModel } from './model/compiled-model.js';

/** The options of {@link saveModel}. */
export interface SaveModelOptions {
  /** Also saves the loss, the metrics and the optimizer with its state, so that the model loads compiled. */
  readonly includeOptimizer?: boolean | undefined;
}

/**
 * Writes `model.json` and `weights.bin` into the folder `path`, in the format that `tf.loadLayersModel` reads.
 *
 * @example
 * await saveModel(model, 'models/iris');
 * const copy = await loadModel('models/iris');
 */
export async function saveModel(model: tf.LayersModel, path: string, options: SaveModelOptions = {}): Promise<void> {
  checkModel('saveModel', model);
  checkArgument('saveModel: the path', path, is.nonEmptyString);
  checkOptions('saveModel', options, { includeOptimizer: is.boolean });
  const stableNames = weightNamesOf(model);
  const names = model.weights.map((weight) => stableNames.get(weight) ?? weight.originalName);
  const save = async (artifacts: tf.io.ModelArtifacts): Promise<tf.io.SaveResult> => {
    await writeLayersFiles(withoutScheme(path), artifacts, names);
    return { modelArtifactsInfo: tf.io.getModelArtifactsInfoForJSON(artifacts) };
  };
  if (options.includeOptimizer && model.optimizer) await saveWithOptimizer(model, { save });
  else await model.save({ save });
}

/**
 * Loads a model in TF.js's layers format, from its folder or its `model.json`. If `saveModel` wrote the weights and
 * they have changed since, it throws a `DataLossError`.
 */
export async function loadModel(path: string): Promise<tf.LayersModel> {
  checkArgument('loadModel: the path', path, is.nonEmptyString);
  const { artifacts } = await readLayersFiles(withoutScheme(path));
  return tf.loadLayersModel({ load: async () => artifacts });
}
