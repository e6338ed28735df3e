// `fit`, `fitDataset` and `trainOnBatch`: TF.js's arguments, read into batches.
import type * as tf from '@tensorflow/tfjs';
import { isColumn, isTensor } from '../data/columns.js';
import { type InputSource, isInputSource } from '../data/input.js';
import { log } from '../runtime/logger.js';
import { checkAtMostOne, checkOptions, is, type Rules, rule } from '../runtime/options.js';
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
import { type BatchResults, Tally } from './model/tally.js';
import { TRAINING_RULES, type TrainingArgs, withTrainer } from './model/trainer.js';
import { checkEnds } from './passes.js';
import { withoutNulls } from './stock-args.js';
import { EPOCH_RULES, type EpochArgs, train } from './training.js';

/** `[x, y]`, `[x, y, sampleWeight]`, or a dataset of batches. */
export type ValidationData = readonly [x: ModelData, y: ModelData, sampleWeight?: ModelData] | InputSource;

/** The arguments of {@link fit}. */
export interface FitArgs extends EpochArgs {
  /** The default is 32. */
  readonly batchSize?: number | undefined;
  /** Whether each epoch takes the rows in a new order. The default is true. */
  readonly shuffle?: boolean | undefined;
  /** A weight for each example's loss. With several outputs, also a list of those, or one for each output's name. */
  readonly sampleWeight?: ModelData | undefined;
  /** Batches in an epoch. The default is one pass over the rows. */
  readonly stepsPerEpoch?: number | undefined;
  readonly validationData?: ValidationData | undefined;
  /** The share of rows, taken from the end, to validate on if there is no `validationData`. */
  readonly validationSplit?: number | undefined;
  /** The most batches that a validation reads. */
  readonly validationSteps?: number | undefined;
}

/** The arguments of {@link fitDataset}. */
export interface FitDatasetArgs extends EpochArgs {
  /** The default is one pass over the dataset. With this, each epoch goes on where the last one ended. */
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

const isBatch = (item: unknown): boolean =>
  is.object.accepts(item) &&
  !isTensor(item) &&
  !isColumn(item) &&
  ['xs', 'features'].some((key) => key in (item as object));
const isArrays = (data: unknown): data is Exclude<ValidationData, InputSource> & readonly ModelData[] =>
  Array.isArray(data) && !(data.every(isBatch) && data.some((item) => 'ys' in item || 'labels' in item));

const SHARED_RULES = {
  ...EPOCH_RULES,
  stepsPerEpoch: is.positiveInteger,
  validationSteps: is.positiveInteger,
  validationData: rule('[x, y], [x, y, sampleWeight] or a dataset of batches', (data) =>
    isArrays(data) ? [2, 3].includes((data as unknown[]).length) : isInputSource.accepts(data),
  ),
};

const FIT_RULES: Rules<FitArgs> = {
  ...SHARED_RULES,
  batchSize: is.positiveInteger,
  shuffle: is.boolean,
  sampleWeight: is.anything,
  validationSplit: rule('a number from 0 up to, but not, 1', (value) => is.fraction.accepts(value) && value !== 1),
};

/** `model.fit(x, y, args)`, compiled, and with Keras's callbacks. The model holds the trained weights afterwards. */
export async function fit(model: tf.LayersModel, x: ModelData, y: ModelData, given: FitArgs = {}): Promise<History> {
  const args = withoutNulls(given);
  checkCompiled('fit', model);
  checkOptions('fit', args, FIT_RULES);
  const {
    batchSize = DEFAULT_BATCH_SIZE,
    shuffle = true,
    seed = 0,
    validationData,
    validationSplit,
    sampleWeight,
  } = args;
  const { validationBatchSize = batchSize, validationSteps: limit } = args;

  const all = toTable(model, TRAINING_DATA, { features: x, labels: y, sampleWeight });
  const [table, heldOut] = validationSplit && !validationData ? splitTable(all, validationSplit) : [all];
  const weighed = classWeigher(model, args.classWeight)(table);
  const batches = tableBatches(model, TRAINING_DATA, weighed, { batchSize, shuffleSeed: shuffle ? seed : undefined });
  const validationBatches = heldOut
    ? tableBatches(model, VALIDATION_DATA, heldOut, { batchSize: validationBatchSize })
    : validationData && readValidationData(model, validationData, validationBatchSize);
  if (validationBatches) checkEnds(validationBatches, limit, 'validationSteps');
  const validation = validationBatches && { batches: validationBatches, limit };
  const samples = rowCountOf(table);
  return train(model, { batches, batchesPerEpoch: args.stepsPerEpoch, samples, batchSize, validation }, args);
}

/**
 * {@link fit} for a `Dataset`, a `tf.data.Dataset` or any iterable of `{ xs, ys }` or `{ features, labels }` batches.
 * A batch may also have a `sampleWeight`.
 */
export async function fitDataset(
  model: tf.LayersModel,
  dataset: InputSource,
  given: FitDatasetArgs = {},
): Promise<History> {
  const args = withoutNulls(given);
  checkCompiled('fitDataset', model);
  checkOptions('fitDataset', args, {
    ...SHARED_RULES,
    batchesPerEpoch: is.positiveInteger,
    validationBatches: is.positiveInteger,
  });
  checkAtMostOne('fitDataset', args, ['batchesPerEpoch', 'stepsPerEpoch']);
  checkAtMostOne('fitDataset', args, ['validationBatches', 'validationSteps']);
  const {
    batchesPerEpoch = args.stepsPerEpoch,
    validationBatches: limit = args.validationSteps,
    validationData,
  } = args;

  const batches = datasetBatches(model, TRAINING_DATA, dataset, classWeigher(model, args.classWeight));
  if (batches.endless && !batchesPerEpoch) {
    log.warn('The dataset never ends, so neither will the first epoch. Give "batchesPerEpoch" to set its length.');
  }
  const validationBatches = validationData && readValidationData(model, validationData, args.validationBatchSize);
  if (validationBatches) checkEnds(validationBatches, limit, 'validationBatches');
  const validation = validationBatches && { batches: validationBatches, limit };
  return train(model, { batches, batchesPerEpoch, samples: null, batchSize: null, validation }, args);
}

function readValidationData(model: tf.LayersModel, data: ValidationData, batchSize: number | undefined): Batches {
  if (!isArrays(data)) return datasetBatches(model, VALIDATION_DATA, data as InputSource);
  const [features, labels, sampleWeight] = data as readonly [ModelData, ModelData, ModelData?];
  return tableBatches(model, VALIDATION_DATA, toTable(model, VALIDATION_DATA, { features, labels, sampleWeight }), {
    batchSize,
  });
}

/** One update on all of `x` and `y`. Gives the loss, or with metrics a list in the order of `model.metricsNames`. */
export async function trainOnBatch(
  model: tf.LayersModel,
  x: ModelData,
  y: ModelData,
  given: TrainOnBatchArgs = {},
): Promise<number | number[]> {
  const args = withoutNulls(given);
  checkCompiled('trainOnBatch', model);
  checkOptions('trainOnBatch', args, { ...TRAINING_RULES, sampleWeight: is.anything });
  const { classWeight, sampleWeight, seed } = args;
  const batch = classWeigher(model, classWeight)(toTable(model, 'the batch', { features: x, labels: y, sampleWeight }));

  return withTrainer(model, batch, args, async ({ runtime, graph, workspace }) => {
    // A loop with no hooks and no input holds nothing that needs closing, so it stays open for the next call.
    const loop = await runtime.keep('loop', [graph.first, workspace, seed], () =>
      Loop.open({ graph, workspace, seed }),
    );
    const tally = new Tally(graph.outputs.reports);
    const [, results] = (await loop.session.run([graph.outputs.update, tally.fetches], batch as Feeds)) as [
      unknown,
      BatchResults,
    ];
    const logs = tally.batchLogs(results, 0, rowCountOf(batch));
    return tally.names.length === 1 ? logs.loss : tally.names.map((name) => logs[name]!);
  });
}
