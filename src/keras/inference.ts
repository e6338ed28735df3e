// `evaluate`, `evaluateDataset` and `predict`.
import * as tf from '@tensorflow/tfjs';
import type { InputSource } from '../data/input.js';
import { freshSeed } from '../graph/random.js';
import type { MatricesOf, MatrixMetric, Metric } from '../metrics/metric.js';
import { is, type Rules } from '../runtime/options.js';
import { ARRAY_OF, type Value } from '../runtime/value.js';
import { CallbackList } from './callback-list.js';
import { withProgress } from './callbacks/progbar-logger.js';
import {
  DEFAULT_BATCH_SIZE,
  datasetBatches,
  type ModelData,
  rowCountOf,
  type Table,
  tableBatches,
  toTable,
} from './data/batches.js';
import type { Logs } from './events.js';
import { LISTENER_RULES, type ListenerArgs, sortListeners } from './listeners.js';
import { checkCompiled, checkModel } from './model/compiled-model.js';
import { ENGINE_RULES, type EngineArgs } from './model/model-runtime.js';
import type { AddedMetrics } from './model/steps.js';
import { isAddedMetrics } from './model/trainer.js';
import { type LimitedBatches, limited, type Pass, predictPass, testPass } from './passes.js';
import { readArgs } from './tfjs-args.js';

/** The arguments that {@link predict} and {@link evaluate} share. */
interface PassArgs extends EngineArgs, ListenerArgs {
  /** The number of rows in a batch. The default is 32. */
  readonly batchSize?: number | undefined;
  /** The most batches to read. */
  readonly steps?: number | undefined;
}

/** The arguments of {@link predict}. */
export interface PredictArgs extends PassArgs {
  /** Seeds the model's random ops, which makes the call repeatable. Without it, each call draws new random numbers. */
  readonly seed?: number | undefined;
}

/** Unlike `fit`, whose logs hold numbers only, an evaluation also takes a metric that gives a matrix. */
type EvaluatedMetrics = Readonly<Record<string, (labels: tf.Tensor, predictions: tf.Tensor) => Metric | MatrixMetric>>;

/** The arguments of {@link evaluate}. */
export interface EvaluateArgs<Metrics extends EvaluatedMetrics = AddedMetrics> extends PassArgs {
  /** A weight for each example's loss. With several outputs, also a list of those, or one for each output's name. */
  readonly sampleWeight?: ModelData | undefined;
  /** Streaming metrics by name, in addition to the compiled ones: `{ auc: metrics.auc }`. */
  readonly metrics?: Metrics | undefined;
}

/** The arguments of {@link evaluateDataset}. */
export interface EvaluateDatasetArgs<Metrics extends EvaluatedMetrics = AddedMetrics>
  extends Omit<EvaluateArgs<Metrics>, 'batchSize' | 'steps' | 'sampleWeight'> {
  /** The most batches to read. A dataset that never ends needs it. */
  readonly batches?: number | undefined;
}

const COMMON_RULES = { ...ENGINE_RULES, ...LISTENER_RULES };
const PASS_RULES: Rules<PassArgs> = { ...COMMON_RULES, batchSize: is.positiveInteger, steps: is.positiveInteger };

/**
 * Returns the loss and each metric by name, computed over all of `x` and `y`. As in TF.js, the loss excludes the
 * regularizers.
 *
 * @example
 * const { loss } = await evaluate(model, x, y, { batchSize: 256 });
 */
export async function evaluate<Metrics extends EvaluatedMetrics = AddedMetrics>(
  model: tf.LayersModel,
  x: ModelData,
  y: ModelData,
  given: EvaluateArgs<Metrics> = {},
): Promise<Logs & MatricesOf<Metrics>> {
  checkCompiled('evaluate', model);
  const args = readArgs('evaluate', given, { ...PASS_RULES, sampleWeight: is.anything, metrics: isAddedMetrics });
  const source = 'the evaluation data';
  const table = toTable(model, source, { features: x, labels: y, sampleWeight: args.sampleWeight });
  return scoresOf(model, passOverTable(model, source, table, args), args.metrics);
}

/** {@link evaluate} for a `Dataset`, a `tf.data.Dataset` or any iterable of batches. */
export async function evaluateDataset<Metrics extends EvaluatedMetrics = AddedMetrics>(
  model: tf.LayersModel,
  dataset: InputSource,
  given: EvaluateDatasetArgs<Metrics> = {},
): Promise<Logs & MatricesOf<Metrics>> {
  checkCompiled('evaluateDataset', model);
  const args = readArgs('evaluateDataset', given, {
    ...COMMON_RULES,
    batches: is.positiveInteger,
    metrics: isAddedMetrics,
  });
  const batches = datasetBatches(model, 'the evaluation data', dataset);
  return scoresOf(model, passOver(limited(batches, args.batches, 'batches'), args), args.metrics);
}

/**
 * Returns the model's output for each row of `x`, or a list of tensors if the model has several outputs. The caller
 * disposes the result, as in TF.js.
 *
 * @example
 * const predictions = (await predict(model, [[3], [4]])) as tf.Tensor;
 * predictions.print();
 * predictions.dispose();
 */
export async function predict(
  model: tf.LayersModel,
  x: ModelData,
  given: PredictArgs = {},
): Promise<tf.Tensor | tf.Tensor[]> {
  checkModel('predict', model);
  const args = readArgs('predict', given, { ...PASS_RULES, seed: is.integer });
  const source = 'the data to predict for';
  const pass = passOverTable(model, source, toTable(model, source, { features: x }), args);
  const batches = await predictPass(model, { ...pass, seed: args.seed ?? freshSeed() });
  const outputs = model.outputs.map((_, index) => joinRows(batches.map((batch) => batch[index]!)));
  return outputs.length === 1 ? outputs[0]! : outputs;
}

async function scoresOf<Metrics extends EvaluatedMetrics>(
  model: tf.LayersModel,
  pass: Pass,
  metrics: Metrics | undefined,
) {
  const tally = await testPass(model, pass, metrics as AddedMetrics | undefined);
  return { ...tally.results(), ...tally.matrices() } as Logs & MatricesOf<Metrics>;
}

function passOverTable(model: tf.LayersModel, source: string, table: Table, args: PassArgs): Pass {
  const { batchSize = DEFAULT_BATCH_SIZE, steps } = args;
  const pass = passOver({ batches: tableBatches(model, source, table, { batchSize }), limit: steps }, args);
  return { ...pass, params: { ...pass.params, samples: rowCountOf(table), batchSize } };
}

function passOver(data: LimitedBatches, args: PassArgs): Pass {
  const verbose = Number(args.verbose ?? 0);
  const { callbacks, hooks } = sortListeners(args);
  const { engine, threads } = args;
  const list = new CallbackList(withProgress(callbacks, verbose));
  return { ...data, callbacks: list, hooks, params: { verbose }, engine, threads };
}

function joinRows(parts: readonly Value[]): tf.Tensor {
  const { shape, dtype } = parts[0]!;
  const data = new ARRAY_OF[dtype](parts.reduce((size, part) => size + part.data.length, 0));
  let [offset, rows] = [0, 0];
  for (const part of parts) {
    data.set(part.data, offset);
    offset += part.data.length;
    rows += part.shape[0]!;
  }
  return tf.tensor(data, shape.with(0, rows), dtype);
}
