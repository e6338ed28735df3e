// Scripts that make several calls on one folder, and models that stay in memory between them.
import * as tf from '@tensorflow/tfjs';
import { columns, Dataset, LinearClassifier, loadCheckpoint, trainAndEvaluate } from 'hookstep';
import { BackupAndRestore, EarlyStopping, fit } from 'hookstep/keras';
import { describe, expect, test } from 'vitest';
import { collect, crashAt } from '../estimator/models.js';
import { weightsOf } from '../keras/support.js';
import { scratchFolder } from '../support/folders.js';
import { batchesOf, expectRefusal, filesIn, fitLine, line, lineEstimator, lineModel, savedIn } from './support.js';

describe('a script of several calls', () => {
  async function twoInputs(modelDir, hooks = []) {
    const estimator = lineEstimator(modelDir);
    const first = await estimator.train(batchesOf(2).repeat(), { maxSteps: 10 });
    const second = await estimator.train(batchesOf(-3).repeat(), { maxSteps: 20, hooks });
    return [first, second].map(({ globalStep, loss }) => ({ globalStep, loss }));
  }

  test('gives the same results when it is run again, finished or not', async () => {
    const [finished, killed] = [scratchFolder(), scratchFolder()];
    const results = await twoInputs(finished);
    const files = filesIn(finished);
    expect(await twoInputs(finished)).toEqual(results);
    expect(filesIn(finished)).toEqual(files);

    await expect(twoInputs(killed, [crashAt(15)])).rejects.toThrow('crash');
    expect(await twoInputs(killed)).toEqual(results);
    expect(await savedIn(killed)).toEqual(await savedIn(finished));
  });

  async function fineTuning(modelDir, hooks = []) {
    const model = lineModel();
    const validationData = line(0.1);
    const callbacks = [new EarlyStopping({ patience: 1, restoreBestWeights: true })];
    const first = await fitLine(model, { modelDir, epochs: 6, validationData, callbacks });
    model.compile({ optimizer: tf.train.adam(0.01), loss: 'meanSquaredError' });
    const second = await fitLine(model, { modelDir, initialEpoch: 6, epochs: 8, hooks });
    return [first.history, second.history, weightsOf(model)];
  }

  test('starts a phase after compile from the weights that were returned', async () => {
    const [finished, killed, expected] = [scratchFolder(), scratchFolder(), await fineTuning(undefined)];
    expect(await fineTuning(finished)).toEqual(expected);
    expect(await fineTuning(finished)).toEqual(expected);
    const { globalStep } = await loadCheckpoint(finished);
    await expect(fineTuning(killed, [crashAt(globalStep - 4)])).rejects.toThrow('crash');
    expect(await fineTuning(killed)).toEqual(expected);
  });

  test('may take new rows and another rate in each fit, and keeps little of each phase', async () => {
    async function loop(modelDir) {
      const model = lineModel();
      for (let epoch = 0; epoch < 12; epoch++) {
        model.optimizer.setLearningRate(0.1 / (epoch + 1));
        await fitLine(model, { modelDir, slope: epoch, initialEpoch: epoch, epochs: epoch + 1 });
      }
      return weightsOf(model);
    }
    const [modelDir, expected] = [scratchFolder(), await loop(undefined)];
    expect(await loop(modelDir)).toEqual(expected);
    expect(await loop(modelDir)).toEqual(expected);
    const { earlier } = (await loadCheckpoint(modelDir)).state.hooks['Run#0'];
    expect(earlier).toHaveLength(11);
    expect(JSON.stringify(earlier).length).toBeLessThan(11 * 60);
  });
});

describe('a model in memory', () => {
  test('needs initialEpoch in a loop of one-epoch fits', async () => {
    const [modelDir, looped, whole] = [scratchFolder(), lineModel(), lineModel()];
    await fitLine(looped, { modelDir });
    const { message } = await expectRefusal(() => fitLine(looped, { modelDir }), modelDir, looped);
    expect(message).toContain('initialEpoch');
    for (const epoch of [1, 2]) await fitLine(looped, { modelDir, initialEpoch: epoch, epochs: epoch + 1 });
    await fitLine(whole, { epochs: 3 });
    expect(weightsOf(looped)).toEqual(weightsOf(whole));
  });

  test.each([1, 4])('is not rolled back after training elsewhere, with epochs: %d', async (epochs) => {
    const [modelDir, model] = [scratchFolder(), lineModel()];
    await fitLine(model, { modelDir, epochs: 2 });
    await fitLine(model, { epochs: 1 });
    await expectRefusal(() => fitLine(model, { modelDir, epochs }), modelDir, model);
  });

  test('goes on from weights that the user has set', async () => {
    const weightsAfter = async (modelDir) => {
      const model = lineModel();
      await fitLine(model, { modelDir });
      model.setWeights([tf.tensor2d([[9]]), tf.tensor1d([9])]);
      await fitLine(model, { modelDir, initialEpoch: 1, epochs: 2 });
      return weightsOf(model);
    };
    expect(await weightsAfter(scratchFolder())).toEqual(await weightsAfter(undefined));
  });

  test("does not get another fold's results", async () => {
    const [modelDir, model] = [scratchFolder(), lineModel()];
    await fitLine(lineModel(), { modelDir, slope: 1, validationData: line(2) });
    await expectRefusal(() => fitLine(model, { modelDir, slope: 2, validationData: line(1) }), modelDir, model);
  });
});

describe('what counts as a change', () => {
  const unfinished = async (call) => {
    const modelDir = scratchFolder();
    await expect(call(modelDir, [crashAt(15)])).rejects.toThrow('crash');
    return modelDir;
  };

  test('the order of the rows, which decides those that validationSplit holds out', async () => {
    const call = (rows) => (modelDir, hooks) =>
      fit(lineModel(), ...rows, { modelDir, hooks, epochs: 3, batchSize: 4, validationSplit: 0.2, verbose: 0 });
    const modelDir = await unfinished(call(line(2)));
    const error = await expectRefusal(() => call(line(2).map((rows) => rows.reverse()))(modelDir), modelDir);
    expect(error.part).toBe('data');
  });

  test('the same rules hold under BackupAndRestore', async () => {
    const call = (slope) => (backupDir, hooks) =>
      fitLine(lineModel(), { slope, hooks, epochs: 3, callbacks: [new BackupAndRestore({ backupDir })] });
    const backupDir = await unfinished(call(2));
    await expectRefusal(() => call(3)(backupDir), backupDir);
  });

  test('an added metric is not a change, and has a value from the next epoch on', async () => {
    const [modelDir, model] = [scratchFolder(), lineModel()];
    await fitLine(lineModel(), { modelDir });
    model.compile({ optimizer: model.optimizer, loss: 'meanSquaredError', metrics: ['mse'] });
    const { history } = await fitLine(model, { modelDir, epochs: 2 });
    expect(history.mse).toEqual([history.loss[1]]);
  });

  test('another loss is a change, which the message names', async () => {
    const [modelDir, model] = [scratchFolder(), lineModel()];
    await fitLine(lineModel(), { modelDir });
    model.compile({ optimizer: model.optimizer, loss: 'meanAbsoluteError' });
    const { message } = await expectRefusal(() => fitLine(model, { modelDir, epochs: 2 }), modelDir, model);
    expect(message).toContain('the loss was meanSquaredError and is now meanAbsoluteError');
  });

  test('prefetch is not a change', async () => {
    const modelDir = scratchFolder();
    await lineEstimator(modelDir).train(batchesOf(2).repeat(), { maxSteps: 5 });
    const again = await lineEstimator(modelDir).train(batchesOf(2).repeat().prefetch(), { maxSteps: 5 });
    expect(again).toMatchObject({ globalStep: 5, resumedFrom: 5 });
  });

  test('an iterable with no id counts by its first batches, when there is no step to take', async () => {
    const call = (modelDir, slope, maxSteps) =>
      lineEstimator(modelDir).train(
        async function* () {
          yield* batchesOf(slope).repeat();
        },
        { maxSteps },
      );
    const modelDir = scratchFolder();
    await call(modelDir, 2, 6);
    expect((await call(modelDir, 2, 6)).globalStep).toBe(6);
    expect((await expectRefusal(() => call(modelDir, 3, 6), modelDir)).message).toContain('withId');
    expect((await call(modelDir, 3, 9)).globalStep).toBe(9);
  });

  test('a reordered vocabulary, also for evaluating, predicting and exporting', async () => {
    const x = [-2, -1, 1, 2];
    const input = Dataset.fromArrays({ features: { x }, labels: x.map((each) => (each > 0 ? 'fraud' : 'ok')) }).batch(
      4,
    );
    const modelDir = scratchFolder();
    const make = (...labelVocabulary) =>
      new LinearClassifier({ modelDir, featureColumns: [columns.numeric('x')], labelVocabulary });
    await make('ok', 'fraud').train(input.repeat(), { maxSteps: 5 });
    for (const call of [
      (model) => model.train(input.repeat(), { maxSteps: 9 }),
      (model) => trainAndEvaluate(model, { train: { input: input.repeat(), maxSteps: 5 }, eval: { input } }),
      (model) => model.evaluate(input),
      (model) => collect(model.predict(input)),
      (model) => model.exportModel(scratchFolder()),
    ]) {
      expect((await expectRefusal(() => call(make('fraud', 'ok')), modelDir)).message).toContain('vocabulary');
    }
  });

  test("ifChanged: 'continue' changes nothing where the variables do not fit", async () => {
    const modelDir = scratchFolder();
    await fitLine(lineModel(), { modelDir });
    const wider = tf.sequential({
      layers: [tf.layers.dense({ units: 2, inputShape: [1] }), tf.layers.dense({ units: 1 })],
    });
    wider.compile({ optimizer: 'sgd', loss: 'meanSquaredError' });
    const before = [filesIn(modelDir), weightsOf(wider)];
    await expect(fitLine(wider, { modelDir, epochs: 2, ifChanged: 'continue' })).rejects.toThrow(/does not fit/);
    expect([filesIn(modelDir), weightsOf(wider)]).toEqual(before);
  });

  test('an edited rate overrides one that a hook had set', async () => {
    const slow = { afterCreateSession: (session) => session.setVariable('momentum/learning_rate', 0.001) };
    const modelDir = scratchFolder();
    const rateAfter = async (rate, maxSteps, hooks) => {
      await lineEstimator(modelDir, { rate }).train(batchesOf(2).repeat(), { maxSteps, hooks });
      return (await savedIn(modelDir))['momentum/learning_rate'][0];
    };
    expect(await rateAfter(0.05, 2, [slow])).toBeCloseTo(0.001);
    expect(await rateAfter(0.05, 4)).toBeCloseTo(0.001);
    expect(await rateAfter(0.02, 6)).not.toBeCloseTo(0.001);
  });
});
