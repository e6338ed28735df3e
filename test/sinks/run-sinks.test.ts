import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  AbortedError,
  LoggingTensorHook,
  MemorySink,
  MlflowSink,
  readRunLog,
  SinkHook,
  TensorBoardSink,
} from 'hookstep';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { RunSinks } from '../../src/sinks/run-sinks.js';
import { scratchFolder } from '../support/folders.js';
import { captureLogs } from '../support/logs.js';
import { carbonStandIn, mlflowStandIn } from './stand-ins.js';
import { diagonal, logStep, train } from './training.js';

afterEach(() => {
  vi.unstubAllEnvs();
  vi.useRealTimers();
});

const FINISHED = { status: 'finished', message: '' };
const pairsOf = ({ points }) => points.map(({ step, value }) => [step, value]);
const eventFilesIn = (folder) => readdirSync(folder).filter((name) => name.includes('tfevents'));

describe("a user's sink", () => {
  test('needs only one method, and gets evaluations under a prefix', async () => {
    const heard = [];
    const evaluation = { name: 'holdout', globalStep: 1, metrics: { loss: 3, global_step: 1 }, directions: {} };
    const hook = {
      afterRun: ({ writer }) => writer.text(1, 'note', 'passed over'),
      betweenRuns: (context) => context.announceEvaluation(evaluation),
    };
    await train({ steps: 1, hooks: [logStep, hook], sinks: [{ scalars: (...args) => heard.push(args) }] });
    expect(heard).toEqual([
      [1, { x: 1 }],
      [1, { 'eval_holdout/loss': 3 }],
    ]);
  });

  test('is refused if it has no method that would ever be called', () => {
    expect(() => new SinkHook({ sinks: [{ scalar() {} }] })).toThrow(/"sinks" must be .*scalars/);
  });

  test.each([
    ['throws', () => JSON.parse('{')],
    ['rejects', async () => JSON.parse('{')],
  ])('that %s causes one warning, and does not affect the other sinks', async (_how, scalars) => {
    const logs = captureLogs();
    const memory = new MemorySink();
    await train({ steps: 5, hooks: [logStep], sinks: [{ name: 'Flaky', scalars }, memory] });
    expect(pairsOf(memory)).toEqual(diagonal(5));
    expect(logs.warn).toEqual([expect.stringMatching(/^5 calls to Flaky failed.*JSON/)]);
  });

  test('that opens slowly still receives everything, in order', async () => {
    const heard = [];
    const open = () => new Promise((resolve) => setTimeout(() => resolve(heard.push('open')), 20));
    await train({
      steps: 2,
      hooks: [logStep],
      sinks: [{ open, scalars: (step) => heard.push(step), close: () => heard.push('close') }],
    });
    expect(heard).toEqual(['open', 1, 2, 'close']);
  });

  test('that never closes is abandoned within ten seconds', async () => {
    const logs = captureLogs();
    vi.useFakeTimers();
    const sinks = new RunSinks({ sinks: [{ scalars() {}, close: () => new Promise(() => {}) }] });
    sinks.open({ mode: 'train', globalStep: 0 });
    const closed = sinks.close(FINISHED);
    await vi.advanceTimersByTimeAsync(9999);
    await closed;
    expect(logs.warn).toEqual([expect.stringContaining('had not finished')]);
  });

  test('stays open through an evaluation that is made within training', async () => {
    const [modelDir, sink] = [scratchFolder(), { open: vi.fn(), scalars() {}, close: vi.fn() }];
    const [outer, inner] = [0, 1].map(() => new RunSinks({ modelDir, sinks: [sink] }));
    outer.open({ mode: 'train', globalStep: 0 });
    inner.open({ mode: 'eval', globalStep: 0 });
    await inner.close(FINISHED);
    expect(sink.close).not.toHaveBeenCalled();
    await outer.close(FINISHED);
    expect([sink.open.mock.calls.length, sink.close.mock.calls.length]).toEqual([1, 1]);
  });
});

test('a value that is not a number gets one warning, and does not affect the other values', async () => {
  const logs = captureLogs();
  const memory = new MemorySink();
  const afterRun = ({ globalStep, writer }) => writer.scalars(globalStep, { x: globalStep, label: 'cat' });
  await train({ steps: 3, hooks: [{ afterRun }], sinks: [memory] });
  expect(pairsOf(memory)).toEqual(diagonal(3));
  expect(logs.warn).toEqual([expect.stringMatching(/"label".*"cat"/)]);
});

test.each([
  [(writer) => writer.scalars('loss', 0.5), /A step must be a whole number, but got "loss"/],
  [(writer) => writer.scalars(1, 0.5), /A set of scalars must be an object, but got 0.5/],
  [(writer) => writer.histogram(1, 'w', [[1], [2]]), /"w" must be a fetched Value or a flat list/],
  [(writer) => writer.params('rate'), /A set of parameters must be an object/],
])('a mistake in a call to the writer gets one warning (%#)', (slip, message) => {
  const [logs, { writer }] = [captureLogs(), new RunSinks()];
  slip(writer);
  slip(writer);
  expect(logs.warn).toEqual([expect.stringMatching(message)]);
});

test('a sink that opens later gets a histogram as it was when it was logged', () => {
  const [memory, reused] = [new MemorySink(), Float32Array.of(1)];
  const sinks = new RunSinks({ sinks: [memory] });
  sinks.writer.histogram(1, 'w', reused);
  reused[0] = 2;
  sinks.open({ mode: 'train', globalStep: 0 });
  expect(memory.histograms).toEqual([{ step: 1, tag: 'w', values: [1] }]);
});

test("an evaluation's running totals are left out of its curve", async () => {
  const memory = new MemorySink();
  const sinks = new RunSinks({ sinks: [memory] });
  sinks.open({ mode: 'eval', globalStep: 5 });
  for (const loss of [9, 8]) sinks.evaluationWriter('').scalars(5, { loss, extra: loss });
  sinks.evaluation({ name: '', globalStep: 5, metrics: { loss: 7 } });
  await sinks.close(FINISHED);
  expect(memory.points).toEqual([
    { step: 5, tag: 'eval/extra', value: 8 },
    { step: 5, tag: 'eval/loss', value: 7 },
  ]);
});

describe('the model folder', () => {
  test('gets the stop reason, and where the time went', async () => {
    const modelDir = scratchFolder();
    const stopper = {
      name: 'stopper',
      afterRun: ({ globalStep, requestStop }) => globalStep === 4 && requestStop('enough'),
    };
    const vitals = vi.fn();
    await train({ steps: 9, hooks: [stopper], modelDir, sinks: [{ vitals, scalars() {} }] });
    expect((await readRunLog(modelDir)).outcome).toEqual({ status: 'finished', message: 'enough', globalStep: 4 });
    const { globalStep, msPerStep } = vitals.mock.lastCall[0];
    expect(globalStep).toBe(4);
    expect(Object.keys(msPerStep)).toEqual(expect.arrayContaining(['engine', 'hook:stopper']));
  });

  test('holds every point by the time that a checkpoint is taken', async () => {
    const modelDir = scratchFolder();
    const onDisk = [];
    const betweenRuns = async ({ session }) => {
      await session.snapshot();
      onDisk.push(readFileSync(join(modelDir, 'run-log.json-seq'), 'utf8').match(/"scalars"/g).length);
    };
    await train({ steps: 3, hooks: [logStep, { betweenRuns }], modelDir });
    expect(onDisk).toEqual([1, 2, 3]);
  });

  test('forgets the steps that a recovery undoes', async () => {
    const modelDir = scratchFolder();
    const faults = [new AbortedError('a peer went away')];
    const afterRun = ({ globalStep, writer }) => {
      writer.scalars(globalStep, faults.length > 0 ? { lost: 1 } : { kept: 1 });
      if (globalStep === 3 && faults.length > 0) throw faults.pop();
    };
    await train({ steps: 4, hooks: [{ afterRun }], modelDir, clock: { now: () => 0, sleep() {} } });
    expect([...(await readRunLog(modelDir)).scalars.keys()]).toEqual(['kept']);
  });

  test('gets one event file for each start, which sorts last', async () => {
    const modelDir = scratchFolder();
    writeFileSync(join(modelDir, 'events.out.tfevents.9000000000.zzz'), '');
    const second = new TensorBoardSink({ logDir: `${modelDir}/.` });
    const hook = { afterRun: () => second.scalars(1, { shared: 1 }), close: () => second.close() };
    await train({ steps: 1, hooks: [hook], modelDir });
    await train({ steps: 1, modelDir });
    expect(eventFilesIn(modelDir).map((name) => name.split('.')[3])).toEqual([
      '9000000000',
      '9000000001',
      '9000000002',
    ]);
  });

  test('that cannot be written to causes warnings, but does not end the run', async () => {
    const logs = captureLogs();
    const [file, memory] = [join(scratchFolder(), 'file'), new MemorySink()];
    writeFileSync(file, '');
    await train({ steps: 2, hooks: [logStep], modelDir: join(file, 'run'), sinks: [memory] });
    expect(pairsOf(memory)).toEqual(diagonal(2));
    expect(logs.warn).toEqual([
      expect.stringMatching(/run log.*ENOTDIR/),
      expect.stringMatching(/TensorBoard.*ENOTDIR/),
    ]);
  });
});

describe('writer.to', () => {
  const hook = {
    afterRun({ writer, globalStep }) {
      writer.to('mlflow').scalars(globalStep, { only: 1 });
      writer.except('mlflow').scalars(globalStep, { others: 1 });
    },
  };

  test("reaches one server's sink, and writer.except reaches the rest", async () => {
    const sinks = [new MemorySink({ outlet: 'mlflow' }), new MemorySink({ outlet: 'graphite' }), new MemorySink()];
    await train({ steps: 1, hooks: [hook], sinks });
    expect(sinks.map(({ points }) => points.map(({ tag }) => tag))).toEqual([['only'], ['others'], ['others']]);
  });

  test("opens and closes the environment's server in a session with the user's own writer", async () => {
    const [mlflow, writer] = [await mlflowStandIn(), new MemorySink()];
    vi.stubEnv('MLFLOW_TRACKING_URI', mlflow.uri);
    await train({ steps: 1, hooks: [hook], writer });
    expect([mlflow.points('only'), mlflow.runs[0].info.status]).toEqual([[[1, 1]], 'FINISHED']);
    expect([writer.points.map(({ tag }) => tag), writer.outcome]).toEqual([['others'], undefined]);
  });

  test('refuses an unknown server', () => {
    expect(() => new RunSinks().writer.to('wandb')).toThrow(/mlflow.*graphite.*wandb/);
  });
});

describe('useMlflow and useGraphite', () => {
  const logLoss = (options) => new LoggingTensorHook({ tensors: { 'loss:0': 'loss' }, everyNIter: 1, ...options });

  test.each([[undefined], [[new MemorySink()]]])('share one run, and send nothing else (sinks: %j)', async (sinks) => {
    const [mlflow, carbon] = [await mlflowStandIn(), await carbonStandIn()];
    vi.stubEnv('MLFLOW_TRACKING_URI', mlflow.uri)
      .stubEnv('GRAPHITE_HOST', carbon.host)
      .stubEnv('GRAPHITE_PORT', `${carbon.port}`);
    const hooks = [
      logLoss({ name: 'a', useMlflow: true }),
      logLoss({ name: 'b', useMlflow: true, useGraphite: true }),
      logStep,
    ];
    await train({ steps: 2, hooks, sinks });
    expect(mlflow.runs.map(({ info }) => info.status)).toEqual(['FINISHED']);
    expect(['a_loss-0', 'b_loss-0', 'x'].map(mlflow.points)).toEqual([
      [
        [1, 0],
        [2, 10],
      ],
      [
        [1, 0],
        [2, 10],
      ],
      [],
    ]);
    expect(new Set(carbon.lines.map((line) => line.split(' ')[0]))).toEqual(new Set(['b.loss:0']));
  });

  test("use the run's own sink, and send no point twice", async () => {
    const mlflow = await mlflowStandIn();
    const hooks = [{ tensors: ['loss'], useMlflow: true }, { tensors: ['loss'] }].map(logLoss);
    await train({ steps: 2, hooks, sinks: [new MlflowSink({ trackingUri: mlflow.uri })] });
    expect(mlflow.runs).toHaveLength(1);
    expect(mlflow.points('loss')).toEqual([
      [1, 0],
      [2, 10],
    ]);
  });

  test.each([
    ['useMlflow', 'MLFLOW_TRACKING_URI'],
    ['useGraphite', 'GRAPHITE_HOST'],
  ])('%s without an address is an error before the first step', async (option, variable) => {
    vi.stubEnv(variable, '');
    const beforeRun = vi.fn();
    await expect(train({ steps: 1, hooks: [{ beforeRun }, logLoss({ [option]: true })] })).rejects.toThrow(variable);
    expect(beforeRun).not.toHaveBeenCalled();
    expect(() => new RunSinks().checkOutlets([logLoss({ [option]: true })])).toThrow(variable);
  });
});
