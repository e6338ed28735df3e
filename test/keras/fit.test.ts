import * as tf from '@tensorflow/tfjs';
import {
  Dataset,
  LoggingTensorHook,
  MemorySink,
  metrics,
  StopAtStepHook,
  setVerbosity,
  stopIfNoDecreaseHook,
} from 'hookstep';
import { evaluate, evaluateDataset, fit, fitDataset, predict, trainOnBatch } from 'hookstep/keras';
import { describe, expect, test } from 'vitest';
import { captureLogs } from '../support/logs.js';
import {
  compiled,
  expectClose,
  expectSameHistory,
  ids,
  noise,
  seeded,
  sequential,
  smallData,
  smallModel,
  weightsOf,
} from './support.js';

const L = tf.layers;
const [x, y] = smallData();
const args = { batchSize: 4, epochs: 2, shuffle: false, verbose: 0 };

async function expectSameAsTfjs(build, xs, ys, more = {}) {
  const [ours, reference] = [build(), build()];
  const result = await fit(ours, xs, ys, { ...args, ...more });
  const expected = await reference.fit(xs, ys, { ...args, ...more });
  expectSameHistory(result.history, expected.history);
  expect(result.epoch).toEqual(expected.epoch);
  expectClose(weightsOf(ours), weightsOf(reference));
}

const classifier =
  (loss, units = 3) =>
  () =>
    compiled(sequential(L.dense({ units, inputShape: [3], activation: units === 1 ? 'sigmoid' : 'softmax' })), {
      loss,
      metrics: ['accuracy'],
    });

function twoHeads() {
  const inputs = [tf.input({ shape: [3], name: 'left' }), tf.input({ shape: [2], name: 'right' })];
  const hidden = L.concatenate().apply(inputs);
  const outputs = [
    L.dense({ units: 1, name: 'size' }).apply(hidden),
    L.dense({ units: 2, name: 'kind', activation: 'softmax' }).apply(hidden),
  ];
  const loss = { size: 'meanSquaredError', kind: 'sparseCategoricalCrossentropy' };
  return compiled(seeded(tf.model({ inputs, outputs })), { loss, metrics: { size: 'mae', kind: 'accuracy' } });
}

describe("matches TF.js's own fit", () => {
  test('with validationSplit, initialEpoch and a short last batch', () =>
    expectSameAsTfjs(() => smallModel({ metrics: ['mae', 'mse', 'mae'] }), x, y, {
      validationSplit: 0.3,
      initialEpoch: 1,
      epochs: 3,
    }));

  test('with each classification loss, and class weights', async () => {
    const [labels, classWeight] = [ids([10], 3), { 0: 1, 1: 3, 2: 0.5 }];
    await expectSameAsTfjs(classifier('sparseCategoricalCrossentropy'), x, labels, {
      classWeight,
      validationData: [x, labels],
    });
    await expectSameAsTfjs(classifier('categoricalCrossentropy'), x, tf.oneHot(labels.toInt(), 3), { classWeight });
    await expectSameAsTfjs(classifier('binaryCrossentropy', 1), x, ids([10, 1], 2), {
      classWeight,
      validationSplit: 0.2,
    });
  });

  test('with a custom loss and metric', () => {
    const worstError = (labels, predictions) => labels.sub(predictions).abs().max();
    return expectSameAsTfjs(() => smallModel({ loss: tf.losses.huberLoss, metrics: [worstError] }), x, y);
  });

  test('with regularizers, which only the training loss holds', () => {
    const penalised = () => L.dense({ units: 2, kernelRegularizer: tf.regularizers.l1l2({ l1: 0.1, l2: 0.1 }) });
    return expectSameAsTfjs(() => smallModel({}, penalised()), x, y, { validationData: [x, y] });
  });

  test('with several inputs and outputs, in a list or by name', async () => {
    const [right, kind] = [noise([10, 2], 4), ids([10], 2)];
    await expectSameAsTfjs(twoHeads, [x, right], [y, kind]);
    const lists = (...tensors) => tensors.map((tensor) => tensor.arraySync());
    expect(await evaluate(twoHeads(), lists(x, right), lists(y, kind))).toEqual(
      await evaluate(twoHeads(), [x, right], [y, kind]),
    );
    await expectSameAsTfjs(twoHeads, { right, left: x }, { kind, size: y }, { classWeight: { kind: { 0: 2, 1: 1 } } });
  });

  test('on a tf.data.Dataset, whose tensors are disposed', async () => {
    const dataset = tf.data.zip({ xs: tf.data.array(x.arraySync()), ys: tf.data.array(y.arraySync()) }).batch(4);
    for (const [data, more] of [
      [dataset, {}],
      [dataset.repeat(), { batchesPerEpoch: 2 }],
    ]) {
      const [ours, reference] = [smallModel(), smallModel()];
      const all = { epochs: 3, verbose: 0, validationData: dataset, validationBatches: 2, ...more };
      const { numTensors } = tf.memory();
      const { history } = await fitDataset(ours, data, all);
      expect(tf.memory().numTensors).toBe(numTensors);
      expectSameHistory(history, (await reference.fitDataset(data, all)).history);
    }
  });

  test("with a dataset's labels in whatever shape the user's own loss takes", async () => {
    const loss = (classes, logits) => tf.losses.softmaxCrossEntropy(tf.oneHot(classes.toInt(), 3), logits);
    const [ours, reference] = [0, 1].map(() => compiled(sequential(L.dense({ units: 3, inputShape: [3] })), { loss }));
    const dataset = tf.data.array([{ xs: x, ys: ids([10], 3) }]);
    await fitDataset(ours, dataset, { epochs: 2, verbose: 0 });
    await reference.fitDataset(dataset, { epochs: 2, verbose: 0 });
    expectClose(weightsOf(ours), weightsOf(reference));

    compiled(ours, { loss: tf.metrics.meanSquaredError });
    await expect(fitDataset(ours, dataset)).rejects.toThrow(/must have shape \[null, 3\], but got \[10\]/);
  });

  test('trainOnBatch gives the loss, or a list with the metrics', async () => {
    for (const options of [{}, { metrics: ['mae'] }]) {
      const [ours, reference] = [smallModel(options), smallModel(options)];
      for (const rows of [10, 3, 10]) {
        const batch = [x.slice(0, rows), y.slice(0, rows)];
        const [result, expected] = [await trainOnBatch(ours, ...batch), await reference.trainOnBatch(...batch)];
        expect(typeof result).toBe(typeof expected);
        expectClose([result].flat(), [expected].flat());
      }
      expect(ours.optimizer.iterations).toBe(3);
    }
  });
});

describe("corrects TF.js's bugs", () => {
  test('validation values of several outputs have their own names', async () => {
    const [model, xs, ys] = [twoHeads(), [x, noise([10, 2], 4)], [y, ids([10], 2)]];
    const { history } = await fit(model, xs, ys, { ...args, epochs: 1, validationData: [xs, ys] });
    const [size, kind] = await predict(model, xs);
    expect(history.val_size_mae[0]).toBeCloseTo(size.sub(y).abs().mean().dataSync()[0], 5);
    expect(history.val_kind_acc[0]).toBeCloseTo(kind.argMax(1).equal(ys[1]).mean().dataSync()[0], 5);
    expect(history.val_loss[0]).toBeCloseTo(history.val_size_loss[0] + history.val_kind_loss[0], 5);
  });

  test("a dataset's flat labels are one for each row, and are not broadcast against the batch", async () => {
    const [flat, column] = [smallModel(), smallModel()];
    await fitDataset(flat, [{ xs: x, ys: y.flatten() }], { verbose: 0 });
    await column.trainOnBatch(x, y);
    expectClose(weightsOf(flat), weightsOf(column), 1e-6);
  });

  test("constraints hold, and an LSTM's regularizer counts", async () => {
    const constrained = smallModel({}, L.dense({ units: 4, kernelConstraint: 'nonNeg' }));
    await fit(constrained, x, y, args);
    expect(constrained.layers[1].getWeights()[0].min().dataSync()[0]).toBeGreaterThanOrEqual(0);

    const lstm = L.lstm({ units: 1, inputShape: [1, 3], kernelRegularizer: tf.regularizers.l2({ l2: 1 }) });
    const model = compiled(sequential(lstm));
    const expected =
      (await evaluate(model, x.expandDims(1), y)).loss + lstm.getWeights()[0].square().sum().dataSync()[0];
    expect(await trainOnBatch(model, x.expandDims(1), y)).toBeCloseTo(expected, 5);
  });
});

describe('beyond TF.js', () => {
  test('a sample weight of 2 equals a second copy of the row', async () => {
    const [weighted, copied] = [smallModel(), smallModel()];
    await fit(weighted, x.slice(0, 3), y.slice(0, 3), { ...args, sampleWeight: [2, 1, 0] });
    await fit(copied, x.gather([0, 0, 1]), y.gather([0, 0, 1]), args);
    expectClose(weightsOf(weighted), weightsOf(copied), 1e-6);
    const batch = { xs: x.slice(0, 3), ys: y.slice(0, 3), sampleWeight: [2, 1, 0] };
    expect((await evaluateDataset(weighted, [batch])).loss).toBeCloseTo(
      (await evaluate(copied, x.gather([0, 0, 1]), y.gather([0, 0, 1]))).loss,
      6,
    );
  });

  test('streaming metrics do not depend on the batch size', async () => {
    const model = compiled(sequential(L.activation({ activation: 'linear', inputShape: [1] })), {
      metrics: [metrics.recall],
    });
    const [labels, predictions] = [
      [1, 0, 0, 0, 0, 0, 1, 1],
      [1, 1, 1, 0, 0, 0, 0, 1],
    ];
    for (const batchSize of [3, 8]) {
      const scores = await evaluate(model, predictions, labels, {
        batchSize,
        metrics: { precision: metrics.precision },
      });
      expect(scores).toMatchObject({ precision: 1 / 2, recall: 2 / 3 });
    }
  });

  test('each epoch shuffles anew, by the seed, and one-epoch fits add up to a longer one', async () => {
    const rows = Array.from({ length: 12 }, (_, row) => [row, 0, 0]);
    const dataset = Dataset.fromArrays({ xs: rows, ys: rows.map(() => 0) })
      .shuffle()
      .batch(12);
    const trainers = [
      (model, more) => fit(model, rows, tf.zeros([12]), more),
      (model, more) => fitDataset(model, dataset, more),
    ];
    const ordersOf = async (train, calls) => {
      const [model, orders] = [smallModel(), []];
      const hooks = [
        { beforeRun: () => ({ fetches: 'features' }), afterRun: (_, { results }) => orders.push(results.data.join()) },
      ];
      for (const call of calls) await train(model, { verbose: 0, hooks, ...call });
      return orders;
    };
    for (const train of trainers) {
      const orders = await ordersOf(train, [{ epochs: 3 }]);
      expect(new Set(orders).size).toBe(3);
      expect(await ordersOf(train, [{}, {}, {}])).toEqual(orders);
    }
    expect(await ordersOf(trainers[0], [{ seed: 1 }])).not.toEqual(await ordersOf(trainers[0], [{}]));
  });

  test('a generator may fill one array again and again', async () => {
    const [xs, ys] = [{ shape: [1, 3], dtype: 'float32', data: new Float32Array(3) }, [0]];
    const batches = {
      *[Symbol.iterator]() {
        for (const row of x.arraySync()) {
          xs.data.set(row);
          yield { xs, ys };
        }
      },
    };
    const [ours, plain] = [smallModel(), smallModel()];
    await fitDataset(ours, batches, { epochs: 2, verbose: 0 });
    await fit(plain, x, tf.zeros([10]), { ...args, batchSize: 1 });
    expect(weightsOf(ours)).toEqual(weightsOf(plain));
  });

  test('session hooks fetch by name, receive validation results, stop the run and write to sinks', async () => {
    const [logs, sink] = [captureLogs(), new MemorySink()];
    const hooks = [
      new LoggingTensorHook({ tensors: ['loss', 'mae', 'dense_1/bias'], everyNIter: 100 }),
      new StopAtStepHook({ numSteps: 4 }),
    ];
    const model = smallModel({ metrics: ['mae'] });
    const { history, stopReason } = await fit(model, x, y, {
      ...args,
      epochs: 9,
      hooks,
      sinks: [sink],
      validationData: [x, y],
    });
    expect(logs.info[0]).toMatch(/loss = .*mae = .*dense_1\/bias = /);
    expect([model.optimizer.iterations, history.val_loss.length, stopReason.kind]).toEqual([4, 2, 'hook']);

    const stuck = smallModel({ optimizer: tf.train.sgd(0) });
    const callbacks = [stopIfNoDecreaseHook({ metricName: 'loss', maxStepsWithoutDecrease: 6 })];
    expect((await fit(stuck, x, y, { ...args, epochs: 9, callbacks, validationData: [x, y] })).epoch).toEqual([
      0, 1, 2,
    ]);
  });
});

describe('the live model', () => {
  test('shows each step, takes new weights, and predicts within a callback', async () => {
    const run = async (train, predictWith) => {
      const [model, seen] = [smallModel(), []];
      const onBatchEnd = async (batch) => {
        seen.push(...weightsOf(model), ...(await predictWith(model)).dataSync());
        if (batch === 1) model.setWeights(model.getWeights().map((weight) => weight.mul(0.5)));
      };
      await train(model, x, y, { ...args, callbacks: { onBatchEnd } });
      return seen;
    };
    const reference = await run(
      (model, ...rest) => model.fit(...rest),
      (model) => model.predict(x),
    );
    expectClose(await run(fit, (model) => predict(model, x)), reference);
  });

  test('may share layers with another, as the two halves of a GAN do', async () => {
    const run = async (step, predictWith) => {
      const critic = compiled(sequential(L.dense({ units: 1, inputShape: [3] })), { optimizer: tf.train.adam(0.1) });
      const generator = sequential(L.dense({ units: 3, inputShape: [3] }));
      critic.trainable = false;
      const input = tf.input({ shape: [3] });
      const both = compiled(tf.model({ inputs: input, outputs: critic.apply(generator.apply(input)) }));
      for (let round = 0; round < 3; round++) {
        critic.trainable = true;
        await step(critic, await predictWith(generator), y);
        critic.trainable = false;
        await step(both, x, y.neg());
      }
      return [...weightsOf(generator), ...weightsOf(critic)];
    };
    const reference = await run(
      (model, ...batch) => model.trainOnBatch(...batch),
      (model) => model.predict(x),
    );
    expectClose(await run(trainOnBatch, (model) => predict(model, x)), reference);
  });

  test('goes on showing its training after a callback has run a part of it', async () => {
    const [watched, plain] = [smallModel(), smallModel()];
    const encoder = tf.model({ inputs: watched.inputs, outputs: watched.layers[0].output });
    await fit(watched, x, y, { ...args, callbacks: { onBatchEnd: () => predict(encoder, x) } });
    await fit(plain, x, y, args);
    expect(weightsOf(watched)).toEqual(weightsOf(plain));
    expectClose([...(await predict(encoder, x)).dataSync()], [...plain.layers[0].apply(x).dataSync()]);
  });

  test('leaks no tensor, however often it is called and traced', async () => {
    const loss = (labels, predictions) => tf.losses.meanSquaredError(labels, predictions);
    const model = smallModel({ loss, optimizer: 'adam' });
    const round = async () => {
      await fit(model, x, y, { ...args, epochs: 1, validationData: [x, y] });
      await trainOnBatch(model, x, y);
      await evaluate(model, x, y);
      (await predict(model, x)).dispose();
    };
    const { numTensors } = tf.memory();
    for (let count = 0; count < 3; count++) await round();
    expect(tf.memory().numTensors).toBe(numTensors);
  });

  test('frees all its tensors when it is disposed', async () => {
    const { numTensors } = tf.memory();
    const model = smallModel({ optimizer: 'adam' });
    await fit(model, x, y, args);
    model.dispose();
    expect(tf.memory().numTensors).toBe(numTensors);
    await expect(predict(model, x)).rejects.toThrow(/disposed/);
  });
});

test('a model whose variables tf.disposeVariables has freed is refused, and holds up no other', async () => {
  const freed = smallModel();
  await fit(freed, x, y, { verbose: 0 });
  // This is what it does to each variable. The real call would also free those of other tests.
  for (const weight of freed.weights) tf.engine().disposeVariable(weight.read());
  await expect(fit(freed, x, y, { verbose: 0 })).rejects.toThrow('has been disposed');
  const logs = captureLogs();
  setVerbosity('debug');
  await fit(smallModel(), x, y, { verbose: 0 });
  expect(logs.debug.join()).not.toContain('keeps its engine');
});
