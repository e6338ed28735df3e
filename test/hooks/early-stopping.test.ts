import {
  defineGraph,
  EarlyStoppingHookFactory,
  makeEarlyStoppingHook,
  metrics,
  placeholder,
  stopIfHigherHook,
  stopIfNoDecreaseHook,
} from 'hookstep';
import { describe, expect, test } from 'vitest';
import { MetricWatch } from '../../src/hooks/stopping/metric-watch.js';
import { scratchFolder } from '../support/folders.js';
import { captureLogs } from '../support/logs.js';
import { evaluator, train } from './models.js';

const reporting = (metric, values, directions = {}) =>
  evaluator((step) => ({ metrics: { [metric]: values[Math.min(step, values.length) - 1] }, directions }));

const deeprHook = (options) => new EarlyStoppingHookFactory(options).createFromEstimator();

describe('the direction of a metric is never guessed wrong', () => {
  const rising = [0.2, 0.4, 0.6, 0.8];
  const { outputs: directions } = defineGraph({ labels: placeholder([null]) }, ({ labels }) => ({
    recall: metrics.recall(labels, labels).direction,
    my_accuracy: metrics.mean(labels).direction,
  }));

  test('a rising recall does not stop the run, and its last value is the best', async () => {
    const hooks = [
      reporting('recall', rising, directions),
      deeprHook({ metric: 'recall', maxStepsWithoutImprovement: 1 }),
    ];
    const { globalStep, stopReason } = await train({ hooks, maxRuns: 9 });
    expect(globalStep).toBe(5);
    expect(stopReason.message).toBe('"recall" has not improved since step 4, when it was 0.8');
  });

  test('a metric with no direction is refused, whatever its name suggests', async () => {
    const hook = deeprHook({ metric: 'my_accuracy', maxStepsWithoutImprovement: 1 });
    await expect(train({ hooks: [reporting('my_accuracy', rising, directions), hook] })).rejects.toThrow(
      /"my_accuracy", which has no direction.*mode: "increase" or "decrease"/,
    );
  });
});

test('a metric that does not exist is an error that lists those that do', async () => {
  const hooks = [reporting('accuracy', [1]), stopIfHigherHook({ metricName: 'acuracy', threshold: 0 })];
  await expect(train({ hooks })).rejects.toThrow(/the metrics are "accuracy". Did you mean "accuracy"/);
});

test('a metric that is always NaN stops the run when patience runs out', async () => {
  const hooks = [reporting('loss', [NaN]), stopIfNoDecreaseHook({ metricName: 'loss', maxStepsWithoutDecrease: 3 })];
  const { globalStep, stopReason } = await train({ hooks });
  expect(stopReason.message).toBe('"loss" has been NaN since step 1');
  expect(globalStep).toBe(4);
});

describe('with several evaluations', () => {
  const names = ['valid', 'holdout'];
  // The second evaluation is announced first, and only the first is flat.
  const both = evaluator((step) => [
    { name: 'holdout', names, metrics: { loss: Math.abs(step - 10) } },
    ...(step % 2 === 0 ? [{ name: 'valid', names, metrics: { loss: 1 } }] : []),
  ]);
  const watching = (evalName) =>
    train({ hooks: [both, stopIfNoDecreaseHook({ metricName: 'loss', maxStepsWithoutDecrease: 4, evalName })] });

  test('watches the first, or the one named', async () => {
    expect((await watching(undefined)).globalStep).toBe(6);
    expect((await watching('holdout')).globalStep).toBe(14);
  });

  test('refuses a name that none has', async () => {
    await expect(watching('holdOut')).rejects.toThrow(/the run has "valid", "holdout". Did you mean "holdout"/);
  });
});

describe('makeEarlyStoppingHook', () => {
  test('is asked at each evaluation, and may give its reason', async () => {
    const hook = makeEarlyStoppingHook({ shouldStopFn: async ({ metrics }) => metrics.loss < 2 && 'good enough' });
    const { globalStep, stopReason } = await train({ hooks: [reporting('loss', [3, 2, 1]), hook] });
    expect([globalStep, stopReason]).toEqual([3, { kind: 'hook', message: 'good enough' }]);
  });

  test('polls without any evaluation', async () => {
    const hook = makeEarlyStoppingHook({ shouldStopFn: ({ globalStep }) => globalStep > 5, runEverySteps: 4 });
    expect((await train({ hooks: [hook] })).globalStep).toBe(9);
  });
});

test('a run that stopped early stays stopped, until it is given more patience', async () => {
  const checkpointDir = scratchFolder();
  const flat = evaluator(() => ({ metrics: { loss: 1, mae: 1 } }));
  const stepAfter = async (metricName, maxStepsWithoutDecrease) => {
    const hooks = [flat, stopIfNoDecreaseHook({ metricName, maxStepsWithoutDecrease })];
    return (await train({ checkpointDir, hooks })).globalStep;
  };
  expect(await stepAfter('loss', 2)).toBe(3);
  expect(await stepAfter('loss', 2)).toBe(3);
  expect(await stepAfter('loss', 5)).toBe(6);
  expect(await stepAfter('mae', 2)).toBe(6);
  expect(await stepAfter('mae', 8)).toBe(9);
});

test('a watch does not count NaN, a tie or a gain within its margin as a new best', () => {
  const watch = new MetricWatch({ owner: 'test', metric: 'loss', minDelta: 0.5 });
  const verdicts = [NaN, 3, 3, 2.5, NaN, 2].map((loss, globalStep) => watch.observe({ globalStep, metrics: { loss } }));
  expect(verdicts).toEqual([false, true, false, false, false, true]);
  expect(watch.best).toEqual({ value: 2, globalStep: 5 });
});

test('a misspelt metric is refused at the first evaluation, not at a poll that is far off', async () => {
  const stopper = stopIfHigherHook({ metricName: 'los', threshold: 1, runEverySteps: 1000 });
  const later = evaluator((step) => (step === 3 ? { metrics: { loss: 1 } } : undefined));
  await expect(train({ hooks: [later, stopper], maxRuns: 9 })).rejects.toMatchObject({
    message: expect.stringContaining('Did you mean "loss"'),
    hookstep: { globalStep: 3 },
  });
});

test('a stopper that never receives an evaluation says where to attach it', async () => {
  const logs = captureLogs();
  const stopper = () => stopIfHigherHook({ metricName: 'loss', threshold: 5 });
  await train({ hooks: [reporting('loss', [1]), stopper()], maxRuns: 2 });
  await train({ hooks: [stopper()], maxRuns: 2 });
  expect(logs.warn).toEqual([expect.stringContaining('It belongs in the "train.hooks" of trainAndEvaluate')]);
});
