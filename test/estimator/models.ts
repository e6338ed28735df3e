// The small models and inputs that the estimator's tests share.
import * as tf from '@tensorflow/tfjs';
import { assignAdd, Dataset, Estimator, globalStep, group, metrics, optimizers, variable } from 'hookstep';
import { scratchFolder } from '../support/folders.js';

export const range = (length) => Array.from({ length }, (_, index) => index);

export async function collect(rows) {
  const all = [];
  for await (const row of rows) all.push(row);
  return all;
}

/** Rows of a line in two features. The first feature, times `count`, is the row's number. */
export function points(count = 100) {
  const features = range(count).map((row) => [row / count, Math.sin(row)]);
  return Dataset.fromArrays({ features, labels: features.map(([a, b]) => [2 * a - b + 0.5]) });
}

/** Has every kind of state that a resume must get right: dropout, batch norm and Adam's slots. */
export function networkFn({ features, labels, mode }) {
  const training = mode === 'train';
  let hidden = tf.layers.dense({ units: 8, activation: 'tanh' }).apply(features);
  hidden = tf.layers.batchNormalization({ momentum: 0.8 }).apply(hidden, { training });
  hidden = tf.layers.dropout({ rate: 0.1 }).apply(hidden, { training });
  const predictions = tf.layers.dense({ units: 1 }).apply(hidden);
  if (mode === 'predict') return { predictions };
  const loss = tf.losses.meanSquaredError(labels, predictions);
  return {
    loss,
    trainOp: optimizers.adam({ learningRate: 0.02 }).minimize(loss),
    evalMetrics: { mae: metrics.meanAbsoluteError(labels, predictions) },
  };
}

export const network = (options = {}) => new Estimator({ modelDir: scratchFolder(), modelFn: networkFn, ...options });

/** The numbers as batches of one feature. */
export const numbers = (values, size = 1) => Dataset.fromArrays({ features: values }).batch(size);

/** Adds up its input in `total`. `lossAt[step]` scripts its evaluation loss. */
export function counterFn({ features, mode, params: { lossAt } }) {
  const total = variable('total', () => tf.scalar(0));
  return {
    loss: lossAt && mode === 'eval' ? tf.tensor1d(lossAt).gather(globalStep().reshape([1])) : features.mean(),
    trainOp: group(assignAdd(total, features.sum()), assignAdd(globalStep(), 1)),
    evalMetrics: { total: metrics.mean(total) },
    predictions: features.add(total),
  };
}

export const counter = (options = {}) => new Estimator({ modelDir: scratchFolder(), modelFn: counterFn, ...options });

/** Ends the call as a crash would, when `method` is reached at `step`. */
export const crashAt = (step, method = 'afterRun') => ({
  name: 'crash',
  [method]({ globalStep: now }) {
    if (now === step) throw new Error('crash');
  },
});

/** Does what a signal does. */
export const pauseAt = (step) => ({
  afterRun: ({ globalStep: now, requestPause }) => now === step && requestPause('paused by the test'),
});
