// A hook written as a class: it reports how many examples are trained on in a second.
import * as tf from '@tensorflow/tfjs';
import { Dataset, Estimator, optimizers, type RunContext, SessionRunHook } from 'hookstep';

class ExamplesPerSecond extends SessionRunHook {
  #examples = 0;
  #sinceMs = 0;

  override afterCreateSession() {
    this.#sinceMs = performance.now();
  }

  override afterRun({ globalStep, batchSize, writer }: RunContext) {
    this.#examples += batchSize;
    if (globalStep % 100 !== 0) return;
    const rate = (1000 * this.#examples) / (performance.now() - this.#sinceMs);
    console.log(`step ${globalStep}: ${Math.round(rate)} examples a second`);
    writer.scalars(globalStep, { examples_per_sec: rate });
    [this.#examples, this.#sinceMs] = [0, performance.now()];
  }
}

const features = Array.from({ length: 64 }, (_, row) => [Math.sin(row), Math.cos(row)]);
const labels = features.map(([a, b]) => [3 * a! - b!]);

const estimator = new Estimator({
  modelFn({ features, labels, mode }) {
    const predictions = tf.layers.dense({ units: 1 }).apply(features) as tf.Tensor;
    if (mode === 'predict') return { predictions };
    const loss = tf.losses.meanSquaredError(labels, predictions);
    return { loss, trainOp: optimizers.adagrad({ learningRate: 0.2 }).minimize(loss) };
  },
});

const input = () => Dataset.fromArrays({ features, labels }).batch(16).repeat();
await estimator.train(input, { steps: 500, hooks: [new ExamplesPerSecond()] });
