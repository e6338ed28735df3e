import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import { CheckpointFolder, DivergenceHook, Estimator, loadCheckpoint, optimizers } from 'hookstep';
import { fit } from 'hookstep/keras';
import { describe, expect, test } from 'vitest';
import { scratchFolder } from '../support/folders.js';
import { captureLogs } from '../support/logs.js';
import { batchesOf, errorOf, eventSink, IN_ORDER, killAt, mlp, seeded, spoilt, weightsOf, X, Y } from './models.js';

const train = (model, x, y, args) => fit(model, tf.tensor(x), tf.tensor(y), { ...IN_ORDER, ...args });
const without = (rows, batch) => rows.toSpliced(8 * batch, 8);

describe('skip', () => {
  test('ends as a run without the bad batch does, except for the step count', async () => {
    const [skipping, clean] = [0, 1].map(() => mlp(undefined, tf.layers.batchNormalization()));
    const [hook, logs] = [new DivergenceHook({ action: 'skip' }), captureLogs()];
    const history = await train(skipping, spoilt(X, Number.NaN, 9), Y, { epochs: 2, hooks: [hook] });
    const expected = await train(clean, without(X, 1), without(Y, 1), { epochs: 2 });
    expect(hook.events).toEqual([2, 6].map((step) => ({ step, action: 'skip' })));
    expect(history.history).toEqual(expected.history);
    expect(weightsOf(skipping)).toEqual(weightsOf(clean));
    expect(skipping.optimizer.iterations).toBe(8);
    expect(logs.warn).toEqual(Array(2).fill(expect.stringMatching(/"features" holds NaN.*was skipped/s)));
  });

  test('a spike counts only with spikeFactor, and changes nothing either', async () => {
    const [x, y] = [[...X, ...X], spoilt([...Y, ...Y], 1000, 50)];
    const [lenient, strict] = [{}, { spikeFactor: 20 }].map((more) => new DivergenceHook({ action: 'skip', ...more }));
    const [spiked, clean] = [mlp(), mlp()];
    await train(mlp(), x, y, { hooks: [lenient] });
    await train(spiked, x, y, { hooks: [strict] });
    await train(clean, without(x, 6), without(y, 6));
    expect([lenient.events, strict.events]).toEqual([[], [{ step: 7, action: 'skip' }]]);
    expect(weightsOf(spiked)).toEqual(weightsOf(clean));
  });

  test('after maxTimes events, counted across a resume, the next one throws', async () => {
    const modelDir = scratchFolder();
    const call = (hook, ...more) =>
      errorOf(train(mlp(), spoilt(X, Number.NaN, 9), Y, { epochs: 9, modelDir, hooks: [hook, ...more] }));
    await call(new DivergenceHook({ action: 'skip', maxTimes: 2 }), killAt(5));
    const hook = new DivergenceHook({ action: 'skip', maxTimes: 2 });
    expect(await call(hook)).toMatchObject({ name: 'NanLossError', diagnosis: { step: 10 } });
    expect(hook.events.map(({ step }) => step)).toEqual([2, 6]);
  });
});

describe('rewind', () => {
  const rewinding = () => new DivergenceHook({ action: 'rewind', snapshotSteps: 5, rateFactor: 0.1 });

  /** Its warm-up climbs to a rate that is too high. */
  const estimatorIn = (modelDir, sinks = []) =>
    new Estimator({
      modelDir,
      config: { saveCheckpointsSteps: 3, keepCheckpointMax: 2, threads: 1, sinks },
      modelFn({ features, labels }) {
        const loss = tf.losses.meanSquaredError(labels, tf.layers.dense({ units: 1, ...seeded(1) }).apply(features));
        const learningRate = (step) => tf.where(step.less(12), tf.scalar(0.1), tf.scalar(1e4));
        return { loss, trainOp: optimizers.sgd({ learningRate }).minimize(loss) };
      },
    });
  const input = () => batchesOf().repeat();

  test('returns to the older of the last two snapshots, with the input and a lower rate', async () => {
    const [modelDir, sink, seen] = [scratchFolder(), eventSink(), []];
    const hook = rewinding();
    const watcher = {
      beforeRun: () => ({ fetches: ['learning_rate', 'features'] }),
      afterRun: ({ globalStep }, { results: [rate, rows] }) => seen.push([globalStep, rate, rows.data[0]]),
    };
    const { loss } = await estimatorIn(modelDir, [sink]).train(input(), { maxSteps: 30, hooks: [hook, watcher] });
    const back = seen.findIndex(([step], index) => step !== index + 1);
    const [step, rate, feature] = seen[back];
    expect(hook.events[0]).toEqual({ step: back + 1, action: 'rewind' });
    expect([step - 1, feature]).toEqual([5 * Math.floor(back / 5) - 5, seen[step - 1][2]]);
    expect(rate).toBeCloseTo(0.01, 6);
    expect(seen.at(-1)[1]).toBeCloseTo(1e4 * 0.1 ** hook.events.length, 3);
    expect(loss).toBeLessThan(Number.POSITIVE_INFINITY);
    expect(sink.events[0]).toMatchObject({ step: step - 1, details: { step: back + 1, action: 'rewind' } });
    expect(readdirSync(join(modelDir, 'model.rewound'))).not.toEqual([]);
    expect((await new CheckpointFolder(join(modelDir, 'model.snapshots')).steps()).length).toBeLessThanOrEqual(4);
  });

  test('a run that is killed again and again ends as the unbroken one does', async () => {
    const [unbroken, broken, first] = [scratchFolder(), scratchFolder(), rewinding()];
    await estimatorIn(unbroken).train(input(), { maxSteps: 30, hooks: [first] });
    let [hook, result, kills] = [undefined, undefined, -1];
    for (; !result; kills++) {
      let runs = 0;
      hook = rewinding();
      const killer = { beforeRun: () => (++runs > 7 ? Promise.reject(new RangeError()) : undefined) };
      const call = estimatorIn(broken).train(input(), { maxSteps: 30, hooks: [hook, killer] });
      result = await call.catch((error) => expect(error).toBeInstanceOf(RangeError) && undefined);
    }
    expect(kills).toBeGreaterThan(4);
    expect(hook.events).toEqual(first.events);
    expect((await loadCheckpoint(broken)).weightsSha256()).toBe((await loadCheckpoint(unbroken)).weightsSha256());
  });

  test('under fit, a rewind to the start ends as a run with the lower rate does', async () => {
    const [rescued, calm] = [16, 0.125].map((rate) => mlp(tf.train.sgd(rate)));
    const hook = new DivergenceHook({ action: 'rewind', rateFactor: 1 / 128 });
    const args = { epochs: 8, shuffle: true };
    const history = await train(rescued, X, Y, { ...args, modelDir: scratchFolder(), hooks: [hook] });
    expect(history.history).toEqual((await train(calm, X, Y, args)).history);
    expect([hook.events.length, rescued.optimizer.learningRate]).toEqual([1, 0.125]);
    expect(weightsOf(rescued)).toEqual(weightsOf(calm));
  });

  test('needs a model folder', async () => {
    expect((await errorOf(train(mlp(), X, Y, { hooks: [rewinding()] }))).message).toMatch(/Give the run a modelDir/);
  });
});
