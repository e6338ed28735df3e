import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import {
  BestExporter,
  CheckpointFolder,
  Dataset,
  DivergenceHook,
  defineGraph,
  Estimator,
  LoggingTensorHook,
  loadCheckpoint,
  MemorySink,
  MonitoredTrainingSession,
  optimizers,
  placeholder,
  StopAtStepHook,
  trainAndEvaluate,
} from 'hookstep';
import { CSVLogger, fit, ModelCheckpoint, ReduceLROnPlateau, saveModel, TensorBoard } from 'hookstep/keras';
import { describe, expect, test, vi } from 'vitest';
import { readLosses } from '../../src/run/replay-record.js';
import { scratchFolder } from '../support/folders.js';
import { captureLogs } from '../support/logs.js';
import { projectRoot } from '../support/processes.js';
import { batchesOf, errorOf, IN_ORDER, mlp, seeded, spoilt, weightsOf, X, Y } from './models.js';

/** Keeps what it fetches, by step. */
function watch(...fetches) {
  const seen = new Map();
  return {
    seen,
    between: (from, to) => new Map([...seen].filter(([step]) => step >= from && step <= to)),
    beforeRun: () => ({ fetches }),
    afterRun: ({ globalStep }, { results }) => seen.set(globalStep, results),
  };
}

const contentsOf = (folder) =>
  readdirSync(folder, { recursive: true })
    .map((name) => [name, statSync(join(folder, name))])
    .map(([name, stat]) => [name, stat.mtimeMs, stat.isFile() && readFileSync(join(folder, name), 'hex')]);

describe('under fit', () => {
  const NAMES = ['loss', 'dropout/output', 'gradients/dense/kernel', 'learning_rate'];
  const build = (rate = 0.3) => mlp(tf.train.adam(rate), tf.layers.dropout({ rate: 0.3 }));

  /** Shuffles, drops out, skips a batch in each epoch, and lowers its rate on a plateau. */
  const train = (model, modelDir, { hooks = [], callbacks = [], ...args } = {}) =>
    fit(model, tf.tensor(spoilt(X, Number.NaN, 9)), tf.tensor(Y), {
      epochs: 12,
      batchSize: 8,
      verbose: 0,
      threads: 1,
      modelDir,
      validationData: [tf.tensor(X), tf.tensor(Y)],
      hooks: [new DivergenceHook({ action: 'skip', maxTimes: 99 }), ...hooks],
      callbacks: [new ReduceLROnPlateau({ patience: 1, factor: 0.7, minDelta: 0.1 }), ...callbacks],
      ...args,
    });

  test('equals a hook that watched the first time, at steps older than every rotating checkpoint', async () => {
    const [modelDir, model, live] = [scratchFolder(), build(), watch(...NAMES)];
    let atLastStep;
    const copier = {
      every: { steps: 22 },
      betweenRuns: async ({ session }) => (atLastStep ??= await session.snapshot()),
    };
    await train(model, modelDir, { hooks: [live, copier] });
    const [final, finalRate] = [weightsOf(model), model.optimizer.learningRate];
    expect((await new CheckpointFolder(modelDir).steps())[0]).toBeGreaterThan(22);
    expect(live.seen.get(22)[3]).toBeLessThan(live.seen.get(11)[3]);

    // The same model, whose optimizer has the run's last rate by now, and one as a new process would build it.
    for (const each of [model, build()]) {
      const look = watch(...NAMES);
      const { replayed } = await train(each, modelDir, { replay: { from: 11, to: 22, hooks: [look] } });
      expect(look.seen).toEqual(live.between(11, 22));
      expect([replayed.globalStep, replayed.weightsSha256()]).toEqual([22, atLastStep.weightsSha256()]);
      expect(weightsOf(each)).toEqual(final);
    }
    expect([model.optimizer.learningRate, model.optimizer.iterations]).toEqual([finalRate, 48]);
    expect((await train(model, modelDir, { epochs: 13 })).epoch).toHaveLength(13);
  });

  test('changes nothing on disk, and writes to no sink or log', async () => {
    const [folder, handler] = [scratchFolder(), { save: vi.fn(async () => ({})) }];
    const [flags, sinks] = [[], [new MemorySink(), new MemorySink()]];
    const call = (model, sink, replay) =>
      train(model, join(folder, 'run'), {
        epochs: 3,
        verbose: 1,
        replay,
        sinks: [sink],
        hooks: [
          new LoggingTensorHook({ tensors: ['loss'], everyNIter: 1 }),
          {
            every: { steps: 4 },
            async betweenRuns({ session }) {
              flags.push(session.isReplay);
              await (await session.snapshot()).save(join(folder, 'own.safetensors'));
              await Promise.all([saveModel(model, join(folder, 'saved')), model.save(handler)]);
            },
          },
        ],
        callbacks: [
          new CSVLogger({ filename: join(folder, 'log.csv') }),
          new TensorBoard({ logDir: join(folder, 'board') }),
          new ModelCheckpoint({ filepath: join(folder, 'best') }),
        ],
      });
    await call(build(), sinks[0], undefined);
    const [before, logs] = [contentsOf(folder), captureLogs()];
    const printer = new LoggingTensorHook({ tensors: ['learning_rate'], everyNIter: 1 });
    await call(build(), sinks[1], { from: 3, to: 9, hooks: [printer] });
    expect(contentsOf(folder)).toEqual(before);
    expect([flags, handler.save.mock.calls.length]).toEqual([[false, false, false, true, true], 3]);
    expect([sinks[1].points, sinks[1].texts, logs.warn]).toEqual([[], [], []]);
    expect(logs.info).toEqual(Array(7).fill(expect.stringMatching(/^learning_rate = /)));
  });

  test('the model of a failed call can be replayed, and then trained on', async () => {
    const [modelDir, model] = [scratchFolder(), mlp()];
    const call = (args) =>
      fit(model, tf.tensor(spoilt(X, Number.NaN, 20)), tf.tensor(Y), { ...IN_ORDER, modelDir, ...args });
    expect((await errorOf(call({}))).diagnosis.step).toBe(3);
    await call({ replay: { from: 1, to: 2 } });
    await call({ hooks: [new DivergenceHook({ action: 'skip' })] });
    expect(model.optimizer.iterations).toBe(4);
  });

  test('crosses into a later call with a higher limit, after a callback has set the rate', async () => {
    const [modelDir, live, look] = [scratchFolder(), watch(...NAMES), watch(...NAMES)];
    for (const epochs of [7, 9]) await train(build(), modelDir, { epochs, hooks: [live] });
    await train(build(), modelDir, { epochs: 9, replay: { from: 27, to: 31, hooks: [look] } });
    expect(live.seen.get(27)[3]).toBeLessThan(0.29);
    expect(look.seen).toEqual(live.between(27, 31));
  });

  test('a live run can be replayed, and goes on saving meanwhile', async () => {
    const [modelDir, live, look] = [scratchFolder(), watch('loss'), watch('loss')];
    let [replaying, resume, onHeld] = [undefined, undefined, undefined];
    const holder = {
      async afterRun({ globalStep }) {
        if (globalStep !== 5) return;
        await new Promise((go) => {
          resume = go;
          onHeld();
        });
      },
    };
    const starter = {
      async afterRun({ globalStep }) {
        if (globalStep !== 10) return;
        replaying = train(build(), modelDir, { replay: { from: 2, to: 7, hooks: [look, holder] } });
        await new Promise((held) => (onHeld = held));
      },
    };
    await train(build(), modelDir, { epochs: 4, hooks: [live, starter] });
    resume();
    await replaying;
    expect(look.seen).toEqual(live.between(2, 7));
    expect((await loadCheckpoint(modelDir)).globalStep).toBe(16);
  });

  test('throws, before any hook sees different numbers, if it cannot repeat the run', async () => {
    const modelDir = scratchFolder();
    const meddler = { afterRun: ({ globalStep, session }) => globalStep === 5 && session.setLearningRate(0.01) };
    await train(build(), modelDir, { epochs: 3, hooks: [meddler] });
    const look = watch('loss');
    const failure = (model, from, to) => errorOf(train(model, modelDir, { replay: { from, to, hooks: [look] } }));
    expect(await failure(build(0.2), 2, 3)).toMatchObject({
      name: 'ReplayError',
      message: expect.stringContaining('learningRate was 0.3 and is now 0.2'),
    });
    expect((await failure(build(), 12, 13)).message).toMatch(/Step 13 cannot be replayed.*ends at step 12/);
    expect((await failure(build(), 3, 2)).message).toMatch(/"from" \(3\) cannot be after "to" \(2\)/);
    expect(look.seen.size).toBe(0);
    expect((await failure(build(), 6, 6)).message).toMatch(/departs from the run/);
    const model = build();
    expect((await failure(model, 5, 11)).message).toMatch(/departs from the run .* at step [78]: the loss is/);
    expect(model.optimizer.iterations).toBe(12);
    const elsewhere = await errorOf(train(build(), scratchFolder(), { replay: { from: 1, to: 1 } }));
    expect(elsewhere.message).toMatch(/no run to replay/);
  });
});

describe('under an Estimator', () => {
  const estimatorIn = (modelDir, learningRate = 0.1) =>
    new Estimator({
      modelDir,
      config: { saveCheckpointsSteps: 4, keepCheckpointMax: 2, threads: 1 },
      modelFn({ features, labels, mode }) {
        const predictions = tf.layers.dense({ units: 1, ...seeded(1) }).apply(features);
        if (mode === 'predict') return { predictions };
        const loss = tf.losses.meanSquaredError(labels, predictions);
        return { loss, predictions, trainOp: optimizers.sgd({ learningRate }).minimize(loss) };
      },
    });
  const input = () => Dataset.fromArrays({ features: X, labels: Y }).shuffle().batch(8).repeat();

  test('trainAndEvaluate exports nothing, and its hooks may extend the graph', async () => {
    const [modelDir, live, peaks] = [scratchFolder(), watch('dense/output'), []];
    const call = (hooks, replay) =>
      trainAndEvaluate(estimatorIn(modelDir), {
        train: { input: input(), maxSteps: 20, hooks },
        eval: { input: batchesOf(), exporters: [new BestExporter()] },
        replay,
      });
    await call([live]);
    const before = contentsOf(modelDir);
    let peak;
    const extender = {
      begin: (graph) => (peak = graph.extend((tensors) => tensors['dense/output'].max())),
      beforeRun: () => ({ fetches: peak }),
      afterRun: (_, { results }) => peaks.push(results),
    };
    const { replayed } = await call([], { from: 3, to: 20, hooks: [extender] });
    expect(peaks).toEqual([...live.between(3, 20).values()].map(([{ data }]) => Math.max(...data)));
    expect(replayed.weightsSha256()).toBe((await loadCheckpoint(modelDir)).weightsSha256());
    expect(contentsOf(modelDir)).toEqual(before);
  });

  test('each phase is replayed by the call that trained it', async () => {
    const [modelDir, live] = [scratchFolder(), watch('loss')];
    const call = (rate, maxSteps, options) => estimatorIn(modelDir, rate).train(input(), { maxSteps, ...options });
    await call(0.1, 10, { hooks: [live] });
    await call(0.02, 30, { hooks: [live] });
    const look = watch('loss');
    await call(0.1, 10, { replay: { from: 8, to: 10, hooks: [look] } });
    await call(0.02, 30, { replay: { from: 11, to: 13, hooks: [look] } });
    expect(look.seen).toEqual(live.between(8, 13));
    const across = await errorOf(call(0.1, 30, { replay: { from: 9, to: 12 } }));
    expect(across.message).toMatch(/The steps after 10 cannot be replayed.*learningRate was 0.02/s);
  });

  test('a run that was rewound is replayed along its final course', async () => {
    const [modelDir, live, look] = [scratchFolder(), watch('loss', 'learning_rate'), watch('loss', 'learning_rate')];
    const rate = (step) => tf.where(step.less(12), tf.scalar(0.1), tf.scalar(1e4));
    const guard = () => new DivergenceHook({ action: 'rewind', snapshotSteps: 5, rateFactor: 1e-5 });
    await estimatorIn(modelDir, rate).train(input(), { maxSteps: 40, hooks: [guard(), live] });
    const replay = { from: 2, to: 25, hooks: [look] };
    await estimatorIn(modelDir, rate).train(input(), { maxSteps: 40, hooks: [guard()], replay });
    expect(live.seen.get(25)[1]).toBeCloseTo(0.1);
    expect(look.seen).toEqual(live.between(2, 25));
  });

  test('the steps of a failed run can be replayed past its last checkpoint, up to the same failure', async () => {
    const [modelDir, live, look] = [scratchFolder(), watch('loss'), watch('loss')];
    const call = (options) => estimatorIn(modelDir, 1000).train(input(), { maxSteps: 40, ...options });
    const { diagnosis } = await errorOf(call({ hooks: [live] }));
    await call({ replay: { from: 1, to: diagnosis.step - 1, hooks: [look] } });
    expect(look.seen).toEqual(live.seen);
    expect((await errorOf(call({ replay: { from: 1, to: diagnosis.step } }))).diagnosis).toEqual(diagnosis);
  });

  test('a long run records only some losses, and a replay goes on to the next of them', async () => {
    const [modelDir, live, look] = [scratchFolder(), watch('loss'), watch('loss')];
    const late = 2 ** 18;
    const jump = { afterCreateSession: (session) => session.globalStep || session.setVariable('global_step', late) };
    const call = (options) => estimatorIn(modelDir).train(input(), { maxSteps: late + 20, ...options });
    await call({ hooks: [jump, live] });
    expect([...readLosses(modelDir).keys()].map((step) => step - late)).toEqual([4, 8, 12, 16, 20]);
    await call({ replay: { from: late + 2, to: late + 5, hooks: [look] } });
    expect(look.seen).toEqual(live.between(late + 2, late + 5));
  });

  test('an input that does not repeat is detected', async () => {
    let calls = 0;
    function* drifting() {
      for (const shift = ++calls; ; ) yield { features: X.slice(0, 8), labels: spoilt(Y, shift, 0).slice(0, 8) };
    }
    const estimator = estimatorIn(scratchFolder());
    await estimator.train(drifting, { maxSteps: 6 });
    const error = await errorOf(estimator.train(drifting, { maxSteps: 6, replay: { from: 2, to: 3 } }));
    expect(error.message).toMatch(/departs from the run .* at step 1.*the same batches each time/);
  });
});

test('a manually driven session replays its own loop, and leaves its layers with the newest weights', async () => {
  const [checkpointDir, live, look] = [scratchFolder(), watch('dense/output'), watch('dense/output')];
  const layer = tf.layers.dense({ units: 1, inputShape: [3] });
  tf.sequential({ layers: [layer] });
  const graph = defineGraph({ x: placeholder([8, 3]) }, ({ x }) => {
    const loss = layer.apply(x).square().mean();
    return { loss, train: optimizers.adam().minimize(loss) };
  });
  const call = (hooks, replay) => {
    const options = {
      graph,
      checkpointDir,
      hooks: [new StopAtStepHook({ lastStep: 12 }), ...hooks],
      replay,
      threads: 1,
    };
    return MonitoredTrainingSession.use(options, async (session) => {
      while (!session.shouldStop()) {
        const first = 8 * (session.globalStep % 4);
        await session.run(graph.outputs.train, { x: X.slice(first, first + 8) });
      }
    });
  };
  await call([live]);
  const [before, final] = [contentsOf(checkpointDir), weightsOf(layer)];
  await call([], { from: 3, to: 5, hooks: [look] });
  expect(look.seen).toEqual(live.between(3, 5));
  expect([contentsOf(checkpointDir), weightsOf(layer)]).toEqual([before, final]);
});

test('version 1 of the losses is read past a line that was cut off, and a rewind replaces later steps', () => {
  const losses = readLosses(join(projectRoot, 'test/fixtures/replay-losses-v1'));
  expect([...losses]).toEqual([
    [1, 2],
    [2, Number.NaN],
    [3, 0.5],
  ]);
});

test.each([
  ['compiles with another optimizer', (model) => model.compile({ optimizer: tf.train.adam(0.01), loss: model.loss })],
  ["sets a value of the user's own", (_, state, epoch) => Object.assign(state, { share: epoch })],
])('the model that trained can replay again and again after a callback that %s', async (name, change) => {
  const [modelDir, state, first] = [scratchFolder(), { share: 0 }, watch('loss')];
  const model = mlp();
  model.compile({ optimizer: tf.train.sgd(0.01), loss: (a, b) => a.sub(b).square().add(b.abs().mul(state.share)) });
  const callbacks = {
    onEpochBegin: (epoch) => void ((epoch === 1 || name.includes('own')) && change(model, state, epoch)),
  };
  const train = (more) =>
    fit(model, tf.tensor(X), tf.tensor(Y), { ...IN_ORDER, epochs: 3, modelDir, callbacks, ...more });
  await train({ hooks: [first] });
  const [weights, lastStep] = [weightsOf(model), first.seen.size];
  for (const [from, to] of [
    [2, 3],
    [lastStep - 1, lastStep],
    [1, lastStep],
  ]) {
    const again = watch('loss');
    await train({ replay: { from, to, hooks: [again] } });
    expect(again.seen).toEqual(first.between(from, to));
  }
  expect(weightsOf(model)).toEqual(weights);
});

test.each([
  ['callbacks', 'onEpochEnd'],
  ['hooks', 'afterEvaluation'],
])("a replay leaves a value that the user's %s save as it was at the newest step", async (kind, event) => {
  const modelDir = scratchFolder();
  async function shareAfter(...calls) {
    const [model, state] = [mlp(), { share: 0 }];
    model.compile({ optimizer: tf.train.sgd(0.01), loss: (a, b) => a.sub(b).square().add(b.abs().mul(state.share)) });
    const anneal = {
      [event]: () => void state.share++,
      saveState: () => state,
      restoreState: (saved) => Object.assign(state, saved),
    };
    for (const more of calls)
      await fit(model, X, Y, { ...IN_ORDER, epochs: 3, validationData: [X, Y], modelDir, [kind]: [anneal], ...more });
    return state.share;
  }
  const replay = { from: 1, to: 2 };
  expect([await shareAfter({}), await shareAfter({ replay }, { replay })]).toEqual([3, 3]);
});
