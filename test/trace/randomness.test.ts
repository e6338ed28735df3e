import * as tf from '@tensorflow/tfjs';
import { expect, test } from 'vitest';
import { random } from '../../src/trace/index.js';
import { closeTo, floats, start, traceOnce, valueFrom } from './harness.js';

const COUNT = 10_000;
const training = { training: true };
const ones = () => tf.ones([COUNT / 4, 2, 2]);

function statisticsOf(nested) {
  const numbers = nested.flat(3);
  const mean = numbers.reduce((sum, each) => sum + each) / numbers.length;
  const stddev = Math.sqrt(numbers.reduce((sum, each) => sum + (each - mean) ** 2, 0) / numbers.length);
  return { mean, stddev, min: Math.min(...numbers), max: Math.max(...numbers) };
}

test.each([
  [() => random.uniform([COUNT], { minval: -1, maxval: 3 }), { mean: 1, stddev: 1.155, min: -1, max: 3 }],
  [() => random.uniform([COUNT], { minval: -2, maxval: 2, dtype: 'int32' }), { mean: -0.5, min: -2, max: 1 }],
  [() => random.normal([COUNT], { mean: 3, stddev: 2 }), { mean: 3, stddev: 2 }],
  [() => random.truncatedNormal([COUNT]), { mean: 0, stddev: 0.8796, min: -2, max: 2 }],
  [() => tf.multinomial(tf.log([0.2, 0, 0.8]), COUNT), { mean: 1.6, stddev: 0.8 }],
  [() => tf.multinomial([[0.75, 0.25]], COUNT, 1, true), { mean: 0.25 }],
  [() => tf.dropout(ones(), 0.2), { mean: 1, stddev: 0.5, min: 0, max: 1.25 }],
  [() => tf.layers.dropout({ rate: 0.5, seed: 1 }).apply(ones(), training), { mean: 1, stddev: 1 }],
  [() => tf.layers.spatialDropout1d({ rate: 0.2 }).apply(ones(), training), { mean: 1, stddev: 0.5 }],
  [() => tf.layers.gaussianNoise({ stddev: 0.3 }).apply(ones(), training), { mean: 1, stddev: 0.3 }],
  [() => tf.layers.gaussianDropout({ rate: 0.2 }).apply(ones(), training), { mean: 1, stddev: 0.5 }],
  [() => tf.layers.alphaDropout({ rate: 0.3 }).apply(random.normal([COUNT]), training), { mean: 0, stddev: 1 }],
])('%s has its distribution, afresh on each step', async (fn, expected) => {
  const { run, outputs } = await start(fn);
  const [first, second] = [await run(outputs), await run(outputs)];
  const near = Object.entries(expected).map(([key, value]) => [key, expect.closeTo(value, 1)]);
  expect(statisticsOf(first)).toMatchObject(Object.fromEntries(near));
  expect(String(second)).not.toBe(String(first));
});

test('numbers depend on the seed and the site, and not on what else is fetched', async () => {
  const fn = () => {
    const [a, b] = [random.normal([3]), random.normal([3])];
    return { a, b, both: tf.stack([a, b]) };
  };
  const drawn = async (key, seed) => {
    const { run, outputs } = await start(fn, {}, { seed });
    return run(outputs[key]);
  };
  const [a, b] = await drawn('both', 1);
  expect(await drawn('b', 1)).toEqual(b);
  expect(a).not.toEqual(b);
  expect(await drawn('b', 2)).not.toEqual(b);
});

test.each([
  () => tf.layers.gaussianNoise({ stddev: 1 }),
  () => tf.layers.gaussianDropout({ rate: 0.5 }),
  () => tf.layers.alphaDropout({ rate: 0.5 }),
])('%s does nothing outside training', async (make) => {
  const { run, outputs } = await start(({ x }) => make().apply(x), { x: valueFrom([[1, 2]]) });
  expect(await run(outputs)).toEqual([[1, 2]]);
});

test("a recurrent cell's masks are random nodes, and do not outlast the trace", () => {
  const layer = tf.layers.rnn({ cell: tf.layers.lstmCell({ units: 2, dropout: 0.5, recurrentDropout: 0.5 }) });
  const x = tf.ones([2, 3, 1]);
  const before = layer.apply(x);
  const { trace } = traceOnce((inputs) => layer.apply(inputs.x, training), { x: floats(2, 3, 1) });
  expect(trace.graph.nodes.filter(({ op }) => op === 'random')).toHaveLength(8);
  expect(layer.apply(x).arraySync()).toEqual(closeTo(before));
});

test("a layer that draws them also runs under TF.js's own predict, and leaks nothing", () => {
  class Sampling extends tf.layers.Layer {
    static className = 'Sampling';
    call([mean]) {
      return mean.add(random.normal(mean.shape));
    }
  }
  const [model, means] = [tf.sequential({ layers: [new Sampling({ inputShape: [COUNT] })] }), tf.ones([1, COUNT])];
  const near = { mean: expect.closeTo(1, 0), stddev: expect.closeTo(1, 0) };
  expect(statisticsOf(model.predict(means).arraySync())).toMatchObject(near);
  const { numTensors } = tf.memory();
  tf.dispose([random.uniform([2]), random.truncatedNormal([2])]);
  expect(tf.memory().numTensors).toBe(numTensors);
});
