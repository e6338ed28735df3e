import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import { Dataset, metrics, NanLossError, readRunLog } from 'hookstep';
import {
  BackupAndRestore,
  CSVLogger,
  EarlyStopping,
  fit,
  fitDataset,
  LambdaCallback,
  LearningRateScheduler,
} from 'hookstep/keras';
import { describe, expect, test } from 'vitest';
import { scratchFolder } from '../support/folders.js';
import { smallData, smallModel, weightsOf } from './support.js';

const [x, y] = smallData(20);
const build = () =>
  smallModel({ optimizer: tf.train.adam(0.01) }, tf.layers.dropout({ rate: 0.3 }), tf.layers.batchNormalization());
const pauseAt = (step) => ({
  afterRun: ({ globalStep, requestPause }) => globalStep === step && requestPause('paused'),
});
const crashAt = (step) => ({
  afterRun({ globalStep }) {
    if (globalStep === step) throw new Error('crash');
  },
});

const shuffled = Dataset.fromArrays({ xs: x, ys: y }).shuffle().batch(5);
const TRAINERS = {
  arrays: (model, args) => fit(model, x, y, { batchSize: 5, ...args }),
  'a shuffled dataset whose passes span epochs': (model, args) =>
    fitDataset(model, shuffled.repeat(), { batchesPerEpoch: 3, ...args }),
  'a generator': (model, args) =>
    fitDataset(
      model,
      Dataset.fromIterable(() => shuffled),
      args,
    ),
};

describe.each(Object.entries(TRAINERS))('on %s', (_name, train) => {
  test('a run that is paused and crashes, within epochs and at their ends, ends as an unbroken one', async () => {
    const runIn = async (modelDir, interruptions) => {
      const [events, filename] = [[], join(modelDir, 'log.csv')];
      const attempt = async (hooks) => {
        const model = build();
        const callbacks = [
          new LearningRateScheduler((_epoch, rate) => rate * 0.9),
          new CSVLogger({ filename }),
          { onTrainEnd: () => events.push('end') },
        ];
        const more = { validationData: [x, y], metrics: { rmse: metrics.rootMeanSquaredError } };
        const { history, epoch } = await train(model, { epochs: 3, verbose: 0, modelDir, hooks, callbacks, ...more });
        return {
          history,
          epoch,
          weights: weightsOf(model),
          steps: model.optimizer.iterations,
          rate: model.optimizer.learningRate,
        };
      };
      for (const hook of interruptions) await attempt([hook]).catch(({ message }) => expect(message).toBe('crash'));
      return { ...(await attempt([])), events, csv: readFileSync(filename, 'utf8') };
    };
    const broken = await runIn(scratchFolder(), [pauseAt(2), pauseAt(4), crashAt(7), pauseAt(8)]);
    expect(broken).toEqual(await runIn(scratchFolder(), []));
  });
});

test('a run that stopped after step 14 takes exactly 16 more', async () => {
  const [xs, ys] = smallData(100);
  const train = async (modelDir, hook) => {
    const [model, rows] = [smallModel(), []];
    const watch = {
      beforeRun: () => ({ fetches: 'labels' }),
      afterRun: (_, { results }) => rows.push(results.data.join()),
    };
    const { stopReason } = await fit(model, xs, ys, {
      batchSize: 10,
      epochs: 3,
      verbose: 0,
      modelDir,
      hooks: [watch, hook ?? {}],
    });
    return { rows, weights: weightsOf(model), kind: stopReason.kind };
  };
  const [modelDir, unbroken] = [scratchFolder(), await train(undefined)];
  expect((await train(modelDir, pauseAt(14))).kind).toBe('signal');
  expect(await train(modelDir)).toEqual({ ...unbroken, rows: unbroken.rows.slice(-16) });
});

describe('a finished run', () => {
  const train = async (modelDir, args) => {
    const [model, steps] = [build(), []];
    const hooks = [{ afterRun: ({ globalStep }) => steps.push(globalStep) }];
    const { history, stopReason } = await fit(model, x, y, { batchSize: 10, verbose: 0, modelDir, hooks, ...args });
    return { history, stopReason, steps, weights: weightsOf(model) };
  };

  test('trains no further, until epochs is raised', async () => {
    const modelDir = scratchFolder();
    const first = await train(modelDir, { epochs: 2 });
    expect(await train(modelDir, { epochs: 2 })).toEqual({ ...first, steps: [] });
    expect(await train(modelDir, { epochs: 3 })).toEqual({ ...(await train(undefined, { epochs: 3 })), steps: [5, 6] });
    expect((await readRunLog(modelDir)).checkpoints.map(({ globalStep }) => globalStep)).toEqual(
      expect.arrayContaining([2, 4, 6]),
    );
  });

  test('that stopped early stays stopped, with its best weights', async () => {
    const modelDir = scratchFolder();
    const args = () => ({
      epochs: 9,
      callbacks: [new EarlyStopping({ monitor: 'loss', minDelta: 9, restoreBestWeights: true })],
    });
    const first = await train(modelDir, args());
    expect(first.history.loss).toHaveLength(2);
    expect(await train(modelDir, args())).toEqual({ ...first, steps: [] });
  });
});

test("TF.js's early stopping keeps its patience", async () => {
  const modelDir = scratchFolder();
  const train = (hooks) => {
    const callbacks = [tf.callbacks.earlyStopping({ monitor: 'loss', patience: 3, minDelta: 9 })];
    return fit(smallModel(), x, y, { epochs: 9, verbose: 0, modelDir, hooks, callbacks });
  };
  await train([pauseAt(2)]);
  expect((await train([])).epoch).toEqual([0, 1, 2, 3]);
});

test('BackupAndRestore resumes exactly, and removes its backup at the end', async () => {
  const backupDir = join(scratchFolder(), 'backup');
  const train = async (hooks, callbacks = [new BackupAndRestore({ backupDir, saveFreq: 3 })]) => {
    const [model, steps] = [build(), []];
    await fit(model, x, y, {
      batchSize: 5,
      epochs: 2,
      verbose: 0,
      callbacks,
      hooks: [...hooks, { afterRun: () => steps.push(1) }],
    });
    return { steps: steps.length, weights: weightsOf(model) };
  };
  await expect(train([crashAt(7)])).rejects.toThrow('crash');
  expect(await train([])).toEqual({ ...(await train([], [])), steps: 2 });
  expect(existsSync(backupDir)).toBe(false);
});

test('divergence names the step and the last checkpoint', async () => {
  const callbacks = [
    new LambdaCallback({
      onEpochBegin(epoch) {
        if (epoch === 1) this.learningRate = 1e38;
      },
    }),
  ];
  const error = await fit(smallModel(), x, y, {
    batchSize: 5,
    epochs: 3,
    verbose: 0,
    modelDir: scratchFolder(),
    callbacks,
  }).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(NanLossError);
  expect(error.message).toMatch(/at step 6.*model\.ckpt-4\.safetensors/s);
});

test('the folder of another model is refused, and the model is left as it was', async () => {
  const [modelDir, other] = [scratchFolder(), build()];
  await fit(smallModel(), x, y, { verbose: 0, modelDir });
  const before = weightsOf(other);
  await expect(fit(other, x, y, { verbose: 0, modelDir })).rejects.toThrow(/The model: .*batch_normalization/);
  expect(weightsOf(other)).toEqual(before);
});

test('a model that tries again after an error does not apply its schedule twice', async () => {
  const [retried, unbroken, modelDir] = [smallModel(), smallModel(), scratchFolder()];
  const args = {
    batchSize: 5,
    epochs: 2,
    verbose: 0,
    callbacks: [new LearningRateScheduler((_epoch, rate) => rate / 2)],
  };
  await expect(fit(retried, x, y, { ...args, modelDir, hooks: [crashAt(3)] })).rejects.toThrow('crash');
  await fit(retried, x, y, { ...args, modelDir });
  await fit(unbroken, x, y, args);
  expect(weightsOf(retried)).toEqual(weightsOf(unbroken));
});

test('a fit in a folder leaves its last learning rate to the next', async () => {
  const model = build();
  const callbacks = [new LearningRateScheduler((_epoch, rate) => rate / 2)];
  await fit(model, x, y, { epochs: 2, verbose: 0, callbacks, modelDir: scratchFolder() });
  expect(model.optimizer.getConfig().learningRate).toBe(0.0025);
});
