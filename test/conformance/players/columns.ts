// Feature columns and canned models: the kinds `fingerprint`, `categoricalColumn`, `inputLayer` and `canned`.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import * as hookstep from 'hookstep';
import { Checkpoint } from '../../../src/checkpoint/checkpoint.js';
import { errorName, withNonFinite, withoutNone } from '../python.js';

const { columns, Estimator, metrics, optimizers, ...cannedClasses } = hookstep;

/** There is no int64 here: integers are int32 if they all fit, and otherwise their decimal text. */
function toValue({ dtype, values }) {
  const shape = [];
  for (let list = values; Array.isArray(list); list = list[0]) shape.push(list.length);
  const flat = [values].flat(Infinity);
  if (dtype.startsWith('float')) return { shape, dtype: 'float32', data: Float32Array.from(withNonFinite(flat)) };
  if (flat.every((each) => each === (each | 0))) return { shape, dtype: 'int32', data: Int32Array.from(flat) };
  return { shape, dtype: 'string', data: flat.map(String) };
}

const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]));

function toColumn(given) {
  if (typeof given === 'string') return given;
  const { type, key, keys, source, categorical, table: _, dtype, ...options } = withoutNone(given);
  const first = key ?? keys?.map(toColumn) ?? toColumn(source ?? categorical);
  return columns[type](first, type === 'hashBucket' ? { ...options, dtype } : options);
}

function checkpointOf(weights) {
  const variables = Object.entries(weights).map(([name, values]) => {
    const value = toValue({ dtype: 'float32', values });
    return { name, role: 'model', trainable: true, shape: value.shape, dtype: value.dtype, value };
  });
  return new Checkpoint({ globalStep: 0, variables, state: {} });
}

/** TensorFlow finds a bad id as the graph runs, and all else as it is built. */
const nameOf = (error) =>
  errorName(error, { DataError: /got the id/.test(error.message) ? 'InvalidArgumentError' : 'ValueError' });

async function collect(rows) {
  const all = [];
  for await (const row of rows) all.push(row);
  return all;
}

async function withEstimator(Class, options, engine, body) {
  const modelDir = mkdtempSync(join(tmpdir(), 'hookstep-case-'));
  let estimator: hookstep.Estimator | undefined;
  try {
    estimator = new Class({ ...options, modelDir, config: { engine } });
    return await body(estimator);
  } finally {
    estimator?.dispose();
    rmSync(modelDir, { recursive: true });
  }
}

function fingerprint({ strings, numBuckets }) {
  const features = { text: strings };
  const hashed = columns.idsOf(columns.hashBucket('text', { hashBucketSize: numBuckets }), features);
  const fingerprints = strings.map(columns.fingerprint64);
  // A column skips the empty string, which has a fingerprint all the same.
  const buckets = hashed.map(([id], at) => id ?? Number(fingerprints[at] % BigInt(numBuckets)));
  return { fingerprint64: fingerprints.map(String), buckets };
}

function categoricalColumn(given) {
  const result = { name: null, numBuckets: null, ids: null, error: null };
  try {
    const column = toColumn(given.column);
    Object.assign(result, { name: column.name, numBuckets: column.numBuckets });
    result.ids = columns.idsOf(column, mapValues(given.features, toValue));
  } catch (error) {
    result.error = nameOf(error);
  }
  return result;
}

async function inputLayer(given, { engine }) {
  const result = { names: null, output: null, error: null };
  try {
    const made = given.columns.map(toColumn);
    result.names = made.map(({ name }) => name);
    const tables = given.columns.flatMap(({ table }, at) =>
      table ? [[`input_layer/${made[at].name}/embedding_weights`, table]] : [],
    );
    const checkpoint = checkpointOf(Object.fromEntries(tables));
    const modelFn = ({ features }) => ({ predictions: columns.inputLayer(features, made) });
    const input = [{ features: mapValues(given.features, toValue) }];
    result.output = await withEstimator(Estimator, { modelFn }, engine, (estimator) =>
      collect(estimator.predict(input, { checkpoint })),
    );
  } catch (error) {
    result.error = nameOf(error);
  }
  return result;
}

/** Our defaults are one set for both of TensorFlow's APIs, so a case's are given as options. */
function tensorflowDefaults({ type, api, options }) {
  const isCombined = type.includes('Combined');
  const ofKeras = (settings) => (api === 'v2' ? { decay: 0, ...settings } : {});
  const adagrad = {
    type: 'adagrad',
    learningRate: isCombined || api === 'v2' ? 0.001 : 0.05,
    initialAccumulatorValue: 0.1,
    ...ofKeras({ epsilon: 1e-7 }),
  };
  const ftrl = {
    type: 'ftrl',
    learningRate: isCombined ? 0.005 : 0.2,
    learningRatePower: -0.5,
    initialAccumulatorValue: 0.1,
    l1RegularizationStrength: 0,
    l2RegularizationStrength: 0,
    l2ShrinkageRegularizationStrength: 0,
    beta: 0,
    ...ofKeras({}),
  };
  if (!isCombined) return { optimizer: type.startsWith('DNN') ? adagrad : ftrl };
  return {
    ...(options.dnnFeatureColumns?.length ? { dnnOptimizer: adagrad } : {}),
    ...(options.linearFeatureColumns?.length ? { linearOptimizer: ftrl } : {}),
  };
}

const toOptimizer = ({ type, decay: _, ...settings }) =>
  optimizers[type](type === 'adagrad' ? { epsilon: 0, ...settings } : settings);

/** TensorFlow's two areas, from 200 thresholds. Ours are exact by default. */
const thresholdedCurves =
  (api) =>
  ({ labels, logits, weights }) => {
    const area = (options) => metrics.auc(labels, tf.sigmoid(logits), { weights, numThresholds: 200, ...options });
    const summationMethod = api === 'v1' ? 'trapezoidal' : 'careful_interpolation';
    return { auc: area(), auc_precision_recall: area({ curve: 'PR', summationMethod }) };
  };

function toPythonRow({ predictions, logits, probabilities, classId, className }, { labelVocabulary }) {
  if (predictions) return { predictions };
  const ids = [...probabilities.keys()];
  return {
    logits,
    ...(logits.length === 1 ? { logistic: probabilities.slice(1) } : {}),
    probabilities,
    class_ids: [classId],
    classes: [className],
    all_class_ids: ids,
    all_classes: labelVocabulary ?? ids.map(String),
  };
}

function canned(given, { engine }) {
  const { type, api, steps } = given;
  const checkpoint = checkpointOf(given.weights);
  const settings = tensorflowDefaults(given);
  const isBinary = type.endsWith('Classifier') && (given.options.nClasses ?? 2) === 2;
  const options = {
    lossReduction: api === 'v1' ? 'sum' : 'mean',
    extraMetrics: isBinary ? thresholdedCurves(api) : undefined,
    ...mapValues(settings, toOptimizer),
    ...mapValues(withoutNone(given.options), (value, key) =>
      /featureColumns$/i.test(key) ? value.map(toColumn) : value,
    ),
    warmStartFrom: checkpoint,
  };
  const batches = given.batches.map(({ features, labels }) => ({
    features: mapValues(features, toValue),
    labels: toValue(labels),
  }));

  return withEstimator(cannedClasses[type], options, engine, async (estimator) => {
    async function evaluate(settings = {}) {
      const { rmse: _rmse, mae: _mae, r2: _r2, ...tensorflows } = await estimator.evaluate(batches, settings);
      return tensorflows;
    }
    const metricsBefore = await evaluate({ checkpoint });
    const rows = await collect(estimator.predict(batches.slice(0, 1), { checkpoint }));
    const losses = [];
    const recorder = { beforeRun: () => ({ fetches: 'loss' }), afterRun: (_, { results }) => losses.push(results) };
    await estimator.train(
      Array.from({ length: steps }, (_, step) => batches[step % batches.length]),
      { hooks: [recorder] },
    );
    const weights = {};
    for (const name of Object.keys(given.weights)) weights[name] = await estimator.getVariableValue(name);
    const predictions = rows.map((row) => toPythonRow(row, given.options));
    return {
      metricsBefore,
      predictions,
      optimizers: Object.values(settings),
      losses,
      weights,
      metricsAfter: await evaluate(),
    };
  });
}

export const players = { fingerprint, categoricalColumn, inputLayer, canned };

export const departures = [
  {
    // `loss` weights each batch by its examples. `average_loss`, which does so in TensorFlow too, is still compared.
    id: 'D7',
    rule(result, { kind, batches }) {
      if (kind !== 'canned' || new Set(batches.map(({ labels }) => labels.values.length)).size === 1) return result;
      const withoutLoss = ({ loss: _, ...others }) => others;
      return {
        ...result,
        metricsBefore: withoutLoss(result.metricsBefore),
        metricsAfter: withoutLoss(result.metricsAfter),
      };
    },
  },
];
