import * as tf from '@tensorflow/tfjs';
import { optimizers } from 'hookstep';
import { findLearningRate, fit } from 'hookstep/keras';
import { expect, test } from 'vitest';

const quiet = { verbose: 0, threads: 1 };
const x = Array.from({ length: 64 }, (_, row) => [4 * Math.sin(row), Math.cos(3 * row)]);
const y = x.map(([a, b]) => [a - b]);
const weightsOf = (model) => model.getWeights().map((weight) => weight.arraySync());

function build(optimizer, ...first) {
  const dense = tf.layers.dense({ units: 1, inputShape: [2], kernelInitializer: 'zeros', useBias: false });
  const model = tf.sequential({ layers: [...first, dense] });
  model.compile({ optimizer, loss: 'meanSquaredError' });
  return model;
}

test('the losses are those of gradient descent at rising rates, and end when they blow up', async () => {
  const { rates, losses, suggested } = await findLearningRate(build('sgd'), [[2, 0]], [[2]], quiet);
  let weight = 0;
  for (const [step, rate] of rates.entries()) {
    expect(rate / 10 ** (-7 + (8 * step) / 99)).toBeCloseTo(1, 9);
    if (step < 70) expect(losses[step]).toBeCloseTo((2 * weight - 2) ** 2, 4);
    weight -= rate * 8 * (weight - 1);
  }
  expect(losses).toHaveLength(rates.length);
  expect(rates.length).toBeLessThan(100);
  // Gradient descent on this loss is stable below a rate of 0.25.
  expect(suggested).toBeGreaterThan(0.01);
  expect(suggested).toBeLessThan(0.125);
});

test.each([
  ['sgd', () => ({})],
  ['adam', () => ({})],
  ['sgd', (learningRate) => ({ optimizer: optimizers.adamw({ learningRate }) })],
])('the suggested rate trains the model (%s, %s)', async (name, argsAt) => {
  const { suggested } = await findLearningRate(build(name), x, y, { ...quiet, batchSize: 8, ...argsAt(0.001) });
  const { history } = await fit(build(tf.train[name](suggested)), x, y, {
    ...quiet,
    batchSize: 8,
    epochs: 10,
    ...argsAt(suggested),
  });
  expect(history.loss.at(-1)).toBeLessThan(0.4);
});

test('the model and its optimizer go on as if it had not been called', async () => {
  const run = async (between) => {
    const model = build(tf.train.adam(0.01), tf.layers.batchNormalization({ inputShape: [2] }));
    await fit(model, x, y, quiet);
    await between(model);
    await fit(model, x, y, quiet);
    return [weightsOf(model), model.optimizer.iterations, model.optimizer.learningRate];
  };
  const withTest = await run(async (model) => {
    const before = weightsOf(model);
    await findLearningRate(model, x, y, quiet);
    expect(weightsOf(model)).toEqual(before);
  });
  expect(withTest).toEqual(await run(() => {}));
});

test("it starts from the model's present weights", async () => {
  const model = build(tf.train.sgd(0.05));
  await fit(model, x, y, { ...quiet, epochs: 50 });
  expect((await findLearningRate(model, x, y, { ...quiet, steps: 10 })).losses[0]).toBeLessThan(0.01);
});

test('invalid rates and data are refused', async () => {
  await expect(findLearningRate(build('sgd'), x, y, { minRate: 1, maxRate: 0.1 })).rejects.toThrow(/must be below/);
  await expect(findLearningRate(build('sgd'), [[1, Number.NaN]], [[1]], quiet)).rejects.toThrow(/NaN/);
  await expect(findLearningRate(build('sgd'), [], [], quiet)).rejects.toMatchObject({ name: 'DataError' });
});
