// These change TF.js for the whole process, so they have a file to themselves.
import { createRequire } from 'node:module';
import * as tf from '@tensorflow/tfjs';
import { Dataset, Estimator, optimizers, variable } from 'hookstep';
import { predict } from 'hookstep/keras';
import { expect, test, vi } from 'vitest';
import { failureOf } from './harness.js';

test("a dry run works in TF.js's debug mode before any op has run, and that mode names the faulty op", async () => {
  const warn = vi.spyOn(console, 'warn').mockImplementation(() => {});
  vi.spyOn(console, 'log').mockImplementation(() => {});
  const modelFn = ({ features }) => {
    const loss = features
      .mul(variable('w', () => tf.scalar(1)))
      .log()
      .mean();
    return { loss, trainOp: optimizers.sgd().minimize(loss) };
  };
  // The test setup has chosen a backend, which a user's script need not have done.
  Object.assign(tf.engine(), { profiler: undefined, backendInstance: null });
  tf.enableDebugMode();
  const { loss } = await new Estimator({ modelFn }).dryRun(Dataset.fromArrays({ features: [[0]] }).batch(1));
  tf.env().set('DEBUG', false);
  expect(loss).toBe(Number.NEGATIVE_INFINITY);
  await vi.waitFor(() => expect(warn).toHaveBeenCalledWith("Found -Infinity in the result of 'Log'"));
});

test('layers and models from a second copy of TF.js are refused', async () => {
  vi.spyOn(console, 'warn').mockImplementation(() => {});
  const require = createRequire(import.meta.url);
  for (const file of Object.keys(require.cache)) if (file.includes('@tensorflow')) delete require.cache[file];
  const other = require('@tensorflow/tfjs');
  const outside = other.sequential({ layers: [other.layers.dense({ units: 1, inputShape: [3] })] });
  expect(failureOf(({ x }) => other.layers.dense({ units: 1 }).apply(x)).message).toMatch(/second copy of TF\.js/);
  expect(failureOf(({ x }) => outside.apply(x)).message).toMatch(/second copy of TF\.js/);
  await expect(predict(outside, [[1, 2, 3]])).rejects.toThrow(/second copy of TF\.js/);
});
