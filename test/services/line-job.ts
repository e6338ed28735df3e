// A small training job with evaluation and an export, shared by the tests that watch one from outside.
import * as tf from '@tensorflow/tfjs';
import { BestExporter, Dataset, Estimator, metrics, optimizers, trainAndEvaluate } from 'hookstep';

const features = Array.from({ length: 32 }, (_, row) => [Math.sin(row), Math.cos(3 * row)]);
export const rows = () => Dataset.fromArrays({ features, labels: features.map(([a, b]) => [2 * a - b]) }).batch(8);

function modelFn({ features, labels, mode, params }) {
  const predictions = tf.layers.dense({ units: 1, activation: params.activation, name: 'line' }).apply(features);
  if (mode === 'predict') return { predictions };
  const loss = tf.losses.meanSquaredError(labels, predictions);
  const trainOp = optimizers.sgd({ learningRate: params.learningRate ?? 0.01 }).minimize(loss);
  return { loss, trainOp, evalMetrics: { mae: metrics.meanAbsoluteError(labels, predictions) } };
}

export const lineEstimator = (modelDir, config = {}, params = {}) =>
  new Estimator({ modelDir, modelFn, config, params });

/** Logs the loss as `watched` every 5 steps, and evaluates and saves every 20. Its result has those losses too. */
export async function runLineJob({ modelDir, maxSteps, hooks = [], sinks = [], params = {}, ifChanged = undefined }) {
  const losses = [];
  const recordLoss = {
    every: { steps: 5 },
    beforeRun: () => ({ fetches: 'loss' }),
    afterRun({ globalStep, writer }, { results }) {
      losses.push([globalStep, results]);
      writer.scalars(globalStep, { watched: results });
    },
  };
  const estimator = lineEstimator(modelDir, { sinks, ifChanged }, params);
  const result = await trainAndEvaluate(estimator, {
    train: { input: () => rows().repeat(), maxSteps, hooks: [recordLoss, ...hooks] },
    eval: { input: rows, everySteps: 20, exporters: [new BestExporter({ name: 'best' })] },
  });
  return { ...result, losses };
}
