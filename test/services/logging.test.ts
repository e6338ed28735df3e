import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import {
  GraphiteSink,
  LoggingTensorHook,
  LogVariablesInitHook,
  MlflowSink,
  NumParamsHook,
  readRunLog,
  StepsPerSecHook,
} from 'hookstep';
import { afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { diagonal, logStep } from '../sinks/training.js';
import { scratchFolder } from '../support/folders.js';
import { captureLogs } from '../support/logs.js';
import { runScript } from '../support/processes.js';
import { runLineJob } from './line-job.js';
import { startCarbon, startMlflow, startTensorBoard } from './logging-servers.js';

const READERS = ['Python', 'Rust'] as const;

/** These servers process what they were sent after a delay. */
const eventually = (check) => vi.waitFor(check, { timeout: 60_000, interval: 500 });
const stepsOf = (pairs) => pairs.map(([step]) => step);

let mlflow: Awaited<ReturnType<typeof startMlflow>>;

beforeAll(async () => {
  const folder = mkdtempSync(join(tmpdir(), 'hookstep-mlflow-'));
  mlflow = await startMlflow(folder);
  return async () => {
    await mlflow.stop();
    rmSync(folder, { recursive: true });
  };
});

afterEach(() => vi.unstubAllEnvs());

test("deepr's hooks log a run that MLflow, carbon and both of TensorBoard's readers give back", async () => {
  const [logs, modelDir] = [captureLogs(), scratchFolder()];
  const carbon = await startCarbon(scratchFolder());
  vi.stubEnv('MLFLOW_TRACKING_URI', mlflow.uri).stubEnv('MLFLOW_EXPERIMENT_NAME', 'deepr');
  vi.stubEnv('GRAPHITE_HOST', '127.0.0.1')
    .stubEnv('GRAPHITE_PORT', `${carbon.port}`)
    .stubEnv('GRAPHITE_PREFIX', 'jobs.demo');
  const everywhere = { name: 'train', useMlflow: true, useGraphite: true };
  let kernel: number[];
  const summaries = {
    afterCreateSession(session) {
      kernel = [...session.getVariable('line/kernel').data];
      session.writer.params({ rate: 0.01, optimizer: 'sgd', shuffled: false });
      session.writer.histogram(1, 'spread', [1, 2, 2, 4, Number.NaN]);
      session.writer.text(1, 'note', 'größer');
    },
  };
  const hooks = [
    new LoggingTensorHook({ tensors: ['loss'], everyNIter: 5, ...everywhere }),
    new StepsPerSecHook({ everyNSteps: 10, ...everywhere }),
    new NumParamsHook({ useMlflow: true }),
    new LogVariablesInitHook({ useMlflow: true }),
    summaries,
  ];
  const exact = [];
  const everyLoss = {
    beforeRun: () => ({ fetches: 'loss' }),
    afterRun: ({ globalStep }, { results }) => exact.push([globalStep, results]),
  };
  const { metrics } = await runLineJob({ modelDir, maxSteps: 40, hooks: [...hooks, everyLoss] });
  const logged = exact.filter(([step]) => step % 5 === 1);
  const averageNorm = (Math.abs(kernel[0]) + Math.abs(kernel[1])) / 2;
  expect(logs.warn).toEqual([]);

  const [run, ...others] = await mlflow.runsOf('deepr');
  expect([run.info.status, others]).toEqual(['FINISHED', []]);
  expect(await mlflow.history(run, 'train_loss')).toEqual(logged);
  expect(await mlflow.history(run, 'num_params_trainable')).toEqual([[0, 3]]);
  expect(await mlflow.history(run, 'line/kernel_init_average_norm')).toEqual([[0, expect.closeTo(averageNorm, 6)]]);
  expect(await mlflow.history(run, 'line/bias_init_num_zeros')).toEqual([[0, 1]]);
  const rates = await mlflow.history(run, 'train_steps_per_sec');
  expect(stepsOf(rates)).toEqual([11, 21, 31]);
  expect(await mlflow.history(run, 'train_examples_per_sec')).toEqual(
    rates.map(([step, rate]) => [step, expect.closeTo(8 * rate, 3)]),
  );

  await eventually(() => {
    expect(carbon.values('jobs.demo.train.loss').at(-1)).toBe(logged.at(-1)[1]);
    expect(carbon.values('jobs.demo.train.steps_per_sec').at(-1)).toBe(rates.at(-1)[1]);
  });

  for (const reader of READERS) {
    const { scalars, data } = await startTensorBoard(modelDir, reader);
    const json = async (...request) => (await data(...request)).json();
    await eventually(async () => {
      expect(await scalars('.', 'loss')).toEqual(logged);
      expect(await scalars('.', 'steps_per_sec')).toEqual(
        rates.map(([step, rate]) => [step, expect.closeTo(Math.fround(rate), 1)]),
      );
      expect(await scalars('.', 'num_params_trainable')).toEqual([[0, 3]]);
      expect(await scalars('.', 'line/kernel_init_average_norm')).toEqual([[0, expect.closeTo(averageNorm, 6)]]);
      expect((await scalars('eval', 'mae')).at(-1)).toEqual([40, expect.closeTo(metrics.mae, 6)]);
    });
    const [[, , buckets]] = await json('plugin/histograms/histograms', { run: '.', tag: 'spread' });
    expect([buckets[0][0], buckets.at(-1)[1], buckets.map(([, , count]) => count).filter(Boolean)]).toEqual([
      1,
      4,
      [1, 2, 1],
    ]);
    expect((await json('plugin/text/text', { run: '.', tag: 'note' }))[0].text).toContain('größer');
    expect(await (await data('plugin/graphs/graph', { run: '.' })).text()).toContain('name: "line/kernel"');
    const statuses = ['STATUS_UNKNOWN'];
    const { sessionGroups } = await json(
      'plugin/hparams/session_groups',
      {},
      { allowedStatuses: statuses, sliceSize: 1 },
    );
    expect(sessionGroups[0].hparams).toMatchObject({ rate: 0.01, optimizer: 'sgd', shuffled: false });
  }
});

test("after kill -9 and a resume, every log reads as an unbroken run's", async () => {
  const [unbrokenDir, modelDir] = [scratchFolder(), scratchFolder()];
  const unbroken = await runLineJob({ modelDir: unbrokenDir, maxSteps: 100 });
  const killed = await runScript('test/services/killed-job.ts', [modelDir, mlflow.uri, 'resumed']);
  expect(killed.signal, killed.stderr).toBe('SIGKILL');
  expect((await readRunLog(modelDir)).scalars.get('watched').steps.at(-1)).toBe(55);
  const sinks = [new MlflowSink({ trackingUri: mlflow.uri, experimentName: 'resumed' })];
  expect((await runLineJob({ modelDir, maxSteps: 100, sinks })).losses[0][0]).toBe(45);

  const [log, unbrokenLog] = [await readRunLog(modelDir), await readRunLog(unbrokenDir)];
  for (const part of ['evaluations', 'checkpoints', 'exports', 'outcome']) expect(log[part]).toEqual(unbrokenLog[part]);
  expect(log.scalars.get('watched')).toEqual(unbrokenLog.scalars.get('watched'));

  const [run, ...others] = await mlflow.runsOf('resumed');
  expect([run.info.status, others]).toEqual(['FINISHED', []]);
  expect(await mlflow.history(run, 'watched')).toEqual(unbroken.losses);
  expect(stepsOf(await mlflow.history(run, 'eval/loss'))).toEqual([20, 40, 60, 80, 100]);
  const exported = join(modelDir, log.exports.at(-1).path);
  expect(readdirSync(exported).length).toBeGreaterThan(0);
  for (const file of readdirSync(exported)) {
    expect(await mlflow.artifact(run, `export/best/${file}`)).toEqual(readFileSync(join(exported, file)));
  }

  for (const reader of READERS) {
    const { scalars } = await startTensorBoard(modelDir, reader);
    await eventually(async () => {
      expect(await scalars('.', 'watched')).toEqual(unbroken.losses);
      expect(stepsOf(await scalars('eval', 'loss'))).toEqual([20, 40, 60, 80, 100]);
    });
  }
});

describe('MLflow', () => {
  const sinkFor = (experimentName, options = {}) =>
    new MlflowSink({ trackingUri: mlflow.uri, experimentName, ...options });

  test('loses no point when it is stopped and restarted in mid-run', async () => {
    const logs = captureLogs();
    const storedPoints = async () => mlflow.history((await mlflow.runsOf('outage'))[0], 'x');
    const outage = {
      async betweenRuns({ globalStep }) {
        if (globalStep === 50)
          await eventually(async () => expect(await storedPoints()).toHaveLength(50)).then(mlflow.stop);
        if (globalStep !== 150) return;
        await eventually(() => expect(logs.info).toContainEqual(expect.stringContaining('without waiting for MLflow')));
        await mlflow.restart();
      },
    };
    await runLineJob({
      modelDir: scratchFolder(),
      maxSteps: 200,
      hooks: [logStep, outage],
      sinks: [sinkFor('outage')],
    });
    expect(await storedPoints()).toEqual(diagonal(200));
    expect((await mlflow.runsOf('outage')).map(({ info }) => info.status)).toEqual(['FINISHED']);
    expect(logs.warn).toEqual([]);
  });

  test('takes awkward keys, values and parameters', async () => {
    const logs = captureLogs();
    const names = [
      'recall@5',
      'f(x)=[1,2]%',
      '/a',
      'b/',
      'c//d',
      'e/../f',
      '..g',
      '.',
      'h\ni',
      'ü'.repeat(300),
      'größe 大:1',
    ];
    const sink = sinkFor('awkward', { tags: { team: 7 }, runName: 'odd one' });
    sink.params({ rate: 3, long: 'x'.repeat(7000), flag: true });
    sink.scalars(1, { ...Object.fromEntries(names.map((name) => [name, 1])), wild: Number.NaN });
    sink.scalars(2, { wild: Number.POSITIVE_INFINITY });
    await sink.close();

    const [run] = await mlflow.runsOf('awkward');
    expect(run.data.metrics).toHaveLength(names.length + 1);
    expect(await mlflow.history(run, 'wild')).toEqual([
      [1, Number.NaN],
      [2, Number.MAX_VALUE],
    ]);
    expect(run.data.params).toEqual(
      expect.arrayContaining([
        { key: 'rate', value: '3' },
        { key: 'flag', value: 'true' },
      ]),
    );
    expect([run.info.run_name, run.data.tags]).toEqual([
      'odd one',
      expect.arrayContaining([{ key: 'team', value: '7' }]),
    ]);
    expect(logs.warn).toEqual(names.slice(0, -1).map(() => expect.stringContaining('so it is sent as')));

    vi.stubEnv('MLFLOW_RUN_ID', run.info.run_id);
    const again = sinkFor(undefined);
    again.params({ rate: 4 });
    again.scalars(3, { later: 1 });
    await again.close();
    expect(await mlflow.history(run, 'later')).toEqual([[3, 1]]);
    expect(logs.warn.at(-1)).toContain('"rate"');
  });

  test('names an experiment that was deleted', async () => {
    const logs = captureLogs();
    await mlflow.call('experiments/delete', await mlflow.call('experiments/create', { name: 'gone' }));
    const sink = sinkFor('gone');
    sink.scalars(1, { x: 1 });
    await sink.close();
    expect(logs.warn).toEqual([expect.stringMatching(/^Dropped 1 point .*"gone" is deleted/)]);
  });
});

test('carbon stores an awkward name as one series under the prefix', async () => {
  const carbon = await startCarbon(scratchFolder());
  const sink = new GraphiteSink({ host: '127.0.0.1', port: carbon.port, prefix: 'p' });
  sink.scalars(1, { 'a b\nforged 9 -1': 1, '../../up': 2, 'tag;k=v': 3, 'größe.': 1e-7 });
  await sink.close();
  const series = ['p.a_b_forged_9_-1', 'p.up', 'p.tag_k=v', 'p.größe'];
  await eventually(() => expect(series.map((path) => carbon.values(path))).toEqual([[1], [2], [3], [1e-7]]));
  expect(readdirSync(carbon.whisperFolder)).toEqual(['p']);
});
