import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import { Dataset, Estimator, optimizers, trainAndEvaluate, tune, variable } from 'hookstep';
import { EarlyStopping, fit, fitDataset, TerminateOnNaN } from 'hookstep/keras';
import { beforeEach, expect, test } from 'vitest';
import { planRounds } from '../../src/tuning/rounds.js';
import { scratchFolder } from '../support/folders.js';
import { captureLogs } from '../support/logs.js';

let logs;
beforeEach(() => {
  logs = captureLogs();
});

const x = Array.from({ length: 16 }, (_, row) => [row / 8 - 1]);
const y = x.map(([value], row) => [2 * value + 0.3 * Math.sin(row ** 2)]);

/** Fits a line, for 9 epochs of 2 steps. */
const withFit =
  (args = {}) =>
  ({ params, modelDir, hooks }) => {
    const model = tf.sequential({
      layers: [tf.layers.dense({ units: 1, inputShape: [1], kernelInitializer: 'zeros' })],
    });
    model.compile({ optimizer: tf.train.sgd(params.rate), loss: 'meanSquaredError' });
    const settings = { epochs: 9, batchSize: 8, validationData: [x, y], verbose: 0, threads: 1, modelDir, ...args };
    return fit(model, x, y, { ...settings, hooks: [...hooks, ...(args.hooks ?? [])] });
  };

/** Minimizes (w - 1)² + 0.1 from 0, for 18 steps with 9 evaluations. */
const withEstimator =
  (extraHooks = []) =>
  ({ params, modelDir, hooks }) => {
    const modelFn = () => {
      const loss = variable('w', () => tf.scalar(0))
        .sub(1)
        .square()
        .add(0.1);
      return { loss, trainOp: optimizers.sgd({ learningRate: params.rate }).minimize(loss) };
    };
    const input = Dataset.fromArrays({ features: [0] }).batch(1);
    return trainAndEvaluate(new Estimator({ modelDir, modelFn, config: { threads: 1 } }), {
      train: { input: input.repeat(), maxSteps: 18, hooks: [...hooks, ...extraHooks] },
      eval: { input, everySteps: 2 },
    });
  };

const search = (options) =>
  tune({
    dir: scratchFolder(),
    space: { rate: { logUniform: [0.001, 0.5] } },
    trials: 4,
    metric: 'loss',
    direction: 'decrease',
    train: withEstimator(),
    ...options,
  });
const withoutFolders = ({ trials }) => trials.map(({ modelDir: _, ...trial }) => trial);
const stepCounter = () => {
  const counter = { name: 'counter', steps: 0, afterRun: () => counter.steps++ };
  return counter;
};

test('27 trials take under a third of the steps of 27 full runs, and find their best', async () => {
  const counter = stepCounter();
  const { best, trials } = await search({ trials: 27, train: withEstimator([counter]) });
  const lossAt = ({ rate }, steps) => (1 - 2 * rate) ** (2 * steps) + 0.1;
  expect(trials.reduce((sum, { steps }) => sum + steps, 0)).toBe(counter.steps);
  expect(counter.steps).toBeLessThanOrEqual((27 * 18) / 3);
  expect(best).toMatchObject({ status: 'finished', steps: 18 });
  expect(best.score).toBeCloseTo(Math.min(...trials.map(({ params }) => lossAt(params, 18))), 5);
  for (const { params, score, steps } of trials) expect(score).toBeCloseTo(lossAt(params, steps), 5);
  expect(new Set(trials.map(({ steps }) => steps))).toEqual(new Set([2, 4, 8, 18]));
  expect(readFileSync(join(best.modelDir, 'run-log.json-seq'), 'utf8')).toContain(`"rate":${best.params.rate}`);
});

test('the plan stays within a third of the steps, for any search of 15 trials and 5 evaluations or more', () => {
  for (const trials of [15, 16, 27, 50, 81, 500]) {
    for (const full of [5, 6, 9, 10, 27, 100, 1000]) {
      let [cost, reached] = [full, 0];
      for (const round of planRounds(trials, full)) {
        cost += round.trials * (Math.min(round.evaluations, full) - reached);
        reached = round.evaluations;
      }
      expect(reached).toBe(Infinity);
      expect(cost, `${trials} trials of ${full}`).toBeLessThanOrEqual((trials * full) / 3);
    }
  }
});

test('a trial of fit that was paused on the way ends as an unbroken one does', async () => {
  const { best, trials } = await search({ seed: 1, train: withFit() });
  expect(best).not.toBe(trials[0]);
  const { history } = await withFit()({ params: best.params, hooks: [] });
  expect(best.score).toBe(history.val_loss.at(-1));
  expect(trials.map(({ status }) => status)).toContain('pruned');
});

test('the direction says which score is best, and early stopping keeps the best one', async () => {
  const callbacks = [new EarlyStopping({ mode: 'max', patience: 2, restoreBestWeights: true })];
  const { best, trials } = await search({ direction: 'increase', train: withFit({ callbacks }) });
  expect(best.params.rate).toBe(Math.min(...trials.map(({ params }) => params.rate)));
  const { history } = await withFit({ callbacks })({ params: best.params, hooks: [] });
  expect([best.score, best.steps]).toEqual([history.val_loss[0], 6]);
});

test('a trial that TerminateOnNaN stops is lost, although its last weights have a score', async () => {
  async function train({ modelDir, hooks }) {
    let drawn = 0;
    const isPoisoned = () => ++drawn > 4 && modelDir.endsWith('0');
    const data = tf.data.generator(function* () {
      yield { xs: tf.fill([2, 1], isPoisoned() ? Number.NaN : 1), ys: tf.ones([2, 1]) };
    });
    const model = tf.sequential({
      layers: [tf.layers.dense({ units: 1, inputShape: [1], kernelInitializer: 'zeros' })],
    });
    model.compile({ optimizer: 'sgd', loss: 'meanSquaredError' });
    const validationData = [tf.ones([2, 1]), tf.ones([2, 1])];
    const callbacks = [new TerminateOnNaN()];
    await fitDataset(model, data, { epochs: 6, verbose: 0, validationData, modelDir, hooks, callbacks });
  }
  const { trials } = await search({ trials: 2, train });
  expect(trials.map(({ status }) => status)).toEqual(['lost', 'finished']);
});

test.each([
  ['fit', withFit()],
  ['trainAndEvaluate', withEstimator()],
])('a trial of %s that diverges is lost, and the search goes on', async (_, train) => {
  const { best, trials } = await search({ space: { rate: { choice: [1e30, 0.1] } }, train });
  expect(new Set(trials.map(({ params }) => params.rate)).size).toBe(2);
  for (const { params, status, score } of trials) {
    expect([status === 'lost', Number.isNaN(score)]).toEqual([params.rate > 1, params.rate > 1]);
  }
  expect(best.params.rate).toBe(0.1);
  await expect(search({ space: { rate: { choice: [1e30] } }, trials: 1, train })).rejects.toThrow(/Every trial/);
});

test.each([
  ['fit', (hooks) => withFit({ hooks })],
  ['trainAndEvaluate', withEstimator],
])('a search of %s that is cut off again and again ends the same', async (_, trainWith) => {
  const unbroken = await search({ train: trainWith([]) });
  const dir = scratchFolder();
  // It fails within calls, and also just after each has saved, before the search has noted that.
  let [steps, failures] = [0, 0];
  const failing = {
    name: 'failing',
    afterRun: () => (++steps % 25 === 0 ? Promise.reject(new Error('cut off')) : undefined),
  };
  const hasFailed = new Set();
  const train = async (args) => {
    const { stopReason } = await trainWith([failing])(args);
    const moment = `${args.modelDir} ${stopReason.kind}`;
    if (hasFailed.size < hasFailed.add(moment).size) throw new Error('cut off');
  };
  let result;
  while (!result) {
    result = await search({ dir, train }).catch((error) => {
      if (error.message !== 'cut off' || ++failures > 20) throw error;
    });
  }
  expect(failures).toBeGreaterThan(4);
  expect(withoutFolders(result)).toEqual(withoutFolders(unbroken));
});

test('a finished search trains nothing, takes more trials, and refuses other changes', async () => {
  const [dir, counter] = [scratchFolder(), stepCounter()];
  const first = await search({ dir, train: withFit() });
  expect(await search({ dir, train: withFit({ hooks: [counter] }) })).toEqual(first);
  expect(counter.steps).toBe(0);
  const more = await search({ dir, trials: 5, train: withFit() });
  expect(more.trials.slice(0, 4).map(({ params }) => params)).toEqual(first.trials.map(({ params }) => params));
  await expect(search({ dir, seed: 1 })).rejects.toThrow(/another search: seed was 0 and is now 1/);
  await expect(search({ dir, train: withFit({ batchSize: 4 }) })).rejects.toMatchObject({ name: 'RunMismatchError' });
  writeFileSync(join(first.best.modelDir, 'trial.json'), '{"vers');
  await expect(search({ dir })).rejects.toThrow(/trial.json is damaged/);
});

test('the files of format version 1 still open', async () => {
  const dir = scratchFolder();
  cpSync(new URL('../fixtures/search-v1', import.meta.url), dir, { recursive: true });
  const { trials } = await search({ dir, trials: 2, train() {} });
  expect(withoutFolders({ trials })).toMatchObject([
    { status: 'finished', steps: 6, score: 0.25 },
    { status: 'lost', steps: 2, score: Number.NaN },
  ]);
});

test('too few evaluations to prune by get a warning', async () => {
  await search({ trials: 1, train: withFit({ epochs: 2 }) });
  expect(logs.warn).toEqual([expect.stringMatching(/a full trial has 2/)]);
});

test.each([
  [{ metric: 'val_loss' }, /watches "val_loss".*Leave out "val_"/],
  [{ train: (args) => withEstimator()({ ...args, hooks: [] }) }, /must pass on the "hooks"/],
  [{ train: withFit({ modelDir: undefined }) }, /"modelDir" that it is given/],
  [{ space: { rate: { logUniform: [0, 1] } } }, /"rate" in the space.*above 0/],
  [{ space: { rate: [1, 2] } }, /"rate" in the space/],
])('a mistake gives the error $1', async (options, message) => {
  await expect(search(options)).rejects.toThrow(message);
});
