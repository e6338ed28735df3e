import { expect, test } from 'vitest';
import { typeErrors } from '../support/type-check.js';

test("what compiles for TF.js's own fit compiles for ours", () => {
  const source = `
    import * as tf from '@tensorflow/tfjs';
    import { fit, fitDataset } from 'hookstep/keras';
    declare const model: tf.Sequential, xs: tf.Tensor2D, args: tf.ModelFitArgs;
    declare const datasetArgs: tf.ModelFitDatasetArgs<tf.TensorContainer>;

    await fit(model, xs, xs, args);
    await fit(model, xs, xs, { callbacks: { onEpochEnd: (epoch, logs) => console.log(epoch + 1, logs.loss.toFixed()) } });
    await fitDataset(model, tf.data.array([{ xs, ys: xs }]), {
      callbacks: [tf.callbacks.earlyStopping(), new tf.CustomCallback({}), { onYield: (epoch) => console.log(epoch) }],
    });
    await fitDataset(model, tf.data.array([{ xs, ys: xs }]), datasetArgs);
    // @ts-expect-error
    await fit(model, xs, xs, { epoch: 3 });
  `;
  expect(typeErrors({ 'drop-in.ts': source })).toBe('');
});
