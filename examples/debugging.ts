// A run diverges, is explained, is replayed and is rescued. docs/debugging.md walks through it.
import { rmSync } from 'node:fs';
import * as tf from '@tensorflow/tfjs';
import { array, DivergenceHook, defineHook, HealthHook, NanLossError, scalar } from 'hookstep';
import { type FitArgs, fit } from 'hookstep/keras';

/** Turns a layer's output into a rate of events. */
class Rate extends tf.layers.Layer {
  static className = 'Rate';
  override call(inputs: tf.Tensor[]): tf.Tensor {
    return inputs[0]!.exp();
  }
}

// Counts of visits, whose rate depends on two features. One row has a feature in the wrong unit.
const rows = Array.from({ length: 512 }, (_, row) => [Math.sin(row), Math.cos(3 * row)] as const);
const x = tf.tensor2d(rows.map(([a, b], row) => [row === 300 ? 1000 * a : a, b]));
const y = tf.tensor2d(rows.map(([a, b]) => [Math.round(Math.exp(1 - a + b / 2))]));

const modelDir = 'runs/debugging-example';
rmSync(modelDir, { recursive: true, force: true });

function train(args: FitArgs) {
  const model = tf.sequential({
    layers: [tf.layers.dense({ units: 1, inputShape: [2], kernelInitializer: 'zeros' }), new Rate({ name: 'rate' })],
  });
  model.compile({ optimizer: tf.train.sgd(0.05), loss: 'poisson' });
  return fit(model, x, y, { epochs: 3, batchSize: 32, shuffle: false, verbose: 0, modelDir, ...args });
}

// 1. The run diverges, and the error says where.
const error: unknown = await train({}).catch((thrown) => thrown);
if (!(error instanceof NanLossError && error.diagnosis)) throw error;
const { step, rows: [row = 0] = [], batch } = error.diagnosis;
console.log(error.message);
console.log('That row is', batch.features!.data.slice(2 * row, 2 * row + 2));

// 2. Was anything wrong before it? Nobody logged these tensors, so run those steps again and look.
const look = defineHook({
  fetches: { loss: scalar('loss'), rates: array('rate/output'), gradient: array('gradients/dense/kernel') },
  afterRun({ globalStep }, { results: { loss, rates, gradient } }) {
    const [largest, norm] = [Math.max(...rates.data).toFixed(2), Math.hypot(...gradient.data).toFixed(2)];
    console.log(`step ${globalStep}: loss ${loss.toFixed(3)}, largest rate ${largest}, gradient ${norm}`);
  },
});
await train({ replay: { from: step - 3, to: step - 1, hooks: [look] } });

// 3. The model was healthy, so one batch is at fault. Skip it, and keep an eye on the layers.
const [guard, health] = [new DivergenceHook({ action: 'skip' }), new HealthHook({ every: { steps: 8 } })];
const { history } = await train({ hooks: [guard, health] });
const skipped = guard.events.map((event) => event.step);
console.log(`Skipped steps ${skipped.join(', ')}, with ${health.findings.length} findings.`);
console.log(`The loss of each epoch: ${history.loss.map((loss) => loss.toFixed(3)).join(', ')}.`);
