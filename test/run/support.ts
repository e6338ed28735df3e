// A straight line, a small model of it under each front end, and ways to see what a call did to its folder.
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import { Dataset, Estimator, loadCheckpoint, optimizers, RunMismatchError, UnavailableError } from 'hookstep';
import { fit } from 'hookstep/keras';
import { expect } from 'vitest';
import { weightsOf } from '../keras/support.js';

/** `[x, y]` for y = slope * x. In batches of 4, an epoch has 10 steps. */
export function line(slope, rows = 40) {
  const x = Array.from({ length: rows }, (_, row) => [(2 * row) / rows - 1]);
  return [x, x.map(([value]) => [slope * value])];
}

export function batchesOf(slope, rows) {
  const [features, labels] = line(slope, rows);
  return Dataset.fromArrays({ features, labels }).batch(4);
}

const layerOptions = (activation) => ({ units: 1, activation, kernelInitializer: 'zeros' });

export function lineModel({ rate = 0.05, activation = 'linear' } = {}) {
  const model = tf.sequential({ layers: [tf.layers.dense({ ...layerOptions(activation), inputShape: [1] })] });
  model.compile({ optimizer: tf.train.momentum(rate, 0.5), loss: 'meanSquaredError' });
  return model;
}

export const fitLine = (model, { slope = 2, ...args }) =>
  fit(model, ...line(slope), { batchSize: 4, verbose: 0, threads: 1, ...args });

export const lineEstimator = (modelDir, { rate = 0.05, activation = 'linear', ...config } = {}) =>
  new Estimator({
    modelDir,
    config: { threads: 1, ...config },
    modelFn({ features, labels, mode }) {
      const predictions = tf.layers.dense(layerOptions(activation)).apply(features);
      if (mode === 'predict') return { predictions };
      const loss = tf.losses.meanSquaredError(labels, predictions);
      return { loss, trainOp: optimizers.momentum({ learningRate: rate, momentum: 0.5 }).minimize(loss) };
    },
  });

/** The step and every variable of the folder's newest checkpoint. */
export async function savedIn(modelDir) {
  const { globalStep, variables } = await loadCheckpoint(modelDir);
  return { globalStep, ...Object.fromEntries([...variables].map(([name, { value }]) => [name, [...value.data]])) };
}

/** A digest of each file under the folder. */
export function filesIn(folder) {
  const entries = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const paths = entries.map((entry) => join(entry.parentPath, entry.name));
  const digestOf = (path) => createHash('sha1').update(readFileSync(path)).digest('hex');
  return Object.fromEntries(paths.map((path) => [path.slice(folder.length + 1), digestOf(path)]));
}

/** Expects a `RunMismatchError` that leaves the folder and the model as they were, and returns it. */
export async function expectRefusal(call, modelDir, model) {
  const state = () => [filesIn(modelDir), model && weightsOf(model)];
  const before = state();
  const error = await call().catch((caught) => caught);
  expect(error).toBeInstanceOf(RunMismatchError);
  expect(state()).toEqual(before);
  return error;
}

export const stopAt = (step) => ({
  name: 'stopAt',
  settings: { step },
  afterRun: ({ globalStep, requestStop }) => void (globalStep === step && requestStop('enough')),
});

/** Throws a recoverable error the first time that `step` ends. */
export function failOnce(step, Fault = UnavailableError) {
  let hasFailed = false;
  return {
    name: 'failOnce',
    afterRun({ globalStep }) {
      if (globalStep !== step || hasFailed) return;
      hasFailed = true;
      throw new Fault('a passing fault');
    },
  };
}
