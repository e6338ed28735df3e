import * as tf from '@tensorflow/tfjs';
import { Dataset, Estimator, metrics, optimizers, trainAndEvaluate, variable } from 'hookstep';
import { evaluate } from 'hookstep/keras';
import { expect, test } from 'vitest';
import { MetricTotals } from '../../src/metrics/metric-totals.js';
import { tensorToValue } from '../../src/trace/tensors.js';
import { scratchFolder } from '../support/folders.js';

/** A metric of one batch, computed eagerly. */
const resultOf = (build) =>
  tf.tidy(() => {
    const totals = new MetricTotals(build());
    totals.add(Object.fromEntries(Object.entries(totals.metric.sums).map(([name, sum]) => [name, tensorToValue(sum)])));
    return totals.result();
  });

test('metrics do not depend on the batch size', async () => {
  const estimator = new Estimator({
    modelDir: scratchFolder(),
    modelFn({ features, labels }) {
      const loss = variable('w', () => tf.scalar(1)).square();
      const evalMetrics = { precision: metrics.precision(labels, features), recall: metrics.recall(labels, features) };
      return { loss, trainOp: optimizers.sgd().minimize(loss), evalMetrics };
    },
  });
  const rows = Dataset.fromArrays({ features: [1, 1, 1, 0, 0, 0, 0, 1], labels: [1, 0, 0, 0, 0, 0, 1, 1] });
  await estimator.train(() => rows.batch(8));
  for (const size of [1, 3, 4, 8]) {
    expect(await estimator.evaluate(() => rows.batch(size))).toMatchObject({ precision: 1 / 2, recall: 2 / 3 });
  }
});

test('a column of predictions lines up with flat labels, and does not broadcast against them', () => {
  expect(resultOf(() => metrics.meanAbsoluteError(tf.tensor([1, 2]), tf.tensor([[1], [4]])))).toBe(1);
  expect(() => resultOf(() => metrics.accuracy(tf.tensor([1, 0]), tf.ones([2, 2])))).toThrow(/\[2\].*\[2, 2\].*argMax/);
});

test('a weight for each example covers all its elements', () => {
  expect(
    resultOf(() =>
      metrics.mean(
        tf.tensor([
          [1, 3],
          [10, 20],
        ]),
        { weights: tf.tensor([1, 0]) },
      ),
    ),
  ).toBe(2);
  expect(() => resultOf(() => metrics.mean(tf.ones([2]), { weights: tf.ones([3]) }))).toThrow(/do not fit/);
});

test('a threshold turns scores into classes', () => {
  const [labels, scores] = [
    [1, 0, 1],
    [0.9, 0.2, 0.4],
  ];
  expect(resultOf(() => metrics.precision(tf.tensor(labels), tf.tensor(scores), { threshold: 0.5 }))).toBe(1);
  expect(resultOf(() => metrics.recall(tf.tensor(labels), tf.tensor(scores), { threshold: 0.5 }))).toBe(0.5);
});

test('AUC refuses logits, and is NaN when a prediction is', () => {
  expect(() => resultOf(() => metrics.auc(tf.tensor([0, 1]), tf.tensor([-2, 3])))).toThrow(/sigmoid/);
  expect(resultOf(() => metrics.auc(tf.tensor([0, 1]), tf.tensor([0.1, Number.NaN])))).toBeNaN();
});

test('each built-in metric declares its direction, and a mean only if it is given one', () => {
  const directionOf = (name) => tf.tidy(() => metrics[name](tf.ones([1]), tf.ones([1])).direction);
  expect(['accuracy', 'auc', 'precision', 'recall'].map(directionOf)).toEqual(Array(4).fill('increase'));
  expect(['meanAbsoluteError', 'meanSquaredError', 'rootMeanSquaredError'].map(directionOf)).toEqual(
    Array(3).fill('decrease'),
  );
  expect(tf.tidy(() => [metrics.mean(tf.ones([1])).direction])).toEqual([undefined]);
});

test('evaluate returns a confusion matrix, and the record of a run leaves it out', async () => {
  const [labels, classes] = [
    [0, 0, 1],
    [0, 1, 1],
  ];
  const confusion = (...pair) => metrics.confusionMatrix(...pair);
  const expected = {
    confusion: [
      [1, 1],
      [0, 1],
    ],
  };
  const estimator = new Estimator({
    modelDir: scratchFolder(),
    modelFn({ features, labels }) {
      const loss = variable('w', () => tf.scalar(1)).square();
      const evalMetrics = { confusion: confusion(labels, features), f1: metrics.f1(labels, features) };
      return { loss, trainOp: optimizers.sgd().minimize(loss), evalMetrics };
    },
  });
  const input = Dataset.fromArrays({ features: classes, labels }).batch(2);
  const { metrics: recorded } = await trainAndEvaluate(estimator, { train: { input }, eval: { input } });
  expect(Object.keys(recorded)).toEqual(['loss', 'f1', 'global_step']);
  expect(await estimator.evaluate(input)).toEqual({ ...recorded, f1: 2 / 3, ...expected });

  const model = tf.sequential({ layers: [tf.layers.activation({ activation: 'linear', inputShape: [1] })] });
  model.compile({ optimizer: 'sgd', loss: 'meanSquaredError' });
  const rows = classes.map((each) => [each]);
  expect(await evaluate(model, rows, labels, { batchSize: 2, metrics: { confusion } })).toMatchObject(expected);
});
