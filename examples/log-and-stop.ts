// Built-in hooks in a model function: log the weights and the loss, and stop after five steps.
import * as tf from '@tensorflow/tfjs';
import { Dataset, Estimator, LoggingTensorHook, optimizers, StopAtStepHook } from 'hookstep';

const features = [1, 2, 3].map((x) => [x, x + 0.5]);
const labels = [[0.3], [0.5], [0.7]];

const estimator = new Estimator({
  modelFn({ features, labels, mode }) {
    const dense = tf.layers.dense({ units: 1 });
    const predictions = dense.apply(features) as tf.Tensor;
    if (mode === 'predict') return { predictions };
    const loss = tf.losses.meanSquaredError(labels, predictions);
    return {
      loss,
      trainOp: optimizers.adagrad({ learningRate: 0.05 }).minimize(loss),
      trainingHooks: [
        new StopAtStepHook({ numSteps: 5 }),
        new LoggingTensorHook({ tensors: dense.weights, everyNIter: 1 }),
        new LoggingTensorHook({ tensors: { loss }, everyNSecs: 3, atEnd: true }),
      ],
    };
  },
});

const { globalStep, stopReason } = await estimator.train(() =>
  Dataset.fromArrays({ features, labels }).batch(1).repeat(),
);
console.log(`Stopped at step ${globalStep}: ${stopReason.message}.`);
