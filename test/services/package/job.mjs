// A newcomer's program. `train` trains, saves and predicts; `reload` only predicts, from what `train` saved.
import * as tf from '@tensorflow/tfjs';
import { Dataset, Estimator, optimizers } from 'hookstep';
import { fit } from 'hookstep/keras';

const features = [[0], [1], [2], [3]];
const labels = [[1], [3], [5], [7]];
const estimator = new Estimator({
  modelDir: 'line',
  modelFn({ features, labels, mode }) {
    const predictions = tf.layers.dense({ units: 1 }).apply(features);
    if (mode === 'predict') return { predictions };
    const loss = tf.losses.meanSquaredError(labels, predictions);
    return { loss, trainOp: optimizers.sgd({ learningRate: 0.1 }).minimize(loss) };
  },
});

if (process.argv[2] === 'train') {
  await estimator.train(() => Dataset.fromArrays({ features, labels }).batch(4).repeat(), { steps: 500 });
}
const predictions = [];
for await (const [prediction] of estimator.predict(() => Dataset.fromArrays({ features }).batch(4))) {
  predictions.push(prediction);
}

const model = tf.sequential({ layers: [tf.layers.dense({ units: 1, inputShape: [1] })] });
model.compile({ optimizer: tf.train.sgd(0.1), loss: 'meanSquaredError' });
const { history } = await fit(model, tf.tensor(features), tf.tensor(labels), { epochs: 200, verbose: 0 });

console.log(JSON.stringify({ predictions, fitLoss: history.loss.at(-1) }));
