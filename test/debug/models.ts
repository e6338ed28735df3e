// Small models with planted faults, for the tests of debugging.
import { readFileSync } from 'node:fs';
import * as tf from '@tensorflow/tfjs';
import { Dataset, defineGraph, MonitoredSession, NanTensorHook, optimizers, placeholder, variable } from 'hookstep';

/** Rows of numbers in (-1, 1) that look random. */
export const wave = (rows, width, phase = 0) =>
  Array.from({ length: rows }, (_, row) =>
    Array.from({ length: width }, (_, column) => Math.sin(phase + 1.7 * row * (column + 1) + column + 0.5)),
  );

export const [X, Y] = [wave(32, 3), wave(32, 3).map(([a, b]) => [a - b])];

/** A copy of `rows` in which the first column of some rows is `value`. */
export const spoilt = (rows, value, ...at) => rows.map((row, index) => (at.includes(index) ? row.with(0, value) : row));

export const seeded = (seed) => ({ kernelInitializer: tf.initializers.glorotUniform({ seed }) });

export function compiled(layers, optimizer = tf.train.adam(0.01)) {
  const model = tf.sequential({ layers });
  model.compile({ optimizer, loss: 'meanSquaredError' });
  return model;
}

export const mlp = (optimizer = undefined, ...middle) =>
  compiled(
    [
      tf.layers.dense({ units: 8, inputShape: [3], activation: 'tanh', ...seeded(1) }),
      ...middle,
      tf.layers.dense({ units: 1, ...seeded(2) }),
    ],
    optimizer,
  );

export const IN_ORDER = { batchSize: 8, shuffle: false, verbose: 0, threads: 1 };

export const batchesOf = (features = X, labels = Y) => Dataset.fromArrays({ features, labels }).batch(8);

/** What the promise rejects with. */
export const errorOf = (promise) =>
  promise.then(
    () => Promise.reject(new Error('It did not fail.')),
    (error) => error,
  );

/** The text of the line that a diagnosis or a profile points at. */
export const lineAt = ({ file, line }) => readFileSync(file, 'utf8').split('\n')[line - 1];

/** Takes one guarded step on `lossOf(x * scale)`, where `scale` is a variable of ones. */
export function oneStep(lossOf, x, { optimizer = optimizers.sgd(), ...options } = {}) {
  const graph = defineGraph({ x: placeholder([null, x[0].length]) }, (inputs) => {
    const loss = lossOf(inputs.x.mul(variable('scale', () => tf.ones([x[0].length]))), inputs.x);
    return { loss, train: optimizer.minimize(loss) };
  });
  const hooks = [new NanTensorHook({ lossTensor: 'loss' })];
  return MonitoredSession.use({ graph, hooks, threads: 1, ...options }, (session) => session.run(graph.outputs, { x }));
}

export const weightsOf = (model) => model.getWeights().flatMap((weight) => [...weight.dataSync()]);

/** Ends the call with an error once `step` is complete. */
export const killAt = (step) => ({
  beforeRun({ globalStep }) {
    if (globalStep === step) throw new RangeError('killed');
  },
});

/** A sink that keeps the run's events. */
export function eventSink() {
  const events = [];
  return { events, event: (step, event) => events.push({ step, ...event }) };
}
