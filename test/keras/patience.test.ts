import * as tf from '@tensorflow/tfjs';
import { EarlyStopping, fit, ReduceLROnPlateau } from 'hookstep/keras';
import { expect, test } from 'vitest';
import { scratchFolder } from '../support/folders.js';

/** Best at the second evaluation. */
const LOSSES = [0.9, 0.5, 0.6, 0.6, 0.6, 0.6, 0.6, 0.6, 0.6, 0.6, 0.6, 0.6];

/** Everything is made anew, as in a new process. `rates` gets the rate of each step that is taken. */
function run(modelDir, rates, crashAtEpoch) {
  const model = tf.sequential({ layers: [tf.layers.dense({ units: 1, inputShape: [1], kernelInitializer: 'ones' })] });
  model.compile({ optimizer: tf.train.sgd(0.125), loss: 'meanSquaredError' });
  const script = {
    onEpochBegin(epoch) {
      if (epoch === crashAtEpoch) throw new Error('crash');
    },
    onBatchEnd: () => rates.push(model.optimizer.learningRate),
    onEpochEnd: (epoch, logs) => Object.assign(logs, { val_loss: LOSSES[epoch] }),
  };
  const callbacks = [script, new ReduceLROnPlateau({ patience: 2, factor: 0.5 }), new EarlyStopping({ patience: 5 })];
  const [x, y] = [
    [[1], [2]],
    [[3], [5]],
  ];
  const args = { epochs: LOSSES.length, validationData: [x, y], verbose: 0, callbacks, modelDir };
  return fit(model, x, y, args).then(({ history }) => ({ history, kernel: model.getWeights()[0].arraySync() }));
}

test('patience and the learning rate survive a restart', async () => {
  const unbroken = await run(scratchFolder(), []);
  const modelDir = scratchFolder();
  await expect(run(modelDir, [], 5)).rejects.toThrow('crash');

  const rates = [];
  const resumed = await run(modelDir, rates);
  expect(rates).toEqual([0.0625, 0.03125]);
  expect(resumed.history.val_loss).toEqual(LOSSES.slice(0, 7));
  expect(resumed).toEqual(unbroken);
});
