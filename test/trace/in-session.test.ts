import * as tf from '@tensorflow/tfjs';
import { defineGraph, defineHook, MonitoredSession, optimizers, placeholder, regularizationLoss } from 'hookstep';
import { expect, test } from 'vitest';
import { captureLogs } from '../support/logs.js';
import { closeTo } from './harness.js';

const rows = [
  [1, -2],
  [0.5, 4],
  [3, 1],
];
const inputs = { x: placeholder([null, 2]) };
const sgd = () => optimizers.sgd({ learningRate: 0.1 });

test('an outside model is live in hooks, and ends with the weights that eager TF.js gives it', async () => {
  const logs = captureLogs();
  const build = () => {
    const kernelInitializer = tf.initializers.randomNormal({ seed: 1, stddev: 1 });
    const dense = { units: 2, inputShape: [2], kernelInitializer, kernelRegularizer: 'l1l2' };
    return tf.sequential({ layers: [tf.layers.dense(dense), tf.layers.batchNormalization({ momentum: 0.5 })] });
  };
  const lossOf = (model, x) => model.apply(x, { training: true }).sin().mean().add(regularizationLoss(model));
  const [model, reference] = [build(), build()];
  const weightsOf = (each) => each.getWeights().map((weight) => weight.arraySync());
  const expected = [1, 2, 3].map(() => {
    const variables = reference.trainableWeights.map((weight) => weight.read());
    tf.train.sgd(0.1).minimize(() => lossOf(reference, tf.tensor(rows)), false, variables);
    return closeTo(weightsOf(reference));
  });

  const { numTensors } = tf.memory();
  const seen = [];
  const graph = defineGraph(inputs, ({ x }) => sgd().minimize(lossOf(model, x)));
  const hooks = [defineHook({ afterRun: () => void seen.push(weightsOf(model)) })];
  const session = await MonitoredSession.create({ graph, hooks, engine: 'tfjs' });
  for (const _ of expected) await session.run(graph.outputs, { x: rows });
  await session.close();
  expect([seen, weightsOf(model)]).toEqual([expected, expected.at(-1)]);
  expect([tf.memory().numTensors, logs.warn]).toEqual([numTensors, []]);
});

test('a hook keeps its tensors, an update op and a gradient across batch sizes', async () => {
  const seen = [];
  let hook;
  let step;
  const graph = defineGraph(inputs, ({ x }) => {
    const y = tf.layers.dense({ units: 1, kernelInitializer: 'zeros' }).apply(x);
    const train = sgd().minimize(y.mean());
    step ??= train;
    hook ??= defineHook({
      fetches: { y, gradient: train.gradients['dense/kernel'] },
      afterRun: (_, { results }) => void seen.push([results.y.shape[0], results.gradient.toArray()]),
    });
  });
  const session = await MonitoredSession.create({ graph, hooks: [hook], engine: 'tfjs' });
  for (const size of [3, 1]) await session.run(step, { x: rows.slice(0, size) });
  await session.close();
  expect(seen).toEqual([
    [3, closeTo([[1.5], [1]])],
    [1, [[1], [-2]]],
  ]);
});
