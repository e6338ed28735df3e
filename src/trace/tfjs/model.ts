// What `compile` leaves in the private fields of a TF.js model, and a workaround for a leak in its `save`.
import * as tf from '@tensorflow/tfjs';
import type { Field } from '../layers/layer-fields.js';

/** A loss or a metric, as TF.js calls it. */
export type Score = (labels: tf.Tensor, predictions: tf.Tensor) => tf.Tensor;

interface ModelCore extends Pick<tf.LayersModel, 'loss' | 'metrics' | 'metricsNames'> {
  /** While it is set, TF.js's own `fit` refuses to start. */
  isTraining: boolean;
  /** One for each output. Absent until `compile`, and a new list after each. */
  readonly lossFunctions?: readonly Score[];
  /** With several outputs, their losses come first. */
  readonly metricsTensors: readonly (readonly [Score, output: number])[];
  /** Those that were trainable at `compile`. */
  collectedTrainableWeights: readonly tf.LayerVariable[];
}

/** A sequential model delegates to a functional one, which it rebuilds on each `compile`. */
export function coreOf(model: tf.LayersModel): ModelCore {
  return ((model as unknown as { model?: ModelCore }).model ?? model) as ModelCore;
}

let saveBlockers = 0;
const ownSave = tf.LayersModel.prototype.save;

/** While `body` runs, `model.save` does nothing whenever `isBlocked` says so. */
export async function withSaveBlocked<Result>(isBlocked: () => boolean, body: () => Promise<Result>): Promise<Result> {
  const { prototype } = tf.LayersModel;
  prototype.save = async function (...args) {
    if (!isBlocked()) return ownSave.apply(this, args);
    return { modelArtifactsInfo: { dateSaved: new Date(), modelTopologyType: 'JSON' } };
  };
  saveBlockers++;
  try {
    return await body();
  } finally {
    if (--saveBlockers === 0) prototype.save = ownSave;
  }
}

/** The fields of which at least one changes when the model is compiled, or is given another optimizer. */
export function compilationFieldsOf(model: tf.LayersModel): Field[] {
  const core = coreOf(model);
  const own = ['lossFunctions', 'optimizer_'].map((key) => ({ holder: core, key }));
  return (core as object) === model ? own : [{ holder: model, key: 'model' }, ...own];
}

/** TF.js's optimizers make a tensor of their step count for each save, and nobody disposes it. */
export async function saveWithOptimizer(model: tf.LayersModel, handler: tf.io.IOHandler): Promise<void> {
  const weights = await model.optimizer.getWeights();
  const optimizer = Object.create(model.optimizer, { getWeights: { value: async () => weights } });
  try {
    await Object.create(model, { optimizer: { value: optimizer } }).save(handler, { includeOptimizer: true });
  } finally {
    for (const { tensor } of weights) if (!(tensor instanceof tf.Variable)) tensor.dispose();
  }
}
