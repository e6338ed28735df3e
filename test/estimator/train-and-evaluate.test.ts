import { cpSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import {
  BestExporter,
  CheckpointFolder,
  EarlyStoppingHookFactory,
  evaluationsOf,
  FinalExporter,
  LatestExporter,
  loadCheckpoint,
  loadPredictor,
  quantize,
  readRunLog,
  stopIfNoDecreaseHook,
  trainAndEvaluate,
} from 'hookstep';
import { describe, expect, test } from 'vitest';
import { scratchFolder } from '../support/folders.js';
import { runScript } from '../support/processes.js';
import { counter, crashAt, network, numbers, pauseAt, points, range } from './models.js';

const ones = () => numbers([1]).repeat();
const one = () => numbers([1]);
const exportedSteps = (modelDir, name) =>
  readdirSync(join(modelDir, 'export', name))
    .map(Number)
    .sort((a, b) => a - b);
const historyIn = async (modelDir) =>
  evaluationsOf(await loadCheckpoint(modelDir)).map(({ name, globalStep }) => `${name} ${globalStep}`);

test('evaluation does not rewind the training data', async () => {
  const seen = [];
  const hook = { beforeRun: () => ({ fetches: 'features' }), afterRun: (_, { results }) => seen.push(...results.data) };
  await trainAndEvaluate(counter(), {
    train: { input: () => numbers(range(100), 10), maxSteps: 10, hooks: [hook] },
    eval: { input: one, everySteps: 3 },
  });
  expect(seen).toEqual(range(100));
});

test('the step boundary has a fixed order, and the checkpoint holds all its effects', async () => {
  const events = [];
  const note = (event) => () => void events.push(event);
  await trainAndEvaluate(counter(), {
    train: {
      input: ones,
      maxSteps: 1,
      hooks: [{ afterRun: note('afterRun'), afterEvaluation: note('hook'), end: note('end') }],
      savingListeners: [{ afterSave: note('saved') }],
    },
    eval: { input: one, hooks: [{ end: note('evaluated') }], exporters: [{ name: 'mine', export: note('export') }] },
    listeners: [{ beforeEvaluation: note('before'), afterEvaluation: note('after') }],
  });
  expect(events).toEqual(['saved', 'afterRun', 'before', 'evaluated', 'after', 'hook', 'export', 'saved', 'end']);
});

test('each spec has its own schedule, and early stopping watches the one it is told to', async () => {
  const estimator = counter({ params: { lossAt: range(20) } });
  const stopper = stopIfNoDecreaseHook({ metricName: 'loss', maxStepsWithoutDecrease: 1, evalName: 'slow' });
  const result = await trainAndEvaluate(estimator, {
    train: { input: ones, maxSteps: 19, hooks: [stopper] },
    eval: [
      { name: 'fast', input: one, everySteps: 4 },
      { name: 'slow', input: one, everySteps: 5 },
    ],
  });
  const last = { loss: 10, total: 10, global_step: 10 };
  expect(result).toMatchObject({ globalStep: 10, metrics: last, evaluations: { fast: last, slow: last } });
  expect(await historyIn(estimator.modelDir)).toEqual(['fast 4', 'slow 5', 'fast 8', 'slow 10', 'fast 10']);
});

test('everySecs counts training time, so a slow evaluation does not take over', async () => {
  let now = 0;
  const estimator = counter({ config: { clock: { now: () => now } } });
  await trainAndEvaluate(estimator, {
    train: { input: ones, maxSteps: 7, hooks: [{ afterRun: () => now++ }] },
    eval: { input: one, everySecs: 3, hooks: [{ end: () => (now += 100) }] },
  });
  expect(await historyIn(estimator.modelDir)).toEqual(['eval 3', 'eval 6', 'eval 7']);
});

describe('listeners', () => {
  test('an evaluation that one starts is logged, and reaches no hook, listener or exporter', async () => {
    const estimator = network();
    const heard = [];
    const gaps = [];
    await trainAndEvaluate(estimator, {
      train: {
        input: points().batch(10).repeat(),
        maxSteps: 20,
        hooks: [{ afterEvaluation: (_, { name }) => heard.push(name) }],
      },
      eval: { input: points().batch(50), everySteps: 10 },
      listeners: [
        {
          async afterEvaluation({ checkpoint, metrics }) {
            const small = await quantize(checkpoint, { dtype: 'int8' });
            const after = await estimator.evaluate(points().batch(50), { checkpoint: small, name: 'int8' });
            gaps.push(Math.abs(after.loss - metrics.loss));
            expect(await estimator.evaluate(points().batch(50), { name: 'again' })).toEqual(metrics);
          },
        },
      ],
    });
    expect(heard).toEqual(['eval', 'eval']);
    expect(gaps.map((gap) => gap > 0 && gap < 0.05)).toEqual([true, true]);
    const { evaluations } = await readRunLog(estimator.modelDir);
    expect(evaluations.filter(({ name }) => name === 'int8').map(({ globalStep }) => globalStep)).toEqual([10, 20]);
  });

  test('what beforeEvaluation changes is evaluated', async () => {
    const { metrics } = await trainAndEvaluate(counter(), {
      train: { input: ones, maxSteps: 2 },
      eval: { input: one },
      listeners: [{ beforeEvaluation: ({ session }) => session.setVariable('total', 42) }],
    });
    expect(metrics.total).toBe(42);
  });

  test('evaluating leaves training bit-identical', async () => {
    const input = () => points().shuffle().batch(10).repeat();
    const [plain, watched] = [network(), network()];
    await plain.train(input, { maxSteps: 12 });
    await trainAndEvaluate(watched, {
      train: { input, maxSteps: 12 },
      eval: { input: points().batch(30), everySteps: 2 },
    });
    const [a, b] = await Promise.all([plain, watched].map(({ modelDir }) => loadCheckpoint(modelDir)));
    expect(b.weightsSha256()).toBe(a.weightsSha256());
  });
});

describe('a finished run', () => {
  const stopAt4 = { afterEvaluation: ({ globalStep, requestStop }) => globalStep === 4 && requestStop('enough') };
  const patience = () => new EarlyStoppingHookFactory({ metric: 'loss', maxStepsWithoutImprovement: 2 });
  const endings = {
    'its limit': () => ({ train: { input: ones, maxSteps: 4 } }),
    'the end of its input': () => ({ train: { input: numbers([1, 1, 1, 1]), maxSteps: 9 } }),
    'early stopping': () => ({ train: { input: ones, maxSteps: 9, hooks: [patience()] } }),
    'a listener': () => ({ train: { input: ones, maxSteps: 9 }, listeners: [stopAt4] }),
    'a hook without state': () => ({
      train: { input: ones, maxSteps: 9, hooks: [{ afterRun: (run) => run.globalStep === 4 && run.requestStop() }] },
    }),
  };
  const run = (modelDir, options, exporters = [new FinalExporter()]) =>
    trainAndEvaluate(counter({ modelDir, params: { lossAt: range(20) } }), {
      eval: { input: one, everySteps: 2, exporters },
      ...options,
    });

  test.each(Object.keys(endings))('that %s ended is exported, and run again gives the same result', async (ending) => {
    const modelDir = scratchFolder();
    const first = await run(modelDir, endings[ending]());
    expect(first).toMatchObject({ globalStep: 4, metrics: { global_step: 4 } });
    expect(exportedSteps(modelDir, 'final')).toEqual([4]);
    expect(await run(modelDir, endings[ending]())).toEqual(first);
    expect(await historyIn(modelDir)).toEqual(['eval 2', 'eval 4']);
  });

  test('resumes when its limit is raised, or the hook that stopped it is removed', async () => {
    const modelDir = scratchFolder();
    await run(modelDir, endings['a listener']());
    expect((await run(modelDir, { train: { input: ones, maxSteps: 9 } })).globalStep).toBe(9);
    expect((await run(modelDir, { train: { input: ones, maxSteps: 11 } })).globalStep).toBe(11);
  });

  test('gives its own result again after a later plain call', async () => {
    const modelDir = scratchFolder();
    await run(modelDir, endings['a listener']());
    await counter({ modelDir }).train(ones, { steps: 1 });
    expect((await run(modelDir, endings['a listener']())).globalStep).toBe(4);
  });

  test('runs a missing evaluation or export without training', async () => {
    const modelDir = scratchFolder();
    await counter({ modelDir }).train(ones, { maxSteps: 4 });
    expect((await run(modelDir, endings['its limit'](), [])).metrics.global_step).toBe(4);
    expect((await run(modelDir, endings['its limit']())).globalStep).toBe(4);
    expect(exportedSteps(modelDir, 'final')).toEqual([4]);
    expect(await historyIn(modelDir)).toEqual(['eval 4']);
  });
});

describe('exporters', () => {
  const run = (modelDir, lossAt, maxSteps, exporters) =>
    trainAndEvaluate(counter({ modelDir, params: { lossAt } }), {
      train: { input: ones, maxSteps },
      eval: { input: one, everySteps: 1, exporters },
    });

  test('NaN is never the best, and only the newest few are kept', async () => {
    const modelDir = scratchFolder();
    const exporters = [new BestExporter(), new LatestExporter({ exportsToKeep: 2 })];
    await run(modelDir, [0, Number.NaN, 5, Number.NaN, 3, 4], 5, exporters);
    expect([exportedSteps(modelDir, 'best'), exportedSteps(modelDir, 'latest')]).toEqual([
      [2, 4],
      [4, 5],
    ]);
    expect((await loadPredictor(join(modelDir, 'export/best'))).metrics).toEqual({ loss: 3, total: 4, global_step: 4 });
  });

  test('the best outlives a plain train call, and does not follow the exporter to another folder', async () => {
    const [modelDir, otherDir, best, lossAt] = [scratchFolder(), scratchFolder(), new BestExporter(), [0, 1, 9, 2]];
    await run(modelDir, lossAt, 1, [best]);
    await counter({ modelDir }).train(ones, { steps: 1 });
    await run(modelDir, lossAt, 3, [new BestExporter()]);
    await run(otherDir, [0, 7], 1, [best]);
    expect([exportedSteps(modelDir, 'best'), exportedSteps(otherDir, 'best')]).toEqual([[1], [1]]);
  });

  test('a metric needs to exist and to have a direction', async () => {
    const watching = (options) => run(scratchFolder(), undefined, 2, [new BestExporter(options)]);
    await expect(watching({ metric: 'auc' })).rejects.toThrow(/watches "auc", but the metrics are "loss", "total"/);
    await expect(watching({ metric: 'total' })).rejects.toThrow(/no direction of its own/);
    expect((await watching({ metric: 'total', direction: 'increase' })).globalStep).toBe(2);
  });
});

describe('resuming', () => {
  async function run(modelDir, interruptions = []) {
    const result = await trainAndEvaluate(network({ modelDir, config: { saveCheckpointsSteps: 5 } }), {
      train: {
        input: () => points(45).shuffle().batch(10).repeat(),
        maxSteps: 500,
        hooks: [stopIfNoDecreaseHook({ metricName: 'loss', maxStepsWithoutDecrease: 8 }), ...interruptions],
      },
      eval: { input: points(30).batch(30), everySteps: 4, exporters: [new BestExporter(), new FinalExporter()] },
    });
    if (result.stopReason.kind === 'signal') return result;
    const checkpoint = await loadCheckpoint(modelDir);
    const exports = ['best', 'final'].map((name) =>
      exportedSteps(modelDir, name).map((step) =>
        readFileSync(join(modelDir, `export/${name}/${step}/model.safetensors`), 'hex'),
      ),
    );
    return { result, weights: checkpoint.weightsSha256(), history: evaluationsOf(checkpoint), exports };
  }

  test('after crashes and pauses anywhere, the run ends as an unbroken one does', async () => {
    const unbroken = await run(scratchFolder());
    const last = unbroken.result.globalStep;
    expect(unbroken.result.stopReason.kind).toBe('hook');

    const modelDir = scratchFolder();
    const crash = (hook) => expect(run(modelDir, [hook])).rejects.toThrow('crash');
    await crash(crashAt(3));
    await crash(crashAt(4, 'afterEvaluation'));
    expect(await run(modelDir, [pauseAt(7)])).toMatchObject({ globalStep: 7, metrics: { global_step: 4 } });
    // Between the exporters and the saver.
    await crash({ ...crashAt(8, 'betweenRuns'), runsLast: true });
    await crash({ ...crashAt(last, 'betweenRuns'), runsLast: true });
    // After the save that holds the decision to stop.
    await crash(crashAt(last, 'end'));
    expect(await run(modelDir)).toEqual(unbroken);
  });

  test('a pause is followed by no evaluation and no export', async () => {
    const modelDir = scratchFolder();
    const result = await run(modelDir, [pauseAt(2)]);
    expect(result).toEqual({ globalStep: 2, stopReason: expect.anything(), metrics: {}, evaluations: {} });
    expect(readdirSync(modelDir)).not.toContain('export');
    expect(await new CheckpointFolder(modelDir).steps()).toEqual([0, 2]);
  });

  test("a killed run's later export is not mistaken for the best", async () => {
    const [modelDir, ahead] = [scratchFolder(), scratchFolder()];
    const to = (folder, maxSteps) =>
      trainAndEvaluate(counter({ modelDir: folder, params: { lossAt: [0, 0, 5, 9, 1] } }), {
        train: { input: ones, maxSteps },
        eval: { input: one, everySteps: 2, exporters: [new BestExporter()] },
      });
    await to(modelDir, 2);
    await to(ahead, 4);
    cpSync(join(ahead, 'export'), join(modelDir, 'export'), { recursive: true });
    await to(modelDir, 3);
    expect(exportedSteps(modelDir, 'best')).toEqual([2]);
  });

  test('a relative target ends at its original step', async () => {
    const estimator = counter({ config: { saveCheckpointsSteps: 2 } });
    await estimator.train(ones, { steps: 3 });
    await expect(estimator.train(ones, { steps: 10, hooks: [crashAt(8)] })).rejects.toThrow('crash');
    expect(await estimator.train(ones, { steps: 10 })).toMatchObject({ globalStep: 13, resumedFrom: 7 });
    expect(await estimator.getVariableValue('total')).toBe(13);
  });

  test('a new process resumes in the middle of an epoch', async () => {
    const script = fileURLToPath(new URL('./three-epochs.ts', import.meta.url));
    const { trainThreeEpochs } = await import(script);
    const unbroken = await trainThreeEpochs(scratchFolder());
    const modelDir = scratchFolder();
    const first = await trainThreeEpochs(modelDir, [pauseAt(14)]);
    const second = JSON.parse((await runScript(script, [modelDir])).stdout);
    expect(second.batches).toHaveLength(16);
    expect({ ...second, batches: [...first.batches, ...second.batches] }).toEqual(unbroken);
  });
});

describe('bad options are refused before the first step', () => {
  const spec = { input: one };
  const watching = stopIfNoDecreaseHook({ metricName: 'loss', maxStepsWithoutDecrease: 1, evalName: 'evl' });
  test.each([
    [{ eval: undefined }, /needs "eval"/],
    [{ eval: [] }, /a list of one or more/],
    [{ eval: [spec, spec] }, /two evaluations are named "eval"/],
    [{ eval: { ...spec, everySteps: 1, everySecs: 1 } }, /takes only one of/],
    [{ eval: { ...spec, exporters: [new BestExporter(), new BestExporter()] } }, /two exporters are named "best"/],
    [{ eval: { ...spec, exporters: [{ name: '..', export() {} }] } }, /an exporter/],
    [{ eval: { ...spec, hooks: [{ after_run() {} }] } }, /Name it "afterRun"/],
    [{ eval: { input: ones } }, /never ends/],
    [{ train: { input: ones, steps: 3 } }, /no option "steps"/],
    [{ train: { input: ones, hooks: [watching] } }, /watches the evaluation "evl".*Did you mean "eval"/],
    [{ listeners: [{ afterEval() {} }] }, /beforeEvaluation\(\), afterEvaluation\(\) or both/],
  ])('$1', async (options, message) => {
    const estimator = counter();
    await expect(trainAndEvaluate(estimator, { train: { input: ones }, eval: spec, ...options })).rejects.toThrow(
      message,
    );
    expect(readdirSync(estimator.modelDir)).toEqual([]);
  });
});

test("a listener's misspelt method is refused, and its changes to its metrics do not leak", async () => {
  const heard = [];
  const hooks = [{ afterEvaluation: (_context, { metrics }) => heard.push(metrics.loss) }];
  const afterEvaluation = ({ metrics }) => Object.assign(metrics, { loss: -1 });
  const run = (listener) =>
    trainAndEvaluate(counter(), { train: { input: one, hooks }, eval: { input: one }, listeners: [listener] });
  await expect(run({ afterEvaluation, before_evaluation() {} })).rejects.toThrow(/Name it "beforeEvaluation"/);
  await run({ afterEvaluation });
  expect(heard).toEqual([1]);
});

test("a run that resumes in a copy of its folder reports the copy's export to the sinks", async () => {
  const paths = [];
  const config = { sinks: [{ export: ({ path }) => paths.push(path) }] };
  const run = (modelDir, hooks) =>
    trainAndEvaluate(counter({ modelDir, config }), {
      train: { input: ones, maxSteps: 3, hooks },
      eval: { input: one, everySteps: 1, exporters: [new BestExporter()] },
    });
  const [original, copy] = [scratchFolder(), scratchFolder()];
  await run(original, [pauseAt(2)]);
  cpSync(original, copy, { recursive: true });
  await run(copy, []);
  expect(paths).toEqual([original, copy].map((folder) => join(folder, 'export/best/1')));
});
