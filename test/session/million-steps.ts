// Trains for a million steps with a hook on the loss, and prints memory readings along the way.
import * as tf from '@tensorflow/tfjs';
import { Dataset, defineGraph, defineHook, MonitoredSession, optimizers, placeholder } from 'hookstep';

const graph = defineGraph({ x: placeholder([null, 2]), y: placeholder([null, 1]) }, ({ x, y }) => {
  const hidden = tf.layers.dense({ units: 4, activation: 'tanh' }).apply(x);
  const loss = tf.losses.meanSquaredError(y, tf.layers.dense({ units: 1 }).apply(hidden));
  return { loss, train: optimizers.adam().minimize(loss) };
});
const x = Array.from({ length: 50 }, (_, row) => [row / 50, (row % 7) / 7]);
const input = Dataset.fromArrays({ x, y: x.map(([a, b]) => [a * b]) })
  .shuffle()
  .batch(8)
  .repeat();

const samples = [];
const watcher = defineHook({
  fetches: { loss: 'loss' },
  afterRun: (run, { results }) => Number.isNaN(results.loss) && run.requestStop(),
});
const sampler = defineHook({
  every: { steps: 100_000 },
  afterRun({ globalStep }) {
    gc();
    samples.push({ globalStep, tensors: tf.memory().numTensors, ...process.memoryUsage() });
  },
});

await MonitoredSession.use({ graph, input, hooks: [watcher, sampler] }, async (session) => {
  while (session.globalStep < 1_000_000) await session.run(graph.outputs.train);
});
console.log(JSON.stringify(samples));
