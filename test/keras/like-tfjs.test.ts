// What a program written for TF.js's own `fit` can observe, apart from the weights.
import * as tf from '@tensorflow/tfjs';
import { MemorySink, readRunLog } from 'hookstep';
import { Callback, fit, fitDataset, predict, ReduceLROnPlateau, trainOnBatch } from 'hookstep/keras';
import { describe, expect, test } from 'vitest';
import { scratchFolder } from '../support/folders.js';
import { compiled, expectClose, noise, sequential, smallData, smallModel, weightsOf } from './support.js';

const quiet = { verbose: 0 };
const batchOf = (seed) => ({ xs: noise([4, 3], seed), ys: noise([4, 1], seed) });

describe('a dataset', () => {
  const datasets = {
    'whose last batch comes with done: true': () =>
      tf.data.generator(() => {
        let count = 0;
        return { next: () => ({ value: batchOf(++count), done: count === 3 }) };
      }),
    'that has only iterator()': () => ({ iterator: () => [1, 2].map(batchOf).values() }),
  };
  test.each(Object.keys(datasets))('%s is read whole', async (name) => {
    const [ours, theirs, data] = [smallModel(), smallModel(), datasets[name]()];
    const args = { ...quiet, epochs: 2, validationData: data };
    expectClose(
      (await fitDataset(ours, data, args)).history.val_loss,
      (await theirs.fitDataset(data, args)).history.val_loss,
    );
    expectClose(weightsOf(ours), weightsOf(theirs));
  });

  test.each([false, true])('gives no batch before its epoch has begun (with a folder: %s)', async (hasFolder) => {
    const modelDir = hasFolder ? scratchFolder() : undefined;
    const levels = [];
    let level = 'unset';
    const data = tf.data.generator(function* () {
      for (const seed of [1, 2]) yield levels.push(level) && batchOf(seed);
    });
    const callbacks = { onEpochBegin: (epoch) => (level = epoch) };
    await fitDataset(smallModel(), data, { ...quiet, initialEpoch: 5, epochs: 7, callbacks, modelDir });
    expect(levels).toEqual([5, 5, 6, 6]);
  });

  test('may have columns that the model does not describe: sample weights, and labels of any shape and type', async () => {
    const loss = (classes, logits) => tf.oneHot(classes, 2).sub(logits).square().mean(-1);
    const batch = { xs: noise([2, 3]), ys: tf.tensor([0, 1], [2], 'int32'), sampleWeight: [1, 0] };
    const [listened, unheard] = [0, 1].map(() =>
      compiled(sequential(tf.layers.dense({ units: 2, inputShape: [3] })), { loss }),
    );
    await fitDataset(listened, [batch].values(), { ...quiet, callbacks: { onEpochBegin() {} } });
    await fitDataset(unheard, [batch], quiet);
    expect(weightsOf(listened)).toEqual(weightsOf(unheard));
  });

  test.each([false, true])('is opened once for each validation (with a folder: %s)', async (hasFolder) => {
    const modelDir = hasFolder ? scratchFolder() : undefined;
    let opened = 0;
    const validationData = tf.data.generator(() => ++opened && [1, 2, 3].map(batchOf).values());
    const [model, data] = [smallModel(), [batchOf(1)]];
    const tensors = tf.memory().numTensors;
    await fitDataset(model, data, { ...quiet, epochs: 2, validationData, modelDir });
    expect([opened, tf.memory().numTensors]).toEqual([2, tensors]);
  });
});

test('a subclass of tf.Callback gets tensors in its logs, and what it adds reaches the history as numbers', async () => {
  const seen = [];
  class Record extends tf.Callback {
    async onBatchEnd(_, { loss, size }) {
      seen.push(loss.dataSync()[0], size);
    }
    async onEpochEnd(_, logs) {
      seen.push(logs.loss.dataSync()[0], logs.val_loss.dataSync()[0]);
      logs.twice = logs.loss.mul(2);
    }
  }
  const data = smallData();
  const args = { ...quiet, shuffle: false, epochs: 2, validationData: data, callbacks: [new Record()] };
  const [ours, theirs] = [smallModel(), smallModel()];
  const tensors = tf.memory().numTensors;
  const { history } = await fit(ours, ...data, args);
  expect(tf.memory().numTensors).toBe(tensors);
  expectClose(history.twice, (await theirs.fit(...data, args)).history.twice);
  expectClose(seen.slice(0, 8), seen.slice(8));
});

test('a registered callback class is made for each fit that is verbose enough', async () => {
  let heard = 0;
  let isOver = false;
  // TF.js cannot unregister it, so it must not count in the tests that follow.
  tf.registerCallbackConstructor(
    2,
    class extends tf.Callback {
      async onEpochEnd() {
        if (!isOver) heard++;
      }
    },
  );
  for (const verbose of [0, 2]) await fit(smallModel(), ...smallData(), { epochs: 2, verbose });
  isOver = true;
  expect(heard).toBe(2);
});

test('overlapping calls of trainOnBatch update in the order of the calls', async () => {
  const [ours, theirs] = [0, 1].map(() => smallModel({ optimizer: tf.train.adam(0.05) }));
  const batches = [4, 2, 4, 3, 4].map((rows, seed) => [noise([rows, 3], seed + 1), noise([rows, 1], seed + 1)]);
  const losses = await Promise.all(batches.map((batch) => trainOnBatch(ours, ...batch)));
  expectClose(losses, await Promise.all(batches.map((batch) => theirs.trainOnBatch(...batch))));
  expectClose([ours.optimizer.iterations, ...weightsOf(ours)], [5, ...weightsOf(theirs)]);
});

test('predict draws fresh numbers for each call and batch, unless it has a seed', async () => {
  class AlwaysDrop extends tf.layers.Layer {
    static className = 'AlwaysDrop';
    call = (inputs) => tf.dropout([inputs].flat()[0], 0.5);
  }
  const model = tf.sequential({ layers: [new AlwaysDrop({ inputShape: [64] })] });
  const draw = async (seed) => (await predict(model, tf.ones([2, 64]), { batchSize: 1, seed })).arraySync().map(String);
  expect(new Set([...(await draw()), ...(await draw()), ...(await draw(1)), ...(await draw(2))]).size).toBe(8);
  expect(await draw(1)).toEqual(await draw(1));
});

test("what callbacks add to an epoch's logs reaches the sinks and the run log", async () => {
  class Score extends Callback {
    onEpochEnd(epoch, logs) {
      logs.f1 = epoch;
    }
  }
  const [sink, modelDir, data] = [new MemorySink(), scratchFolder(), smallData()];
  const callbacks = [new Score(), new ReduceLROnPlateau()];
  await fit(smallModel(), ...data, { ...quiet, epochs: 2, validationData: data, callbacks, sinks: [sink], modelDir });
  const tags = sink.points.map(({ tag }) => tag);
  expect(['f1', 'learning_rate'].map((name) => tags.filter((tag) => tag === name).length)).toEqual([2, 2]);
  expect([...(await readRunLog(modelDir)).scalars.keys()]).toEqual(expect.arrayContaining(['f1', 'learning_rate']));
});
