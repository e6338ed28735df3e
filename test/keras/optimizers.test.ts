import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import { optimizers } from 'hookstep';
import {
  EarlyStopping,
  evaluate,
  fit,
  LambdaCallback,
  loadModel,
  loadWeights,
  ModelCheckpoint,
  saveModel,
  trainOnBatch,
} from 'hookstep/keras';
import { describe, expect, test } from 'vitest';
import { scratchFolder } from '../support/folders.js';
import { compiled, expectClose, ids, noise, sequential, smallData, smallModel, weightsOf } from './support.js';

const OPTIMIZERS = {
  sgd: () => tf.train.sgd(0.1),
  momentum: () => tf.train.momentum(0.1, 0.9),
  nesterov: () => tf.train.momentum(0.1, 0.9, true),
  adagrad: () => tf.train.adagrad(0.1, 0.2),
  adadelta: () => tf.train.adadelta(0.01, 0.9, 1e-3),
  adam: () => tf.train.adam(0.05),
  adamax: () => tf.train.adamax(0.05, 0.8, 0.9, null, 0.1),
  rmsprop: () => tf.train.rmsprop(0.01),
  'centred rmsprop with momentum': () => tf.train.rmsprop(0.01, 0.8, 0.5, 1e-10, true),
  'adam by name': () => 'adam',
};

const [x, y] = smallData();
const args = { batchSize: 5, epochs: 2, shuffle: false, verbose: 0 };

describe.each(Object.entries(OPTIMIZERS))('%s', (_name, make) => {
  test("can alternate with TF.js's own fit, and ends with the weights that it would give alone", async () => {
    const [ours, theirs] = [smallModel({ optimizer: make() }), smallModel({ optimizer: make() })];
    for (const train of [fit, fit, (model, ...rest) => model.fit(...rest), fit]) {
      await train(ours, x, y, args);
      await theirs.fit(x, y, args);
      expectClose(weightsOf(ours), weightsOf(theirs), 1e-5);
      expect(ours.optimizer.iterations).toBe(theirs.optimizer.iterations);
    }
  });
});

test.each(['sgd', 'momentum', 'adagrad', 'adam'])(
  '%s treats the rows that a batch leaves out as TF.js does',
  async (name) => {
    const build = () =>
      compiled(sequential(tf.layers.embedding({ inputDim: 9, outputDim: 1, inputLength: 1 }), tf.layers.flatten()), {
        optimizer: OPTIMIZERS[name](),
      });
    const [ours, theirs, rows] = [build(), build(), ids([10, 1], 9)];
    await fit(ours, rows, y, args);
    await theirs.fit(rows, y, args);
    expectClose(weightsOf(ours), weightsOf(theirs), 1e-5);
  },
);

test('centred RMSProp leaves a weight with no gradient alone, where TF.js makes it NaN', async () => {
  const model = smallModel({ optimizer: tf.train.rmsprop(0.01, 0.9, 0, null, true) });
  await fit(model, x.mul([1, 1, 0]), y, args);
  expect(weightsOf(model).every(Number.isFinite)).toBe(true);
});

test('state survives a change of engine, and a save with the optimizer', async () => {
  const [ours, unbroken] = [0, 1].map(() => smallModel({ optimizer: tf.train.adam(0.05) }));
  await fit(unbroken, x, y, { ...args, epochs: 6 });
  await fit(ours, x, y, args);
  await fit(ours, x, y, { ...args, engine: 'tfjs' });
  const folder = scratchFolder();
  await saveModel(ours, folder, { includeOptimizer: true });
  const loaded = await loadModel(folder);
  await fit(loaded, x, y, args);
  expectClose(weightsOf(loaded), weightsOf(unbroken), 1e-5);
});

test('state survives while many other models train', async () => {
  const [ours, unbroken] = [0, 1].map(() => smallModel({ optimizer: tf.train.adam(0.05) }));
  const quick = { ...args, engine: 'tfjs' };
  await fit(unbroken, x, y, { ...quick, epochs: 4 });
  await fit(ours, x, y, quick);
  for (let other = 0; other < 18; other++) await evaluate(smallModel(), x, y, { engine: 'tfjs' });
  await fit(ours, x, y, quick);
  expect(weightsOf(ours)).toEqual(weightsOf(unbroken));
});

test('compiling with a new optimizer starts afresh, and freezing takes effect', async () => {
  const [ours, theirs] = [0, 1].map(() => smallModel({ optimizer: tf.train.adam(0.05) }));
  await fit(ours, x, y, args);
  await theirs.fit(x, y, args);
  const kernel = ours.getWeights()[0].arraySync();
  for (const model of [ours, theirs]) {
    model.layers[0].trainable = false;
    compiled(model, { optimizer: tf.train.adam(0.05) });
  }
  await fit(ours, x, y, args);
  await theirs.fit(x, y, args);
  expectClose(weightsOf(ours), weightsOf(theirs));
  expect(ours.layers[0].getWeights()[0].arraySync()).toEqual(kernel);
});

test("a rate that is set in any of three places is the next step's, and the next fit's", async () => {
  const setters = {
    callback: new LambdaCallback({
      onBatchEnd() {
        this.learningRate = 0;
      },
    }),
    optimizer: new LambdaCallback({
      onBatchEnd() {
        this.model.optimizer.setLearningRate(0);
      },
    }),
    session: { afterRun: ({ session }) => session.setLearningRate(0) },
  };
  const oneStep = smallModel();
  await trainOnBatch(oneStep, x.slice(0, 5), y.slice(0, 5));
  for (const setter of Object.values(setters)) {
    const model = smallModel();
    await fit(model, x, y, { ...args, callbacks: [setter] });
    await fit(model, x, y, args);
    expect(weightsOf(model)).toEqual(weightsOf(oneStep));
    expect(model.optimizer.learningRate).toBe(0);
  }
});

test("one of hookstep's optimizers keeps its state between fits, and callbacks see its schedule", async () => {
  const [twice, once, rates] = [smallModel(), smallModel(), []];
  const make = () => optimizers.adam({ learningRate: (step) => tf.div(0.5, step.add(1)) });
  const callbacks = [
    new LambdaCallback({
      onEpochBegin() {
        rates.push(this.learningRate);
      },
    }),
  ];
  for (let round = 0; round < 2; round++) await fit(twice, x, y, { ...args, epochs: 1, optimizer: make(), callbacks });
  await fit(once, x, y, { ...args, optimizer: make() });
  expect(weightsOf(twice)).toEqual(weightsOf(once));
  expectClose(rates, [0.5, 0.5 / 3]);
  expect(twice.optimizer.iterations).toBe(4);
});

test('with averaging, validation scores the averages, and the model ends up with them', async () => {
  const [averaged, plain] = [smallModel(), smallModel()];
  const sgd = optimizers.sgd({ learningRate: 0.1 });
  const validationData = [x, noise([10, 1], 3)];
  const optimizer = optimizers.chain(sgd, optimizers.averageWeights({ decay: 0.5 }));
  const { history } = await fit(averaged, x, y, { ...args, optimizer, validationData });
  const reference = await fit(plain, x, y, { ...args, optimizer: sgd, validationData });
  expect(history.loss).toEqual(reference.history.loss);
  expect(history.val_loss[1]).not.toBe(reference.history.val_loss[1]);
  expect((await evaluate(averaged, ...validationData, { batchSize: 5 })).loss).toBe(history.val_loss[1]);
});

test('with averaging, the weights that are kept as the best are those that were scored', async () => {
  const [model, twin, folder] = [smallModel(), smallModel(), scratchFolder()];
  const callbacks = [
    new EarlyStopping({ mode: 'max', patience: 9, startFromEpoch: 1, restoreBestWeights: true }),
    new ModelCheckpoint({ filepath: join(folder, 'model-{epoch}') }),
    new ModelCheckpoint({ filepath: join(folder, 'weights-{epoch}'), saveWeightsOnly: true }),
  ];
  const make = () => optimizers.chain(optimizers.sgd({ learningRate: 0.1 }), optimizers.averageWeights({ decay: 0.5 }));
  const all = { ...args, epochs: 3, validationData: [x, y] };
  const { history } = await fit(model, x, y, { ...all, optimizer: make(), callbacks });
  expect(history).toEqual((await fit(twin, x, y, { ...all, optimizer: make() })).history);

  await loadWeights(twin, join(folder, 'weights-2'));
  for (const kept of [model, twin, compiled(await loadModel(join(folder, 'model-2')))]) {
    expect((await evaluate(kept, x, y, { batchSize: 5 })).loss).toBe(history.val_loss[1]);
  }
});

test('an optimizer subclass that overrides the update is refused, not run as its parent class', async () => {
  class Own extends tf.AdamOptimizer {
    applyGradients() {}
  }
  await expect(fit(smallModel({ optimizer: new Own(0.1, 0.9, 0.99) }), x, y)).rejects.toThrow(
    /has an update of its own/,
  );
});

test('an optimizer that a model returns to still has its state', async () => {
  const run = async (train) => {
    const [model, adam] = [smallModel(), tf.train.adam(0.05)];
    for (const optimizer of [adam, tf.train.sgd(0.1), adam]) await train(compiled(model, { optimizer }), x, y, args);
    return weightsOf(model);
  };
  expectClose(await run(fit), await run((model, ...rest) => model.fit(...rest)), 1e-5);
});
