// `fit`, `fitDataset` and `trainOnBatch`, which turn TF.js's arguments into batches.
import type * as tf from '@tensorflow/tfjs';
import { digestOfData } from '../data/fingerprint.js';
import { type InputSource, isInputSource } from '../data/input.js';
import { type BatchResults, Tally } from '../metrics/tally.js';
import { log } from '../runtime/logger.js';
import { checkAtMostOne, is, type Rules, rule } from '../runtime/options.js';
import { filterValues } from '../runtime/records.js';
import type { Feeds } from '../session/hook.js';
import { Loop } from '../session/loop.js';
import type { History } from './callbacks/history.js';
import {
  type Batches,
  DEFAULT_BATCH_SIZE,
  datasetBatches,
  type ModelData,
  rowCountOf,
  splitTable,
  tableBatches,
  toTable,
} from './data/batches.js';
import { classWeigher } from './data/weights.js';
import { checkCompiled } from './model/compiled-model.js';
import { ModelTrainer, TRAINING_RULES, type TrainingArgs } from './model/trainer.js';
import { limited } from './passes.js';
import { readArgs } from './tfjs-args.js';
import { EPOCH_RULES, type EpochArgs, train } from './training.js';

type Arrays = readonly [x: ModelData, y: ModelData, sampleWeight?: ModelData];

/** `[x, y]`, `[x, y, sampleWeight]`, or a dataset of batches. TF.js has a type of its own for a dataset here. */
type ValidationData = Arrays | InputSource | NonNullable<tf.ModelFitDatasetArgs<unknown>['validationData']>;

/** The arguments of {@link fit}. */
export interface FitArgs extends EpochArgs {
  /** The number of rows in a batch. The default is 32. */
  readonly batchSize?: number | undefined;
  /** Whether each epoch takes the rows in a new order. The default is true. */
  readonly shuffle?: boolean | undefined;
  /** A weight for each example's loss. With several outputs, also a list of those, or one for each output's name. */
  readonly sampleWeight?: ModelData | undefined;
  /** The number of batches in an epoch. The default is one pass over the rows. */
  readonly stepsPerEpoch?: number | undefined;
  readonly validationData?: ValidationData | undefined;
  /** The share of rows, taken from the end, to validate on if there is no `validationData`. */
  readonly validationSplit?: number | undefined;
  /** The most batches that a validation reads. */
  readonly validationSteps?: number | undefined;
}

/** The arguments of {@link fitDataset}. */
export interface FitDatasetArgs extends EpochArgs {
  /**
   * The number of batches in an epoch. The default is one pass over the dataset. If it is set, each epoch continues
   * where the last one ended.
   */
  readonly batchesPerEpoch?: number | undefined;
  /** Keras's name for `batchesPerEpoch`. */
  readonly stepsPerEpoch?: number | undefined;
  readonly validationData?: ValidationData | undefined;
  /** The most batches that a validation reads. A dataset that never ends needs it. */
  readonly validationBatches?: number | undefined;
  /** Keras's name for `validationBatches`. */
  readonly validationSteps?: number | undefined;
}

/** The arguments of {@link trainOnBatch}. */
export interface TrainOnBatchArgs extends TrainingArgs, Pick<FitArgs, 'sampleWeight'> {}

const TRAINING_DATA = 'the training data';
const VALIDATION_DATA = 'the validation data';

/** A list of batches is a dataset. `[x, y]` is not, even if a model's input is called `features`. */
function isArrays(data: unknown): data is Arrays {
  if (!Array.isArray(data)) return false;
  return !data.every((item) => is.object.accepts(item) && ('xs' in item || 'features' in item));
}

const SHARED_RULES = {
  ...EPOCH_RULES,
  stepsPerEpoch: is.positiveInteger,
  validationSteps: is.positiveInteger,
  validationData: rule('[x, y], [x, y, sampleWeight] or a dataset of batches', (data) =>
    isArrays(data) ? [2, 3].includes(data.length) : isInputSource.accepts(data),
  ),
};

const FIT_RULES: Rules<FitArgs> = {
  ...SHARED_RULES,
  batchSize: is.positiveInteger,
  shuffle: is.boolean,
  sampleWeight: is.anything,
  validationSplit: is.fractionBelowOne,
};

/**
 * Trains a compiled TF.js model, as `model.fit(x, y, args)` does, but with a compiled step, Keras's callbacks and
 * hooks. The model holds the trained weights afterwards. With `modelDir`, repeating an interrupted call resumes it
 * exactly.
 *
 * @example
 * const model = tf.sequential({ layers: [tf.layers.dense({ units: 1, inputShape: [1] })] });
 * model.compile({ optimizer: tf.train.sgd(0.1), loss: 'meanSquaredError' });
 * const { history } = await fit(model, [[0], [1], [2]], [[1], [3], [5]], { epochs: 100, modelDir: 'runs/line' });
 * console.log(history.loss.at(-1));
 */
export async function fit(model: tf.LayersModel, x: ModelData, y: ModelData, given: FitArgs = {}): Promise<History> {
  checkCompiled('fit', model);
  const args = readArgs('fit', given, FIT_RULES);
  const { batchSize = DEFAULT_BATCH_SIZE, shuffle = true, seed = 0, sampleWeight } = args;
  const { validationData, validationSplit, validationBatchSize = batchSize } = args;

  const all = toTable(model, TRAINING_DATA, { features: x, labels: y, sampleWeight });
  const [table, heldOut] = validationSplit && !validationData ? splitTable(all, validationSplit) : [all];
  const weighed = classWeigher(model, args.classWeight)(table);
  const weighedBatches = tableBatches(model, TRAINING_DATA, weighed, {
    batchSize,
    shuffleSeed: shuffle ? seed : undefined,
  });
  // Sample weights are stored with the rows, but a resumed run compares them as a setting, not as data.
  const digestOf = (weights: boolean) => () =>
    `#${digestOfData(filterValues(table, (_, name) => name.startsWith('sampleWeight') === weights))}`;
  const outline = { ...weighedBatches.outline, contents: digestOf(false) };
  const batches: Batches = Object.create(weighedBatches, { outline: { value: outline } });
  const sampleWeights = sampleWeight === undefined ? undefined : digestOf(true);
  const validationBatches = heldOut
    ? tableBatches(model, VALIDATION_DATA, heldOut, { batchSize: validationBatchSize })
    : validationData && readValidationData(model, validationData, validationBatchSize);
  const validation = validationBatches && limited(validationBatches, args.validationSteps, 'validationSteps');
  const samples = rowCountOf(table);
  return train(
    model,
    { batches, batchesPerEpoch: args.stepsPerEpoch, samples, batchSize, validation, sampleWeights },
    args,
  );
}

/**
 * {@link fit} for a `Dataset`, a `tf.data.Dataset` or any iterable of `{ xs, ys }` or `{ features, labels }` batches. A
 * batch may also have a `sampleWeight`.
 *
 * @example
 * const batches = Dataset.fromArrays({ features: x, labels: y }).shuffle().batch(32);
 * await fitDataset(model, batches, { epochs: 10 });
 */
export async function fitDataset(
  model: tf.LayersModel,
  dataset: InputSource,
  given: FitDatasetArgs = {},
): Promise<History> {
  checkCompiled('fitDataset', model);
  const args = readArgs('fitDataset', given, {
    ...SHARED_RULES,
    batchesPerEpoch: is.positiveInteger,
    validationBatches: is.positiveInteger,
  });
  checkAtMostOne('fitDataset', args, ['batchesPerEpoch', 'stepsPerEpoch']);
  checkAtMostOne('fitDataset', args, ['validationBatches', 'validationSteps']);
  const { batchesPerEpoch = args.stepsPerEpoch, validationData } = args;
  const limit = args.validationBatches ?? args.validationSteps;

  const batches = datasetBatches(model, TRAINING_DATA, dataset, classWeigher(model, args.classWeight));
  if (batches.endless && !batchesPerEpoch) {
    log.warn('The dataset never ends, so neither will the first epoch. Give "batchesPerEpoch" to set its length.');
  }
  const validationBatches = validationData && readValidationData(model, validationData, args.validationBatchSize);
  const validation = validationBatches && limited(validationBatches, limit, 'validationBatches');
  return train(model, { batches, batchesPerEpoch, samples: null, batchSize: null, validation }, args);
}

function readValidationData(model: tf.LayersModel, data: ValidationData, batchSize: number | undefined): Batches {
  if (!isArrays(data)) return datasetBatches(model, VALIDATION_DATA, data as InputSource);
  const [features, labels, sampleWeight] = data;
  const table = toTable(model, VALIDATION_DATA, { features, labels, sampleWeight });
  return tableBatches(model, VALIDATION_DATA, table, { batchSize });
}

/** The latest `trainOnBatch` call on each model. */
const lastUpdates = new WeakMap<tf.LayersModel, Promise<unknown>>();

/**
 * Runs one update on all of `x` and `y`. Returns the loss or, with metrics, a list in the order of
 * `model.metricsNames`.
 *
 * @example
 * const loss = await trainOnBatch(model, x, y);
 */
export async function trainOnBatch(
  model: tf.LayersModel,
  x: ModelData,
  y: ModelData,
  given: TrainOnBatchArgs = {},
): Promise<number | number[]> {
  checkCompiled('trainOnBatch', model);
  const args = readArgs('trainOnBatch', given, { ...TRAINING_RULES, sampleWeight: is.anything });
  const { classWeight, sampleWeight, seed } = args;
  const batch = classWeigher(model, classWeight)(toTable(model, 'the batch', { features: x, labels: y, sampleWeight }));

  const update = async ({ runtime, graph, workspace, rawWeights }: ModelTrainer): Promise<number | number[]> => {
    rawWeights.putBack(workspace);
    // A loop with no hooks and no input holds nothing that needs closing, so it stays open for the next call.
    const loop = await runtime.keep('loop', [graph.first, workspace, seed], () =>
      Loop.open({ graph, workspace, seed }),
    );
    const tally = new Tally(graph.outputs.reports);
    const fetches = { update: graph.outputs.update, scores: tally.fetches };
    const { scores } = await loop.session.run(fetches, batch as Feeds);
    const logs = tally.ofBatch<Record<string, number>>(scores as BatchResults, {});
    return tally.names.length === 1 ? logs.loss! : tally.names.map((name) => logs[name]!);
  };
  // Overlapping calls run in order, whether or not the previous one succeeds.
  const takeTurn = () => ModelTrainer.use(model, batch, args, update);
  const turn = (lastUpdates.get(model) ?? Promise.resolve()).then(takeTurn, takeTurn);
  lastUpdates.set(model, turn);
  return turn;
}
