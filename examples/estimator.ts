// An estimator with hooks: the model function brings three, and the call to train adds one of its own.
import * as tf from '@tensorflow/tfjs';
import {
  Dataset,
  Estimator,
  LoggingTensorHook,
  metrics,
  optimizers,
  type RunContext,
  SessionRunHook,
  StopAtStepHook,
} from 'hookstep';

const features = [1, 2, 3].map((x) => [x, x + 0.5]);
const labels = [[0.3], [0.5], [0.7]];
const input = () => Dataset.fromArrays({ features, labels }).batch(1).repeat(100);

class ExamplesPerSecond extends SessionRunHook {
  #examples = 0;
  #since = 0;

  override begin() {
    this.#since = performance.now();
  }

  override afterRun({ globalStep, batchSize }: RunContext) {
    this.#examples += batchSize;
    if (globalStep % 10 !== 0) return;
    const rate = (1000 * this.#examples) / (performance.now() - this.#since);
    console.log(`Step ${globalStep}: ${rate.toFixed(0)} examples a second`);
    [this.#examples, this.#since] = [0, performance.now()];
  }
}

const estimator = new Estimator({
  modelDir: 'runs/line',
  config: { seed: 1, saveCheckpointsSteps: 50 },
  modelFn({ features, labels, mode }) {
    const dense = tf.layers.dense({ units: 1 });
    const predictions = dense.apply(features) as tf.Tensor;
    if (mode === 'predict') return { predictions };
    const loss = tf.losses.meanSquaredError(labels, predictions);
    return {
      loss,
      trainOp: optimizers.adagrad({ learningRate: 0.05 }).minimize(loss),
      evalMetrics: { mae: metrics.meanAbsoluteError(labels, predictions) },
      trainingHooks: [
        new StopAtStepHook({ numSteps: 20 }),
        new LoggingTensorHook({ tensors: dense.weights, everyNIter: 1 }),
        new LoggingTensorHook({ tensors: { loss }, everyNSecs: 3 }),
      ],
    };
  },
});

const { globalStep, loss, stopReason } = await estimator.train(input, { hooks: [new ExamplesPerSecond()] });
console.log(`Stopped at step ${globalStep} with a loss of ${loss.toFixed(4)}: ${stopReason.message}.`);

const scores = await estimator.evaluate(input, { name: 'holdout' });
console.log(`The mean absolute error is ${scores.mae.toFixed(4)}.`);

for await (const row of estimator.predict(input().take(3))) console.log(row);
console.log(await estimator.getVariableValue('dense/kernel'));
