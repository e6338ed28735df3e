import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import {
  AbortedError,
  assignAdd,
  DataLossError,
  DivergenceHook,
  defineGraph,
  evaluationsOf,
  globalStep,
  loadCheckpoint,
  MonitoredTrainingSession,
  optimizers,
  readRunLog,
  stopIfNoDecreaseHook,
  UnsupportedVersionError,
  variable,
} from 'hookstep';
import { BackupAndRestore, fit, ReduceLROnPlateau } from 'hookstep/keras';
import { describe, expect, test, vi } from 'vitest';
import { parseCommand } from '../../src/steering/command.js';
import { scratchFolder } from '../support/folders.js';
import { projectRoot } from '../support/processes.js';
import { estimatorIn, failAt, holdAt, JOBS, rows, steer } from './jobs.js';

const weightsIn = async (modelDir) => (await loadCheckpoint(modelDir)).weightsSha256();
const commandsIn = async (modelDir) =>
  (await readRunLog(modelDir)).events.map(({ globalStep, details }) => [globalStep, details.action]);
const setRateAt = (step, rate) => ({
  name: 'setRateAt',
  betweenRuns: ({ globalStep, session }) => globalStep === step && session.setLearningRate(rate),
});
const rateAt = (step, rate) =>
  holdAt(step, async (send) => {
    await send('rate', rate);
    await send('continue');
  });

describe.each(Object.entries(JOBS))('under %s', (_name, job) => {
  const weightsAfter = async (options) => {
    const modelDir = scratchFolder();
    await job(modelDir, options);
    return weightsIn(modelDir);
  };

  test('a held run saves, evaluates, watches and refuses, and ends with the bits of one that got no command', async () => {
    const modelDir = scratchFolder();
    const evaluated = [];
    const listener = { afterEvaluation: (_context, { globalStep }) => evaluated.push(globalStep) };
    const held = holdAt(13, async (send) => {
      const answers = await Promise.all([
        send('save'),
        send('evaluate'),
        send('watch', 'loss'),
        send('watch', 'hidden/kernel'),
        send('watch', 'hidden/output'),
        send('watch', 'gradients/head/kernel'),
      ]);
      const refusals = await Promise.all([send('watch', 'hidden/kernal'), send('unwatch', 'head/bias')]);
      const wasSaved = existsSync(join(modelDir, 'model.ckpt-13.safetensors'));
      return { answers: [...answers, await send('continue')], refusals, wasSaved };
    });
    await job(modelDir, { hooks: [held, listener] });
    const { answers, refusals, wasSaved } = await held.finished;
    expect(answers.map(({ step }) => step)).toEqual(Array(7).fill(13));
    expect(answers[1].message).toMatch(/^Evaluated "eval": loss \d/);
    expect(refusals.map(({ message }) => message)).toEqual([
      expect.stringContaining('Did you mean "hidden/kernel"?'),
      expect.stringContaining('is not being watched'),
    ]);
    expect([wasSaved, evaluated]).toEqual([true, [10, 20, 30, 40]]);
    expect(await weightsIn(modelDir)).toBe(await weightsAfter());

    const log = await readRunLog(modelDir);
    expect(log.evaluations.filter(({ isOnDemand }) => isOnDemand)).toMatchObject([{ name: 'eval', globalStep: 13 }]);
    expect(log.scalars.get('watch/loss').steps[0]).toBe(14);
    expect(log.media.histogram.get('watch/hidden/kernel').steps.slice(0, 2)).toEqual([13, 14]);
    expect(log.media.histogram.get('watch/hidden/output').steps[0]).toBe(14);
    expect(await commandsIn(modelDir)).toHaveLength(8);
    expect(readdirSync(modelDir).filter((name) => name.startsWith('command-'))).toEqual([]);
  });

  test.each([
    ['before the step of the command', 13, 17],
    ['of the step of the command', 20, 25],
    ['after the command', 13, 25],
  ])('a rate holds in a resume from a checkpoint %s', async (_when, step, killedAt) => {
    const modelDir = scratchFolder();
    await expect(job(modelDir, { hooks: [rateAt(step, 0.05), failAt(killedAt)] })).rejects.toThrow('killed');
    await job(modelDir);
    expect(await weightsIn(modelDir)).toBe(await weightsAfter({ hooks: [setRateAt(step, 0.05)] }));
    expect((await commandsIn(modelDir)).filter(([, action]) => action === 'rate')).toEqual([[step, 'rate']]);
  });

  test('a steered run that failed, was stopped and went on equals its replay', async () => {
    const modelDir = scratchFolder();
    const stop = holdAt(26, (send) => send('stop'));
    await expect(job(modelDir, { hooks: [rateAt(13, 0.05), failAt(17)] })).rejects.toThrow('killed');
    await job(modelDir, { hooks: [stop] });
    await job(modelDir, { hooks: [rateAt(33, 0.002)] });
    const rates = [];
    const look = {
      beforeRun: () => ({ fetches: 'learning_rate' }),
      afterRun: (_context, { results }) => rates.push(results),
    };
    const { replayed } = await job(modelDir, { replay: { from: 1, to: 40, hooks: [look] } });
    expect(replayed.weightsSha256()).toBe(await weightsIn(modelDir));
    expect([12, 13, 32, 33].map((index) => rates[index])).toEqual([0.01, 0.05, 0.05, 0.002].map(Math.fround));
  });

  test('a stop is a clean finish, and a later call trains on', async () => {
    const modelDir = scratchFolder();
    const ended = vi.fn();
    const { stopReason } = await job(modelDir, { hooks: [holdAt(13, (send) => send('stop')), { end: ended }] });
    expect([stopReason.message, ended.mock.calls.length]).toEqual(['stopped by a command', 1]);
    expect((await readRunLog(modelDir)).outcome).toMatchObject({ status: 'finished', globalStep: 13 });
    await job(modelDir);
    expect(await weightsIn(modelDir)).toBe(await weightsAfter());
  });

  test('a stop that a kill interrupted is applied again', async () => {
    const modelDir = scratchFolder();
    const hooks = [holdAt(13, (send) => send('stop')), { end: () => Promise.reject(new Error('killed')) }];
    await expect(job(modelDir, { hooks })).rejects.toThrow('killed');
    await job(modelDir);
    expect((await loadCheckpoint(modelDir)).globalStep).toBe(13);
  });

  test('an edited rate overrides a recorded command that the resumed run has not reached', async () => {
    const [modelDir, unsteered] = [scratchFolder(), scratchFolder()];
    await expect(job(modelDir, { hooks: [rateAt(13, 0.9), failAt(17)] })).rejects.toThrow('killed');
    await expect(job(unsteered, { hooks: [failAt(17)] })).rejects.toThrow('killed');
    for (const folder of [modelDir, unsteered]) await job(folder, { learningRate: 0.02 });
    expect(await weightsIn(modelDir)).toBe(await weightsIn(unsteered));
  });
});

test('a stop runs the final evaluation and export, and an evaluate command does not affect patience', async () => {
  const modelDir = scratchFolder();
  const patience = stopIfNoDecreaseHook({ metricName: 'loss', maxStepsWithoutDecrease: 1 });
  const held = holdAt(13, async (send) => [await send('evaluate'), await send('evaluate'), await send('stop')]);
  const { stopReason } = await JOBS.trainAndEvaluate(modelDir, { hooks: [held, patience] });
  const history = evaluationsOf(await loadCheckpoint(modelDir));
  expect([stopReason.message, history.map(({ globalStep }) => globalStep)]).toEqual(['stopped by a command', [10, 13]]);
  const { evaluations, exports } = await readRunLog(modelDir);
  expect([evaluations.at(-1).isOnDemand, exports.at(-1).globalStep]).toEqual([undefined, 13]);
});

test('a recovery repeats a rate, and a new rate replaces one that a resumed run has not reached', async () => {
  const [modelDir, expected] = [scratchFolder(), scratchFolder()];
  let hasAborted = false;
  const abortOnce = {
    afterRun({ globalStep }) {
      if (globalStep !== 18 || hasAborted) return;
      hasAborted = true;
      throw new AbortedError('once');
    },
  };
  cpSync(join(projectRoot, 'test/fixtures/commands-v1'), modelDir, { recursive: true });
  await JOBS.trainAndEvaluate(modelDir, { hooks: [abortOnce, rateAt(22, 0.002)] });
  await JOBS.trainAndEvaluate(expected, { hooks: [setRateAt(15, 0.05), setRateAt(22, 0.002)] });
  expect(await weightsIn(modelDir)).toBe(await weightsIn(expected));
  expect(JSON.parse(readFileSync(join(modelDir, 'commands.json'), 'utf8'))).toEqual({
    version: 1,
    commands: [
      { step: 15, action: 'rate', value: 0.05 },
      { step: 22, action: 'rate', value: 0.002 },
    ],
    watched: ['loss', 'gone/output'],
  });
  expect((await readRunLog(modelDir)).scalars.has('watch/loss')).toBe(true);
});

test('a rewind drops the rate that made the run diverge', async () => {
  const modelDir = scratchFolder();
  const guard = new DivergenceHook({ action: 'rewind', snapshotSteps: 10 });
  let hasSteered = false;
  const held = rateAt(23, 1e30);
  const once = {
    async afterRun(context) {
      if (hasSteered || context.globalStep !== 23) return;
      hasSteered = true;
      await held.afterRun(context);
    },
  };
  expect((await JOBS.trainAndEvaluate(modelDir, { hooks: [guard, once] })).globalStep).toBe(40);
  expect(guard.events).toHaveLength(1);
  expect(JSON.parse(readFileSync(join(modelDir, 'commands.json'), 'utf8')).commands).toEqual([]);
});

test("fit's plateau rule goes on from a rate that a command set", async () => {
  const plateau = new ReduceLROnPlateau({ monitor: 'loss', factor: 0.5, patience: 1, minDelta: 1e9 });
  const rates = [];
  const record = {
    onEpochBegin() {
      rates.push(plateau.model.optimizer.learningRate);
    },
  };
  await JOBS.fit(scratchFolder(), { hooks: [rateAt(23, 0.25)], callbacks: [plateau, record] });
  expect(rates).toEqual([0.01, 0.01, 0.005, 0.125]);
});

test("an evaluate command leaves a stateful layer's state unchanged", async () => {
  const weightsAfter = async (hooks) => {
    const seeded = { kernelInitializer: 'ones', recurrentInitializer: 'ones' };
    const model = tf.sequential({
      layers: [tf.layers.simpleRNN({ name: 'rnn', units: 1, stateful: true, batchInputShape: [2, 1, 1], ...seeded })],
    });
    model.compile({ optimizer: 'sgd', loss: 'meanSquaredError' });
    const [x, y, modelDir] = [tf.linspace(-1, 1, 8).reshape([8, 1, 1]), tf.zeros([8, 1]), scratchFolder()];
    await fit(model, x, y, {
      modelDir,
      batchSize: 2,
      shuffle: false,
      validationData: [x, y],
      verbose: 0,
      callbacks: hooks,
    });
    return weightsIn(modelDir);
  };
  const held = holdAt(1, async (send) => [await send('evaluate'), await send('continue')]);
  expect(await weightsAfter([held])).toBe(await weightsAfter([]));
  expect((await held.finished)[0].message).toContain('Evaluated');
});

test('a backup that is removed at the end of its run takes the record of commands with it', async () => {
  const backupDir = scratchFolder();
  cpSync(join(projectRoot, 'test/fixtures/commands-v1'), backupDir, { recursive: true });
  const { stopReason } = await JOBS.fit(undefined, { callbacks: [new BackupAndRestore({ backupDir })] });
  expect([stopReason.message, existsSync(backupDir)]).toEqual(['stopped by a command', false]);
});

test('a pause ends a hold, and the next call is not held', async () => {
  const modelDir = scratchFolder();
  let coordinator;
  const keep = {
    afterCreateSession(_session, given) {
      coordinator = given;
    },
  };
  const hooks = [keep, holdAt(13, () => coordinator.requestPause('enough'))];
  expect(await JOBS.trainAndEvaluate(modelDir, { hooks })).toMatchObject({
    globalStep: 13,
    stopReason: { kind: 'signal' },
  });
  expect((await loadCheckpoint(modelDir)).globalStep).toBe(13);
  expect((await JOBS.trainAndEvaluate(modelDir)).globalStep).toBe(40);
});

describe('refusals', () => {
  test.each([
    ['rate', '0', /positive number/],
    ['rate', '-1', /positive number/],
    ['rate', '0,001', /such as 0\.001 or 1e-3, but got "0,001"/],
    ['rate', '0x10', /positive number/],
    ['rate', 'Infinity', /positive number/],
    ['rate', '1e-60', /float32/],
    ['rate', undefined, /positive number/],
    ['watch', ' ', /needs the name of a tensor/],
    ['hold', 'on', /takes no value/],
    ['contine', undefined, /Did you mean "continue"\?/],
  ])('%s %s is refused with the reason', (action, value, reason) => {
    expect(() => parseCommand({ action, value })).toThrow(reason);
  });

  test('a folder without a live run is named in the error', async () => {
    const modelDir = scratchFolder();
    expect((await steer(modelDir, 'hold')).message).toContain('No run is live in');
    expect((await steer(join(modelDir, 'nothing'), 'hold')).message).toContain('There is no folder');
    expect(readdirSync(modelDir)).toEqual([]);
  });

  test('a damaged command gets its reason, one to an earlier run is dropped, and the run goes on', async () => {
    const modelDir = scratchFolder();
    writeFileSync(join(modelDir, 'command-1.sent'), '{"to":"an earlier lock","command":{"action":"stop"}}');
    const held = holdAt(3, async (send) => {
      writeFileSync(join(modelDir, 'command-2.sent'), '{"to":');
      return [await send('evaluate'), await send('continue')];
    });
    const { globalStep } = await estimatorIn(modelDir).train(() => rows().batch(4), { hooks: [held] });
    expect([globalStep, (await held.finished)[0].message]).toEqual([
      10,
      expect.stringContaining('nothing to evaluate'),
    ]);
    expect(readdirSync(modelDir).filter((name) => name.startsWith('command-'))).toEqual(['command-2.answer']);
    expect(readFileSync(join(modelDir, 'command-2.answer'), 'utf8')).toContain('damaged');
  });

  test('a manually driven session takes commands, but no rate without an optimizer', async () => {
    const graph = defineGraph({}, () => ({ train: assignAdd(globalStep(), 1) }));
    const held = holdAt(2, async (send) => [await send('rate', 0.1), await send('stop')]);
    await MonitoredTrainingSession.use({ graph, checkpointDir: scratchFolder(), hooks: [held] }, async (session) => {
      while (!session.shouldStop()) await session.run(graph.outputs.train);
    });
    expect(await held.finished).toMatchObject([{ message: expect.stringContaining('no optimizer') }, { step: 2 }]);
  });

  test("a manually driven session's replay repeats its commands", async () => {
    const checkpointDir = scratchFolder();
    const graph = defineGraph({}, () => {
      const loss = variable('weight', () => tf.scalar(1)).square();
      return { loss, train: optimizers.sgd({ learningRate: 0.01 }).minimize(loss) };
    });
    const lossesWith = (options) =>
      MonitoredTrainingSession.use({ graph, checkpointDir, ...options }, async (session) => {
        const losses = [];
        while (!session.shouldStop() && losses.length < 6) losses.push((await session.run(graph.outputs)).loss);
        return losses;
      });
    const steered = await lossesWith({ hooks: [rateAt(2, 0.25)] });
    expect(steered[3] / steered[2]).toBeCloseTo(0.25, 6);
    expect(await lossesWith({ replay: { from: 1, to: 6 } })).toEqual(steered);
  });

  test.each([
    ['{"version":1,"commands":[{"step":1,"action":"rate"', DataLossError],
    ['{"version":1,"commands":[{"step":1,"action":"rate","value":-1}],"watched":[]}', DataLossError],
    ['{"version":2}', UnsupportedVersionError],
  ])('the record %s stops a call before it trains', async (text, error) => {
    const modelDir = scratchFolder();
    writeFileSync(join(modelDir, 'commands.json'), text);
    await expect(JOBS.trainAndEvaluate(modelDir)).rejects.toThrow(error);
  });
});
