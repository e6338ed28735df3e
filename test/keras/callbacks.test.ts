import { once } from 'node:events';
import { readdirSync, readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import { Dataset, Estimator, metrics, optimizers, trainAndEvaluate } from 'hookstep';
import * as keras from 'hookstep/keras';
import {
  Callback,
  CSVLogger,
  EarlyStopping,
  fit,
  LambdaCallback,
  loadModel,
  loadWeights,
  ModelCheckpoint,
  saveModel,
} from 'hookstep/keras';
import { describe, expect, onTestFinished, test } from 'vitest';
import { scratchFolder } from '../support/folders.js';
import { captureLogs } from '../support/logs.js';
import { scriptedLosses, smallData, smallModel, weightsOf } from './support.js';

const [x, y] = smallData();
const args = { batchSize: 5, verbose: 0 };

test('the best weights come back, moving statistics included', async () => {
  const [model, seen] = [smallModel({}, tf.layers.batchNormalization()), []];
  const stopping = new EarlyStopping({ patience: 2, restoreBestWeights: true });
  const callbacks = [
    scriptedLosses([0.9, 0.5, 0.6, 0.7, 0.1]),
    { onEpochEnd: () => seen.push(weightsOf(model)) },
    stopping,
  ];
  const { epoch } = await fit(model, x, y, { ...args, epochs: 5, callbacks });
  expect(epoch).toEqual([0, 1, 2, 3]);
  expect(weightsOf(model)).toEqual(seen[1]);
  expect(seen[3].slice(-8)).not.toEqual(seen[1].slice(-8));
});

test.each([
  ["hookstep's", () => new EarlyStopping({ monitor: 'loss', patience: 2 })],
  ["TF.js's", () => tf.callbacks.earlyStopping({ monitor: 'loss', patience: 2 })],
])('%s early stopping mixes with a plain object, in either order', async (_name, stopping) => {
  for (const arrange of [(list) => list, (list) => list.toReversed()]) {
    const seen = [];
    const callbacks = arrange([stopping(), { onEpochEnd: (epoch, { loss }) => seen.push([epoch, typeof loss]) }]);
    await fit(smallModel({ optimizer: tf.train.sgd(0) }), x, y, { ...args, shuffle: false, epochs: 9, callbacks });
    expect(seen).toEqual([0, 1, 2].map((epoch) => [epoch, 'number']));
  }
});

test('a built-in metric has a direction, and one that a user named "accuracy" has none', async () => {
  const watch = (metric, monitor) =>
    fit(smallModel({ metrics: [metric] }), x, y, { ...args, callbacks: [new EarlyStopping({ monitor })] });
  await watch('accuracy', 'acc');
  await watch(tf.metrics.recall, 'recall');
  const accuracy = (labels) => labels;
  await expect(watch(accuracy, 'accuracy')).rejects.toThrow(/no direction of its own.*mode: "min" or "max"/);
});

test('patience counts the epochs that were validated', async () => {
  const callbacks = [new EarlyStopping({ patience: 2 })];
  const model = smallModel({ optimizer: tf.train.sgd(0) });
  expect(
    (await fit(model, x, y, { ...args, epochs: 20, validationData: [x, y], validationFreq: 3, callbacks })).epoch,
  ).toHaveLength(9);
});

test("async callbacks are awaited in turn, and TF.js's get their params and onYield", async () => {
  const heard = [];
  const slow = { onBatchEnd: () => new Promise((resolve) => setTimeout(resolve, 1)).then(() => heard.push('slow')) };
  const custom = new tf.CustomCallback({ onBatchEnd: (_batch, { size }) => void heard.push(size) });
  await fit(smallModel(), x, y, {
    ...args,
    yieldEvery: 1e-9,
    callbacks: [slow, custom, { onYield: () => void heard.push('yield') }],
  });
  expect(heard).toEqual(['slow', 5, 'yield', 'slow', 5, 'yield']);
  expect(custom.params).toMatchObject({ epochs: 1, samples: 10, batchSize: 5, metrics: ['loss'] });
});

test("a callback's error is rethrown unchanged, says where it arose, and reaches every close", async () => {
  const [error, closed] = [new Error('mine'), []];
  class Faulty extends Callback {
    async onEpochEnd() {
      throw error;
    }
  }
  const model = smallModel();
  await expect(
    fit(model, x, y, { ...args, callbacks: [new Faulty(), { close: (cause) => closed.push(cause) }] }),
  ).rejects.toBe(error);
  expect(error.hookstep).toEqual({ hook: 'Faulty', method: 'onEpochEnd', globalStep: 2 });
  expect(closed).toEqual([error]);
  expect((await fit(model, x, y, args)).epoch).toEqual([0]);
});

test('progress leaves a line for each epoch, with its logs', async () => {
  const logs = captureLogs();
  await fit(smallModel(), x, y, { batchSize: 5, epochs: 2, validationSplit: 0.5 });
  await fit(smallModel(), x, y, { verbose: false });
  await keras.evaluate(smallModel(), x, y, { verbose: 1 });
  expect(logs.info).toEqual(
    [/^epoch 1\/2: step 1\/1.* loss .* val_loss/, /^epoch 2\/2/, /^evaluate 1\/1.* loss/].map((line) =>
      expect.stringMatching(line),
    ),
  );
});

describe('CSVLogger', () => {
  test('columns that appear late reach the log', async () => {
    const [filename, model] = [join(scratchFolder(), 'log.csv'), smallModel()];
    const more = { ...args, validationData: [x, y], validationFreq: 3 };
    await fit(model, x, y, { ...more, epochs: 6, callbacks: [new CSVLogger({ filename })] });
    await fit(model, x, y, {
      ...more,
      initialEpoch: 6,
      epochs: 9,
      callbacks: [new CSVLogger({ filename, append: true })],
    });
    const [header, ...rows] = readFileSync(filename, 'utf8')
      .trim()
      .split('\r\n')
      .map((line) => line.split(','));
    expect(header).toEqual(['epoch', 'loss', 'val_loss']);
    expect(rows.map(([epoch, , validated]) => [Number(epoch), validated !== ''])).toEqual(
      rows.map((_, epoch) => [epoch, epoch % 3 === 2]),
    );
    expect(rows).toHaveLength(9);
  });

  test('names stay text, and a file of another kind is left alone', async () => {
    const filename = join(scratchFolder(), 'log.csv');
    const adding = { onEpochEnd: (_epoch, logs) => Object.assign(logs, { loss: -1, '=1,2': 3 }) };
    const run = () =>
      fit(smallModel(), x, y, { ...args, callbacks: [adding, new CSVLogger({ filename, append: true })] });
    await run();
    await run();
    expect(readFileSync(filename, 'utf8')).toBe(`epoch,"'=1,2",loss\r\n0,3,-1\r\n0,3,-1\r\n`);
    writeFileSync(filename, 'epoch;loss\n0;1\n');
    await expect(run()).rejects.toThrow(/Check "separator"/);
    expect(readFileSync(filename, 'utf8')).toBe('epoch;loss\n0;1\n');
  });
});

describe('saving', () => {
  test('saving after each step, optimizer included, leaks no tensor', async () => {
    const [folder, counts] = [scratchFolder(), []];
    const callbacks = [
      new ModelCheckpoint({ filepath: join(folder, 'model'), includeOptimizer: true }),
      { onEpochEnd: () => counts.push(tf.memory().numTensors) },
    ];
    await fit(smallModel({ optimizer: 'adam' }), x, y, {
      verbose: 0,
      epochs: 50,
      modelDir: join(folder, 'run'),
      callbacks,
    });
    expect(counts[49]).toBe(counts[1]);
    expect((await loadModel(join(folder, 'model'))).optimizer.iterations).toBe(50);
  });

  test('a saved model loads with the same predictions, and a damaged one is refused', async () => {
    const [folder, model] = [scratchFolder(), smallModel()];
    await fit(model, x, y, args);
    await saveModel(model, folder);
    for (const path of [folder, `file://${folder}/model.json`])
      expect((await loadModel(path)).predict(x).arraySync()).toEqual(model.predict(x).arraySync());
    truncateSync(join(folder, 'weights.bin'), 8);
    await expect(loadModel(folder)).rejects.toThrow(/lists 84 bytes of weights, but .* has 8/);
    writeFileSync(join(folder, 'model.json'), '{');
    await expect(loadModel(folder)).rejects.toThrow(/not a model in TF.js's layers format/);
    await expect(loadModel(join(folder, 'absent'))).rejects.toThrow(/does not exist/);
  });

  test('weights load into a model with other layers frozen, and not into one of other shapes', async () => {
    const [filepath, model, twin] = [join(scratchFolder(), 'w.safetensors'), smallModel(), smallModel()];
    await fit(model, x, y, { ...args, callbacks: [new ModelCheckpoint({ filepath, saveWeightsOnly: true })] });
    twin.layers[0].trainable = false;
    await loadWeights(twin, filepath);
    expect(twin.predict(x).arraySync()).toEqual(model.predict(x).arraySync());
    await expect(loadWeights(smallModel({}, tf.layers.dense({ units: 2 })), filepath)).rejects.toThrow(
      /"dense_1\/kernel" is float32\[4, 1\] there, and float32\[4, 2\] in the model/,
    );
  });

  test('diverged weights replace no saved model', async () => {
    const [logs, filepath] = [captureLogs(), scratchFolder()];
    const diverge = new LambdaCallback({
      onEpochBegin(epoch) {
        if (epoch === 1) this.learningRate = Number.POSITIVE_INFINITY;
      },
    });
    await fit(smallModel(), x, y, {
      ...args,
      epochs: 3,
      callbacks: [diverge, new ModelCheckpoint({ filepath })],
    });
    expect(weightsOf(await loadModel(filepath)).every(Number.isFinite)).toBe(true);
    expect(logs.warn.join()).toMatch(/was not written/);
  });
});

test('TensorBoard writes epochs, validation, batches and histograms', async () => {
  const logDir = scratchFolder();
  const callbacks = [new keras.TensorBoard({ logDir, updateFreq: 'batch', histogramFreq: 1 })];
  await fit(smallModel(), x, y, { ...args, validationData: [x, y], callbacks });
  const eventsIn = (folder) => readFileSync(join(logDir, folder, readdirSync(join(logDir, folder))[0]), 'latin1');
  expect(eventsIn('train')).toMatch(/epoch_loss/);
  expect(eventsIn('train')).toMatch(/dense\/kernel/);
  expect(eventsIn('validation')).toMatch(/epoch_loss/);
  expect(eventsIn('batches').match(/batch_loss/g)).toHaveLength(2);
});

describe('RemoteMonitor', () => {
  async function serve(answer) {
    const server = createServer(answer).listen(0, '127.0.0.1');
    await once(server, 'listening');
    onTestFinished(() => {
      server.close().closeAllConnections();
    });
    return `http://127.0.0.1:${server.address().port}`;
  }
  const train = (options) =>
    fit(smallModel(), x, y, { ...args, epochs: 3, callbacks: [new keras.RemoteMonitor(options)] });

  test('posts each epoch in order, as a form or as JSON', async () => {
    const posts = [];
    const root = await serve(async (request, response) => {
      posts.push([request.url, Buffer.concat(await request.toArray()).toString()]);
      response.end();
    });
    const { history } = await train({ root });
    await train({ root, path: '/json', sendAsJson: true });
    const bodies = history.loss.map((loss, epoch) => JSON.stringify({ epoch, loss }));
    const forms = bodies.map((data) => ['/publish/epoch/end/', String(new URLSearchParams({ data }))]);
    expect(posts).toEqual([...forms, ...bodies.map((body) => ['/json', body])]);
  });

  test('a server that never answers causes only a warning', async () => {
    const logs = captureLogs();
    expect((await train({ root: await serve(() => {}), timeoutSecs: 0.05 })).epoch).toHaveLength(3);
    expect(logs.warn.at(-1)).toMatch(/could not post 3 epochs/);
  });
});

describe('toHook', () => {
  const input = () => Dataset.fromArrays({ features: x, labels: y }).batch(5);
  const estimatorAt = (learningRate) =>
    new Estimator({
      modelDir: scratchFolder(),
      modelFn({ features, labels, mode }) {
        const predictions = tf.layers.dense({ units: 1 }).apply(features);
        if (mode === 'predict') return { predictions };
        const loss = tf.losses.meanSquaredError(labels, predictions);
        const evalMetrics = { mae: metrics.meanAbsoluteError(labels, predictions) };
        return { loss, trainOp: optimizers.sgd({ learningRate }).minimize(loss), evalMetrics };
      },
    });

  test('a callback sees the steps, weights and rate of an Estimator, and stops it', async () => {
    const seen = [];
    const callback = new LambdaCallback({
      onBatchEnd(batch, { loss, size }) {
        seen.push([batch, typeof loss, size, this.model.getWeights()[0].shape, this.learningRate]);
        this.model.stopTraining = this.model.optimizer.iterations >= 2;
      },
    });
    const { numTensors } = tf.memory();
    const { globalStep } = await estimatorAt(0.25).train(() => input().repeat(), { hooks: [callback.toHook()] });
    expect(globalStep).toBe(2);
    expect(seen).toEqual([0, 1].map((batch) => [batch, 'number', 5, [3, 1], 0.25]));
    expect(tf.memory().numTensors).toBe(numTensors);
  });

  test('each evaluation ends an epoch, so the built-in callbacks work', async () => {
    const history = new keras.History();
    const callbacks = [
      new keras.ReduceLROnPlateau({ patience: 1, factor: 0.5, minDelta: 9 }),
      new EarlyStopping({ monitor: 'val_mae', patience: 3, minDelta: 9, restoreBestWeights: true }),
      history,
    ];
    const estimator = estimatorAt(0.25);
    const result = await trainAndEvaluate(estimator, {
      train: { input: () => input().repeat(), maxSteps: 100, hooks: callbacks.map((callback) => callback.toHook()) },
      eval: { input, everySteps: 2 },
    });
    expect(result.globalStep).toBe(8);
    expect(history.history.learning_rate).toEqual([0.25, 0.25, 0.125, 0.0625]);
    expect((await estimator.evaluate(input)).mae).toBe(history.history.val_mae[0]);
  });

  test('in evaluation and prediction it receives the test and predict events', async () => {
    const [estimator, heard] = [estimatorAt(0.1), {}];
    const callback = new LambdaCallback({
      onTestEnd: (logs) => Object.assign(heard, logs),
      onPredictBatchEnd: (batch, { outputs }) => Object.assign(heard, { batch, shape: outputs.shape }),
    });
    await estimator.train(input);
    const { loss } = await estimator.evaluate(input, { hooks: [callback.toHook()] });
    for await (const row of estimator.predict(input, { hooks: [callback.toHook()] })) expect(row).toHaveLength(1);
    expect(heard).toEqual({ loss, batch: 1, shape: [5, 1] });
  });
});
