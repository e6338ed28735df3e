// A TF.js model under `fit`, with a callback of our own beside a built-in one.
import * as tf from '@tensorflow/tfjs';
import { Callback, EarlyStopping, fit, type Logs } from 'hookstep/keras';

class StopAtStep extends Callback {
  override onTrainBatchEnd(_batch: number, logs: Logs) {
    console.log(logs.loss, this.model.getWeights()[0]?.arraySync());
    if (this.model.optimizer.iterations >= 2) this.model.stopTraining = true;
  }
}

const xs = tf.tensor2d([
  [1, 1.5],
  [2, 2.5],
  [3, 3.5],
]);
const ys = tf.tensor2d([[0.3], [0.5], [0.7]]);

const model = tf.sequential({ layers: [tf.layers.dense({ units: 1, inputShape: [2] })] });
model.compile({ optimizer: tf.train.adagrad(0.05), loss: 'meanSquaredError' });

const { history } = await fit(model, xs, ys, {
  epochs: 3,
  batchSize: 1,
  verbose: 0,
  callbacks: [new StopAtStep(), new EarlyStopping({ monitor: 'loss', patience: 2, restoreBestWeights: true })],
});
console.log(history);
