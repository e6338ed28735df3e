// Where hookstep follows Keras, because TF.js trains the wrong thing.
import * as tf from '@tensorflow/tfjs';
import { metrics } from 'hookstep';
import { evaluate, fit, trainOnBatch } from 'hookstep/keras';
import { describe, expect, test } from 'vitest';
import { captureLogs } from '../support/logs.js';
import { compiled, noise, seeded, sequential, smallData, weightsOf } from './support.js';

const quiet = { verbose: 0, shuffle: false };
const dense = (units, more = {}) => tf.layers.dense({ units, ...more });

function functional(shape, ...layers) {
  const input = tf.input({ shape });
  return seeded(tf.model({ inputs: input, outputs: layers.reduce((x, layer) => layer.apply(x), input) }));
}

describe('a frozen model', () => {
  const layouts = {
    'first in a sequential model': (base, head) => tf.sequential({ layers: [base, head] }),
    'applied in a functional model': (base, head) => functional([3], base, head),
    'nested twice': (base, head) => functional([3], functional([3], base), head),
    'extended from its output': (base, head) => tf.model({ inputs: base.inputs, outputs: head.apply(base.outputs[0]) }),
  };
  test.each(Object.keys(layouts))('%s keeps its weights, and uses its moving statistics', async (layout) => {
    const [base, head] = [functional([3], dense(3), tf.layers.batchNormalization()), dense(1)];
    const model = layouts[layout](base, head);
    base.trainable = false;
    compiled(model);
    const [x, y] = smallData();
    const before = { base: weightsOf(base), head: weightsOf(head), ...(await evaluate(model, x, y)) };
    const { history } = await fit(model, x, y, { ...quiet, epochs: 2 });
    expect(weightsOf(base)).toEqual(before.base);
    expect(weightsOf(head)).not.toEqual(before.head);
    expect(history.loss[0]).toBeCloseTo(before.loss, 5);
  });

  test('still trains by itself if it was compiled before it was frozen, as in a GAN', async () => {
    const body = sequential(dense(3, { inputShape: [3] }), tf.layers.batchNormalization(), dense(1));
    const discriminator = compiled(functional([3], body));
    discriminator.trainable = false;
    const gan = compiled(functional([3], dense(3), discriminator));
    const first = weightsOf(body);
    await trainOnBatch(gan, ...smallData());
    expect(weightsOf(body)).toEqual(first);
    await trainOnBatch(discriminator, ...smallData());
    expect(weightsOf(body).filter((value, index) => value === first[index]).length).toBeLessThan(4);
  });
});

describe('masked time steps', () => {
  const embedding = () => tf.layers.embedding({ inputDim: 5, outputDim: 3, maskZero: true });
  const rnn = () => tf.layers.simpleRNN({ units: 2, returnSequences: true });
  const head = () => dense(1, { activation: 'sigmoid' });
  const taggers = {
    'an embedding': () => functional([null], embedding(), head()),
    'a recurrent layer': () => functional([null], embedding(), rnn(), tf.layers.leakyReLU(), head()),
    wrappers: () =>
      functional(
        [null],
        embedding(),
        tf.layers.bidirectional({ layer: rnn() }),
        tf.layers.timeDistributed({ layer: head() }),
      ),
    'a nested model': () => functional([null], embedding(), functional([null, 3], head())),
    'a sum': () => {
      const input = tf.input({ shape: [null] });
      const x = embedding().apply(input);
      return seeded(tf.model({ inputs: input, outputs: head().apply(tf.layers.add().apply([x, dense(3).apply(x)])) }));
    },
  };
  const padded = [[[1, 2, 0, 0]], [[[1], [0], [1], [1]]]];
  const unpadded = [[[1, 2]], [[[1], [0]]]];
  const closeToAll = (scores) =>
    Object.fromEntries(Object.entries(scores).map(([name, value]) => [name, expect.closeTo(value, 5)]));

  test.each(Object.keys(taggers))('count in no loss or metric after %s', async (name) => {
    const model = compiled(taggers[name](), { loss: 'binaryCrossentropy', metrics: ['mae', 'accuracy', 'precision'] });
    const args = {
      metrics: { auc: metrics.auc, error: (labels, predictions) => metrics.meanSquaredError(labels, predictions) },
    };
    expect(await evaluate(model, ...padded, args)).toEqual(closeToAll(await evaluate(model, ...unpadded, args)));
  });

  test.each(['meanSquaredError', tf.losses.huberLoss])('do not train the model under the loss %s', async (loss) => {
    const [a, b] = [0, 1].map(() => compiled(taggers['a recurrent layer'](), { loss }));
    await trainOnBatch(a, ...padded);
    await trainOnBatch(b, ...unpadded);
    expect(weightsOf(a)).toEqual(weightsOf(b).map((value) => expect.closeTo(value, 5)));
  });

  test.each([
    ['mean()', (a, b) => a.sub(b).square().mean()],
    ['a mean of means', (a, b) => a.sub(b).square().mean(-1).mean(-1)],
    ['a call of tf.losses', (a, b) => tf.losses.meanSquaredError(a, b)],
  ])('count in no loss or metric that ends with %s', async (_, loss) => {
    const [own, named] = [loss, 'meanSquaredError'].map((each) =>
      compiled(taggers['a recurrent layer'](), { loss: each, metrics: [loss] }),
    );
    const [ours, expected] = [await trainOnBatch(own, ...padded), await trainOnBatch(named, ...padded)];
    expect(ours).toEqual([expect.closeTo(expected[0], 6), expect.closeTo(expected[0], 6)]);
    expect(weightsOf(own)).toEqual(weightsOf(named).map((value) => expect.closeTo(value, 6)));
  });

  test.each([0, 1])("do not count in the metric 'precision' when their labels are %i", async (label) => {
    const model = compiled(functional([4], embedding(), head()), { metrics: ['precision'] });
    model.setWeights(model.getWeights().map(({ shape }) => tf.fill(shape, 100)));
    const { precision } = await evaluate(model, [[1, 2, 0, 0]], [[[1], [0], [label], [label]]]);
    expect(precision).toBe(0.5);
  });

  test('may have the class label -1', async () => {
    const build = () =>
      compiled(functional([null], embedding(), dense(2, { activation: 'softmax' })), {
        loss: 'sparseCategoricalCrossentropy',
        metrics: ['accuracy'],
      });
    const [a, b] = [build(), build()];
    const scores = await trainOnBatch(a, padded[0], [[[1], [0], [-1], [-1]]]);
    expect(scores).toEqual((await trainOnBatch(b, ...unpadded)).map((score) => expect.closeTo(score, 6)));
    expect(weightsOf(a)).toEqual(weightsOf(b).map((value) => expect.closeTo(value, 6)));
  });

  test('leave a metric independent of the batch size', async () => {
    const model = compiled(taggers['an embedding'](), { metrics: ['mae'] });
    const data = [
      [
        [1, 0, 0],
        [2, 3, 4],
      ],
      noise([2, 3, 1]),
    ];
    expect((await evaluate(model, ...data, { batchSize: 1 })).mae).toBeCloseTo((await evaluate(model, ...data)).mae, 6);
  });

  test('are reported once where they cannot be left out: in a pool, and in a loss that mixes them in its own way', async () => {
    const logs = captureLogs();
    const pooled = compiled(functional([4], embedding(), tf.layers.globalAveragePooling1d({}), head()));
    await fit(pooled, padded[0], [[1]], { ...quiet, validationData: [padded[0], [[1]]] });
    await evaluate(
      compiled(taggers['a recurrent layer'](), { loss: (a, b) => a.sub(b).square().mean().sqrt() }),
      ...padded,
    );
    expect(logs.warn).toEqual([
      expect.stringMatching(/pools over the padding/),
      expect.stringMatching(/no value for each time step/),
    ]);
  });
});
