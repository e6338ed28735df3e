import { readdirSync, rmSync } from 'node:fs';
import { join, resolve } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import {
  array,
  assignAdd,
  CheckpointFolder,
  CheckpointSaverHook,
  Dataset,
  Estimator,
  EstimatorHookFactory,
  LoggingTensorHookFactory,
  loadCheckpoint,
  lookUp,
  MemorySink,
  metrics,
  optimizers,
  RunConfig,
  readRunLog,
  scalar,
  UnavailableError,
  variable,
} from 'hookstep';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Workspace } from '../../src/session/workspace.js';
import { scratchFolder } from '../support/folders.js';
import { captureLogs } from '../support/logs.js';
import { collect, counter, counterFn, network, numbers, points, range } from './models.js';

const forever = () => points().batch(10).repeat();
const ones = () => numbers([1]).repeat();

describe('training', () => {
  test('learns, and evaluation and prediction agree on how well', async () => {
    const estimator = network();
    const result = await estimator.train(forever, { steps: 300 });
    expect(result).toMatchObject({ globalStep: 300, stopReason: { kind: 'maxSteps' }, resumedFrom: undefined });
    const scores = await estimator.evaluate(points().batch(32));
    const predicted = await collect(estimator.predict(points().batch(7)));
    const labels = (await collect(points())).map((row) => row.labels[0]);
    const mae = labels.reduce((sum, label, row) => sum + Math.abs(label - predicted[row][0]), 0) / labels.length;
    expect(scores).toEqual({ loss: expect.any(Number), mae: expect.closeTo(mae, 5), global_step: 300 });
    expect(mae).toBeLessThan(0.4);
  });

  test('a call at its limit reports the finished run', async () => {
    const estimator = counter();
    const first = await estimator.train(numbers([3, 4, 5]), { maxSteps: 2 });
    expect(await estimator.train(numbers([3, 4, 5]), { maxSteps: 2 })).toEqual({ ...first, loss: 4, resumedFrom: 2 });
  });

  test('a second call continues in the same input, unless resumeInput is false', async () => {
    const estimator = counter();
    const input = numbers([1, 10, 100]);
    await estimator.train(input, { steps: 1 });
    await estimator.train(input, { steps: 1 });
    await estimator.train(input, { steps: 1, resumeInput: false });
    expect(await estimator.getVariableValue('total')).toBe(12);
  });

  test('a model that ignores its features still comes to the end of its input', async () => {
    const modelFn = (args) => counterFn({ ...args, features: tf.ones([1]) });
    const estimator = counter({ modelFn });
    expect((await estimator.train(numbers([1, 2, 3]))).stopReason.kind).toBe('endOfInput');
    expect(await estimator.evaluate(numbers([1, 2]))).toEqual({ loss: 1, total: 3, global_step: 3 });
  });

  test('input and model functions get the mode, the params and the config', async () => {
    const seen = [];
    const note = ({ mode, params, config }) => seen.push(`${mode} ${params.width} ${config.seed}`);
    const estimator = counter({
      params: { width: 3 },
      config: new RunConfig({ seed: 7 }),
      modelFn: (args) => note(args) && counterFn(args),
    });
    await estimator.train(async (args) => note(args) && numbers([1]));
    expect(new Set(seen)).toEqual(new Set(['train 3 7']));
    expect(seen.length).toBeGreaterThan(1);
  });

  test('takes a tf.data.Dataset of xs and ys, and column names with a slash', async () => {
    const modelFn = ({ features, labels, ...rest }) => counterFn({ ...rest, features: features['km/h'].add(labels) });
    const estimator = counter({ modelFn });
    await estimator.train(tf.data.array([1, 2].map((x) => ({ xs: { 'km/h': x }, ys: 10 }))).batch(2));
    expect(await estimator.getVariableValue('total')).toBe(23);
  });

  test("a user's saver for the model folder replaces the usual one", async () => {
    const estimator = counter({ config: { saveCheckpointsSteps: 1 } });
    const hooks = [new CheckpointSaverHook({ checkpointDir: estimator.modelDir, saveSteps: 3 })];
    await estimator.train(ones, { steps: 4, hooks });
    expect(await new CheckpointFolder(estimator.modelDir).steps()).toEqual([0, 3, 4]);
  });

  test('logs the parameters and the loss to the sinks, and lines only when asked', async () => {
    const logs = captureLogs();
    const sink = new MemorySink();
    await counter({ params: { rate: 0.1, layer: {} }, config: { sinks: [sink] } }).train(ones, { steps: 200 });
    expect(sink.parameters).toEqual({ rate: 0.1 });
    expect(sink.points.filter(({ tag }) => tag === 'loss').map(({ step }) => step)).toEqual([1, 100, 200]);
    expect(logs.info).toEqual([]);
    await counter({ config: { logStepCountSteps: 2 } }).train(ones, { steps: 3 });
    expect(logs.info).toEqual([expect.stringMatching(/^global_step = 2, loss = 1.0000000, global_step\/sec = /)]);
  });

  test('layers built outside are live, and evaluating older weights leaves them alone', async () => {
    const dense = tf.layers.dense({ units: 1, inputShape: [2] });
    const model = tf.sequential({ layers: [dense] });
    const estimator = network({
      modelFn({ features, labels }) {
        const loss = tf.losses.meanSquaredError(labels, model.apply(features));
        return { loss, trainOp: optimizers.sgd({ learningRate: 0.1 }).minimize(loss) };
      },
    });
    const before = dense.getWeights()[0].arraySync();
    await estimator.train(forever, { steps: 5 });
    await estimator.evaluate(points().batch(50), { checkpoint: 0 });
    const kernel = (await estimator.getVariableNames()).find((name) => /^dense.*kernel$/.test(name));
    expect(dense.getWeights()[0].arraySync()).toEqual((await estimator.getVariableValue(kernel)).toArray());
    expect(dense.getWeights()[0].arraySync()).not.toEqual(before);
    estimator.dispose();
    model.dispose();
  });

  test('a hook sees the current weights through the estimator', async () => {
    const seen = [];
    class Peek extends EstimatorHookFactory {
      createFromEstimator(estimator) {
        return { betweenRuns: async () => seen.push(await estimator.getVariableValue('total')) };
      }
    }
    await counter().train(numbers([1, 2, 3]), { hooks: [new Peek()] });
    expect(seen).toEqual([1, 3, 6]);
  });

  test('a second trainer is refused, in the same estimator or another', async () => {
    const estimator = counter();
    const errors = [];
    const rivals = [estimator, counter({ modelDir: estimator.modelDir })];
    const hook = {
      async end() {
        for (const rival of rivals) await rival.train(ones, { steps: 1 }).catch(({ name }) => errors.push(name));
      },
    };
    await estimator.train(ones, { steps: 1, hooks: [hook] });
    expect(errors).toEqual(['FolderLockedError', 'FolderLockedError']);
  });
});

describe('evaluating and predicting', () => {
  test('a factory gets running aggregates, so atEnd logs the result', async () => {
    const estimator = counter();
    await estimator.train(numbers([5]));
    const logs = captureLogs();
    const hooks = [new LoggingTensorHookFactory({ everyNIter: 1, atEnd: true, formatter: (tag, x) => `${tag} ${x}` })];
    await estimator.evaluate(numbers([1, 2, 3, 4, 10], 2), { hooks });
    expect(logs.info).toEqual([1.5, 2.5, 4, 4].map((loss) => `global_step 1, loss ${loss}, total 5`));
  });

  test('named evaluations are logged separately', async () => {
    const estimator = counter();
    await estimator.train(numbers([5]));
    await estimator.evaluate(numbers([1]), { name: 'holdout' });
    expect(readdirSync(estimator.evalDir('holdout'))).toHaveLength(1);
    expect((await readRunLog(estimator.modelDir)).evaluations).toMatchObject([{ name: 'holdout', globalStep: 1 }]);
  });

  test('evaluation uses the averaged weights', async () => {
    const estimator = counter({
      modelFn({ features }) {
        const weight = variable('weight', () => tf.scalar(0));
        const loss = weight.mul(features.mean());
        const optimizer = optimizers.chain(
          optimizers.sgd({ learningRate: 1 }),
          optimizers.averageWeights({ decay: 0.5 }),
        );
        return { loss, trainOp: optimizer.minimize(loss) };
      },
    });
    await estimator.train(ones, { steps: 3 });
    const { variables } = await loadCheckpoint(estimator.modelDir);
    const average = [...variables.values()].find(({ averageOf }) => averageOf === 'weight').value.data[0];
    expect(average).not.toBe(await estimator.getVariableValue('weight'));
    expect((await estimator.evaluate(numbers([1]))).loss).toBe(average);
  });

  test('the model is not compiled, nor its weights read again, for each call', async () => {
    const modelDir = scratchFolder();
    await network({ modelDir }).train(forever, { steps: 5 });
    const estimator = network({ modelDir });
    const programFor = vi.spyOn(Workspace.prototype, 'programFor');
    onTestFinished(() => programFor.mockRestore());
    const load = vi.spyOn(CheckpointFolder.prototype, 'load');
    onTestFinished(() => load.mockRestore());
    const predictOne = async () => (await collect(estimator.predict([{ features: [[0.5, 0.5]] }])))[0];

    const first = await predictOne();
    for (const _ of range(49)) expect(await predictOne()).toEqual(first);
    for (const _ of range(5)) await estimator.evaluate(points().batch(50));
    expect(load).toHaveBeenCalledTimes(1);
    expect(new Set(await Promise.all(programFor.mock.results.map(({ value }) => value))).size).toBe(2);

    await network({ modelDir }).train(forever, { steps: 5 });
    expect(await predictOne()).not.toEqual(first);
  });

  test('an evaluator whose checkpoint is pruned uses the next one', async () => {
    const trainer = counter({ config: { keepCheckpointMax: 1 } });
    await trainer.train(ones, { steps: 10 });
    const load = vi.spyOn(CheckpointFolder.prototype, 'load');
    onTestFinished(() => load.mockRestore());
    load.mockImplementationOnce(async function (step) {
      await trainer.train(ones, { steps: 10 });
      return this.load(step);
    });
    const evaluator = counter({ modelDir: trainer.modelDir });
    expect(await evaluator.evaluate(numbers([1]))).toEqual({ loss: 1, total: 20, global_step: 20 });
    await expect(evaluator.evaluate(numbers([1]), { checkpoint: 10 })).rejects.toThrow(/ckpt-10.* does not exist/);
  });

  test('a half-read prediction keeps its weights, and leaving it ends its hooks and its input', async () => {
    const estimator = counter();
    await estimator.train(numbers([100]));
    const events = [];
    function* input() {
      try {
        for (const x of range(9)) yield { features: [x] };
      } finally {
        events.push('input closed');
      }
    }
    const rows = [];
    for await (const row of estimator.predict(input, { hooks: [{ end: () => events.push('end') }] })) {
      await estimator.evaluate(numbers([1]), { checkpoint: 0 });
      if (rows.push(row) === 3) break;
    }
    expect(rows).toEqual([100, 101, 102]);
    expect(events).toEqual(['end', 'input closed']);
  });

  test('rows hold plain numbers, strings and arrays, and an empty input has none', async () => {
    const estimator = counter({
      modelFn: (args) => {
        const ids = args.features.toInt();
        const predictions = { ids, word: lookUp(['no', 'yes'], ids), pair: tf.stack([ids, ids], 1) };
        return { ...counterFn(args), predictions };
      },
    });
    await estimator.train(numbers([1]));
    expect(await collect(estimator.predict(numbers([1, 0], 2)))).toEqual([
      { ids: 1, word: 'yes', pair: [1, 1] },
      { ids: 0, word: 'no', pair: [0, 0] },
    ]);
    expect(await collect(estimator.predict([]))).toEqual([]);
    await expect(collect(estimator.predict(numbers([2])))).rejects.toThrow(/"word" has the id 2/);
  });

  test('a layer that only training has is refused by a process that only predicts', async () => {
    const modelFn = ({ features, mode }) => {
      const extra = mode === 'train' && tf.layers.dense({ units: 1 }).apply(features);
      const predictions = tf.layers.dense({ units: 1 }).apply(features);
      if (mode === 'predict') return { predictions };
      const loss = predictions.add(extra).mean();
      return { loss, trainOp: optimizers.sgd({ learningRate: 0.1 }).minimize(loss) };
    };
    const { modelDir } = network();
    await network({ modelDir, modelFn }).train(forever, { steps: 1 });
    const predicting = collect(network({ modelDir, modelFn }).predict(points().batch(10)));
    await expect(predicting).rejects.toMatchObject({ name: 'TraceError' });
  });
});

test('a temporary folder is made only to train in, and the log says where it is', async () => {
  const source = counter();
  await source.train(numbers([5]));
  const logs = captureLogs();
  const estimator = new Estimator({ modelFn: counterFn });
  const options = { checkpoint: source.modelDir };
  await estimator.dryRun(ones);
  expect(await estimator.evaluate(numbers([1]), options)).toMatchObject({ total: 5 });
  expect(await collect(estimator.predict(numbers([1]), options))).toEqual([6]);
  expect(await estimator.latestCheckpoint()).toBeUndefined();
  await expect(estimator.evaluate(numbers([1]))).rejects.toThrow(/no checkpoint yet/);
  expect(logs.info).toEqual([]);

  await estimator.train(numbers([2]));
  onTestFinished(() => rmSync(estimator.modelDir, { recursive: true }));
  expect(await estimator.getVariableValue('total')).toBe(2);
  expect(logs.info).toEqual([expect.stringContaining(estimator.modelDir)]);
});

test('one model folder may be spelt in two ways', () => {
  expect(counter({ modelDir: 'runs/a', config: { modelDir: './runs/a/' } }).modelDir).toBe(resolve('runs/a'));
});

test('dryRun shows real values and changes nothing', async () => {
  const seen = [];
  const estimator = counter({
    modelFn(args) {
      const spec = counterFn(args);
      seen.push(spec.predictions.arraySync());
      return spec;
    },
  });
  expect(await estimator.dryRun(numbers([1, 3], 2))).toEqual({ loss: 2, predictions: [1, 3] });
  expect(readdirSync(estimator.modelDir)).toEqual([]);
  await counter({ modelDir: estimator.modelDir }).train(numbers([10]));
  await estimator.dryRun(numbers([1, 3], 2), { mode: 'predict' });
  expect(seen).toEqual([
    [1, 3],
    [11, 13],
  ]);
  expect(await estimator.getVariableValue('total')).toBe(10);
});

test('warm start takes a checkpoint in memory, and leaves the step and the optimizer at their start', async () => {
  const source = network();
  await source.train(forever, { steps: 5 });
  const checkpoint = await loadCheckpoint(source.modelDir);
  const target = network({ warmStartFrom: checkpoint });
  await target.train(forever, { steps: 1 });
  const start = await new CheckpointFolder(target.modelDir).load(0);
  const copied = [...start.variables.values()].filter(
    ({ name, value }) => String(value.data) === String(checkpoint.variables.get(name).value.data),
  );
  const trainable = [...checkpoint.variables.values()].filter((each) => each.trainable);
  expect(copied.filter(({ role }) => role !== 'learningRate')).toEqual(trainable);
});

test.each(['wasm', 'tfjs'])('calls on %s leave no tensor and no signal listener behind', async (engine) => {
  const count = () => [tf.memory().numTensors, process.listenerCount('SIGINT')];
  const before = count();
  const estimator = network({ config: { engine } });
  const counts = [];
  for (const _ of range(3)) {
    await estimator.train(forever, { steps: 2, hooks: [{ beforeRun: () => ({ fetches: array('dense/bias') }) }] });
    await estimator.evaluate(points(20).batch(10));
    await collect(estimator.predict(points(20).batch(10)));
    await estimator.exportModel(join(estimator.modelDir, 'export'));
    await estimator.dryRun(forever);
    counts.push(count());
  }
  expect(counts[2]).toEqual(counts[0]);
  estimator.dispose();
  expect(count()).toEqual(before);
});

describe('bad input is refused by name', () => {
  const trainWith = (change) => counter({ modelFn: (args) => change(counterFn(args), args) }).train(numbers([1, 2], 2));
  const trained = async () => {
    const estimator = counter();
    await estimator.train(numbers([1]));
    return estimator;
  };

  test.each([
    [() => new Estimator({ modelFn: counterFn, model_dir: 'x' }), /no option "model_dir". Did you mean "modelDir"/],
    [() => counter({ config: { saveCheckpointSteps: 1 } }), /Did you mean "saveCheckpointsSteps"/],
    [() => counter({ config: { saveCheckpointsSteps: 1, saveCheckpointsSecs: 1 } }), /takes only one of/],
    [() => counter({ config: { modelDir: 'elsewhere' } }), /its config's is elsewhere/],
    [() => counter({ warmStartFrom: { ckptToInitializeFrom: 'x', varsToWarmStart: '(' } }), /no regular expression/],
    [() => counter({ warmStartFrom: scratchFolder() }).train(ones), /There is no checkpoint in/],
    [() => trainWith((spec) => ({ ...spec, evalMetricOps: {} })), /"evalMetricOps". Did you mean "evalMetrics"/],
    [() => trainWith(({ loss }) => ({ loss })), /needs "trainOp" when mode is 'train'/],
    [() => trainWith(({ loss }) => loss), /must be an object such as/],
    [() => trainWith(async (spec) => spec), /cannot be async/],
    [() => trainWith((spec, { features }) => ({ ...spec, loss: features })), /must be a scalar, but has shape \[2\]/],
    [() => trainWith((spec) => ({ ...spec, evalMetrics: { mean: spec.loss } })), /must be a streaming metric/],
    [() => trainWith((spec) => ({ ...spec, evalMetrics: { loss: spec.evalMetrics.total } })), /Rename the metric/],
    [
      () =>
        trainWith((spec) => ({
          ...spec,
          trainOp: assignAdd(
            variable('other', () => tf.scalar(0)),
            1,
          ),
        })),
      /never advances the global step/,
    ],
    [() => counter().train([]), /The training input has no batches/],
    [() => counter().train(() => 3), /What the input function returns must be/],
    [() => counter().train([{ features: [1], label: [1] }]), /Did you mean "labels"/],
    [() => counter().train(ones, { hooks: [{ after_run() {} }] }), /Name it "afterRun"/],
    [() => counter().evaluate(numbers([1])), /There is no checkpoint in/],
    [async () => (await trained()).evaluate(ones), /never ends. Give "steps"/],
    [async () => (await trained()).evaluate(numbers([1]), { name: '../up' }), /"name" must be a name/],
    [async () => (await trained()).getVariableValue('totl'), /Did you mean "total"/],
    [async () => network({ modelDir: (await trained()).modelDir }).train(forever), /The model: its variables differ/],
    [async () => network({ modelDir: (await trained()).modelDir }).evaluate(points().batch(5)), /does not fit/],
  ])('$1', async (act, message) => {
    await expect(async () => act()).rejects.toThrow(message);
  });

  test('a prediction without a row for each example', async () => {
    const modelFn = (args) => ({ ...counterFn(args), predictions: { sum: args.features.sum() } });
    const estimator = counter({ modelDir: (await trained()).modelDir, modelFn });
    const input = Dataset.fromArrays({ features: [1, 2] }).batch(2);
    await expect(collect(estimator.predict(input))).rejects.toThrow(/"sum" has shape \[\] for a batch of 2/);
    expect(await collect(estimator.predict(input, { yieldSingleExamples: false }))).toEqual([{ sum: 3 }]);
  });
});

test("an evaluation hook's own variable starts afresh in each evaluation", async () => {
  const estimator = counter();
  await estimator.train(ones, { steps: 1 });
  let total;
  const totals = [];
  const hook = {
    begin: ({ extend }) =>
      (total = extend(({ loss }) =>
        assignAdd(
          variable('mine', () => tf.scalar(0)),
          loss,
        ),
      )),
    beforeRun: () => ({ fetches: total }),
    end: (session) => totals.push(session.getVariable('mine')),
  };
  for (const _again of range(2)) await estimator.evaluate(numbers([1, 2, 3], 2), { hooks: [hook] });
  expect(totals).toEqual([4.5, 4.5]);
});

test('Python conventions work: null for an absent part, 0 for no period, and grouped parameters', async () => {
  const logged = [];
  const sinks = [{ params: (params) => logged.push(params), scalars: (_step, values) => logged.push(values) }];
  await counter({
    modelFn: (args) => ({ ...counterFn(args), predictions: null, trainingHooks: null }),
    params: { optimizer: { rate: 0.5 } },
    config: { sinks, saveSummarySteps: 0, logStepCountSteps: 0 },
  }).train(ones, { steps: 2 });
  expect(logged).toEqual([{ 'optimizer.rate': 0.5 }]);
});

test("when TF.js refuses the input, the log shows the batch's shapes", async () => {
  const logs = captureLogs();
  await expect(network().train(points())).rejects.toThrow(/expected min_ndim=2/);
  expect(logs.warn).toEqual([expect.stringContaining('{ features: float32[2], labels: float32[1] }')]);
});

test('no batch is silently dropped from a prediction or an evaluation', async () => {
  const logs = captureLogs();
  const estimator = counter();
  await estimator.train(ones, { steps: 1 });
  const failing = { afterRun: () => Promise.reject(new UnavailableError('gone')) };
  await expect(collect(estimator.predict(numbers([1, 2]), { hooks: [failing] }))).rejects.toThrow('gone');
  const evaluateWith = (afterRun) => estimator.evaluate(numbers([1, 2, 6]), { hooks: [{ afterRun }] });
  expect(await evaluateWith(({ session }) => session.peek('loss'))).toMatchObject({ loss: 3 });
  expect(logs.warn).toEqual([]);
  expect(await evaluateWith(({ session }) => session.run('loss'))).toMatchObject({ loss: 3.5 });
  expect(logs.warn).toEqual([expect.stringMatching(/took a batch of the input/)]);
});

describe('a metric', () => {
  const evaluate = async (metricsOf, hooks = []) => {
    const estimator = counter({ modelFn: (args) => ({ ...counterFn(args), evalMetrics: metricsOf(args.features) }) });
    await estimator.train(ones, { steps: 1 });
    return estimator.evaluate(numbers([0, 1, 0.5], 2), { hooks });
  };

  test('leaves out what has no weight, even NaN, and a factory can take it as a scalar', async () => {
    let last;
    const factory = {
      createFromTensors: ({ mean }) => ({ end: async (session) => (last = await session.run(scalar(mean))) }),
    };
    const metricsOf = (x) => ({
      mean: metrics.mean(x.div(x), { weights: x }),
      auc: metrics.auc(x.equal(1), x.square().div(x), { weights: x }),
    });
    expect(await evaluate(metricsOf, [factory])).toMatchObject({ mean: 1, auc: expect.closeTo(1, 4) });
    expect(last).toBe(1);
  });

  test("that is user-defined is refused if its sums keep the batch's axis", async () => {
    const metricsOf = (x) => ({ mine: { sums: { x }, result: () => 0 } });
    await expect(evaluate(metricsOf)).rejects.toThrow(/sum "x" changes its size with the batch/);
  });
});
