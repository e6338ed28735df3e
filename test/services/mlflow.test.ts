// The rules for repeated steps, keys and addresses, against the real server on both of its stores.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { decode } from 'fast-png';
import { AbortedError, MlflowSink, readRunLog } from 'hookstep';
import { afterEach, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { diagonal } from '../sinks/training.js';
import { scratchFolder } from '../support/folders.js';
import { captureLogs } from '../support/logs.js';
import { runLineJob } from './line-job.js';
import { startMlflow } from './logging-servers.js';

afterEach(() => vi.unstubAllEnvs());

const byKey = (entries = []) => Object.fromEntries(entries.map(({ key, value }) => [key, value]));
const pairsOf = ({ steps, values }) => steps.map((step, index) => [step, values[index]]);
const failAt = (step, error) => ({ afterRun: ({ globalStep }) => globalStep === step && Promise.reject(error) });

describe.each([
  ['SQL', 'sqlite:///mlflow.db'],
  ['file', './mlruns'],
])('on the %s store', (kind, store) => {
  let mlflow: Awaited<ReturnType<typeof startMlflow>>;
  const sinkFor = (experimentName, options = {}) =>
    new MlflowSink({ trackingUri: mlflow.uri, experimentName, ...options });

  beforeAll(async () => {
    const folder = mkdtempSync(join(tmpdir(), 'hookstep-mlflow-'));
    mlflow = await startMlflow(folder, store);
    return () => mlflow.stop().then(() => rmSync(folder, { recursive: true }));
  });

  /** Checks that the experiment has a superseded run, and a successor that agrees with the run log. */
  async function expectSuccessor(experiment, modelDir) {
    const [next, old, ...others] = await mlflow.runsOf(experiment);
    expect(byKey(old.data.tags)).toMatchObject({ superseded: 'true', 'hookstep.superseded_by': next.info.run_id });
    expect(byKey(next.data.tags)).toMatchObject({ 'hookstep.supersedes': old.info.run_id });
    expect([next.info.status, old.info.status === 'RUNNING', others]).toEqual(['FINISHED', false, []]);
    const { scalars, evaluations } = await readRunLog(modelDir);
    expect(await mlflow.history(next, 'watched')).toEqual(pairsOf(scalars.get('watched')));
    expect(await mlflow.history(next, 'eval/loss')).toEqual(
      evaluations.map(({ globalStep, metrics }) => [globalStep, metrics.loss]),
    );
    expect((await mlflow.artifact(next, 'export/best/model.safetensors')).length).toBeGreaterThan(0);
    return next;
  }

  test('a run that goes on with a lower rate leaves the diverged values to a superseded run', async () => {
    captureLogs();
    const job = { modelDir: scratchFolder(), maxSteps: 60, sinks: [sinkFor('diverged')] };
    const hooks = [failAt(38, new Error('diverged'))];
    await expect(runLineJob({ ...job, params: { learningRate: 1.5 }, hooks })).rejects.toThrow('diverged');
    await runLineJob({ ...job, params: { learningRate: 0.1 } });
    expect(byKey((await expectSuccessor('diverged', job.modelDir)).data.params)).toEqual({ learningRate: '0.1' });
  });

  test.each(['recovery', 'rewind'])('the same holds for a %s within one process', async (way) => {
    captureLogs();
    let [sessions, snapshot] = [0, undefined];
    const rewindOnce = {
      afterCreateSession: (session) => ++sessions === 2 && session.setLearningRate(0.001),
      async betweenRuns({ globalStep, session, rewindTo }) {
        if (globalStep === 12) snapshot = await session.snapshot();
        if (globalStep !== 38 || sessions > 1) return;
        const stored = async () => mlflow.history((await mlflow.runsOf(way))[0], 'watched');
        await vi.waitFor(async () => expect(await stored()).toHaveLength(7), { timeout: 60_000, interval: 250 });
        if (way === 'rewind') rewindTo(snapshot);
        throw new AbortedError('go back');
      },
    };
    const modelDir = scratchFolder();
    await runLineJob({ modelDir, maxSteps: 60, hooks: [rewindOnce], sinks: [sinkFor(way)] });
    await expectSuccessor(way, modelDir);
  });

  test('a fresh start in the same folder gets a run of its own, and leaves the old one whole', async () => {
    captureLogs();
    const job = { modelDir: scratchFolder(), maxSteps: 40, sinks: [sinkFor('restarted')] };
    const first = await runLineJob(job);
    const second = await runLineJob({ ...job, maxSteps: 20, params: { activation: 'tanh' }, ifChanged: 'restart' });
    const runs = await mlflow.runsOf('restarted');
    expect(await Promise.all(runs.map((run) => mlflow.history(run, 'watched')))).toEqual([second.losses, first.losses]);
    expect(runs.map(({ info, data }) => [info.status, byKey(data.tags).superseded])).toEqual(
      runs.map(() => ['FINISHED', undefined]),
    );
  });

  test('an exact repeat keeps the run, with NaN and infinite values too', async () => {
    const [logs, modelDir] = [captureLogs(), scratchFolder()];
    for (const [globalStep, last] of [
      [0, 6],
      [2, 8],
    ]) {
      const sink = sinkFor('repeated');
      sink.open({ mode: 'train', globalStep, modelDir });
      for (let step = globalStep + 1; step <= last; step++)
        sink.scalars(step, { x: step, wild: [0, Number.NaN, 1 / 0][step % 3] });
      await sink.close();
    }
    const [run, ...others] = await mlflow.runsOf('repeated');
    expect([await mlflow.history(run, 'x'), others, logs.warn]).toEqual([diagonal(8), [], []]);
    expect(await mlflow.history(run, 'wild')).toHaveLength(8);
  });

  test.each([
    ['global_step', 'global_step/sec', 'global_step_sec'],
    ['eval/loss', 'eval', 'eval_'],
  ])('%s and %s are both stored, once, also after a resume', async (first, second, substitute) => {
    captureLogs();
    const modelDir = scratchFolder();
    for (const [globalStep, last] of [
      [0, 4],
      [2, 6],
    ]) {
      const sink = sinkFor(substitute);
      sink.open({ mode: 'train', globalStep, modelDir });
      for (let step = globalStep + 1; step <= last; step++)
        sink.scalars(step, { a: step, [first]: step, [second]: step, z: step });
      await sink.close();
    }
    const [run] = await mlflow.runsOf(substitute);
    for (const key of ['a', first, kind === 'file' ? substitute : second, 'z']) {
      expect(await mlflow.history(run, key), key).toEqual(diagonal(6));
    }
  });

  test('MLFLOW_RUN_ID goes to the first job of a sweep, and stays with it', async () => {
    const experiment = await mlflow.call('experiments/create', { name: 'sweep' });
    const { run: named } = await mlflow.call('runs/create', { ...experiment, start_time: 1 });
    vi.stubEnv('MLFLOW_RUN_ID', named.info.run_id);
    const [first, second] = [scratchFolder(), scratchFolder()];
    for (const [modelDir, step] of [
      [first, 1],
      [second, 1],
      [first, 2],
    ]) {
      const sink = sinkFor('sweep');
      sink.open({ mode: 'train', globalStep: step - 1, modelDir });
      sink.scalars(step, { x: step });
      await sink.close();
    }
    const histories = (await mlflow.runsOf('sweep')).map((run) => mlflow.history(run, 'x'));
    expect(await Promise.all(histories)).toEqual([diagonal(1), diagonal(2)]);
  });

  test('an image becomes a PNG artifact', async () => {
    const sink = sinkFor('images');
    sink.image(3, 'samples/first', { shape: [1, 2, 1], data: Float32Array.of(0, 1) });
    await sink.close();
    const png = await mlflow.artifact((await mlflow.runsOf('images'))[0], 'images/samples/first/3.png');
    expect([...decode(png).data]).toEqual([0, 255]);
  });
});

test("a server's workspaces are used, and its check of the host name is explained", async () => {
  const logs = captureLogs();
  const flags = ['--enable-workspaces', '--allowed-hosts', '127.0.0.1:*'];
  const mlflow = await startMlflow(scratchFolder(), undefined, flags);
  onTestFinished(mlflow.stop);
  const post = async (path, body, workspace?) => {
    const headers = { 'content-type': 'application/json', ...(workspace && { 'x-mlflow-workspace': workspace }) };
    return (await fetch(`${mlflow.uri}/api/${path}`, { method: 'POST', headers, body: JSON.stringify(body) })).json();
  };
  await post('3.0/mlflow/workspaces', { name: 'team' });
  const logTo = async (trackingUri) => {
    const sink = new MlflowSink({ trackingUri, experimentName: 'ours' });
    sink.scalars(1, { x: 1 });
    sink.text(1, 'note', 'hello');
    await sink.close();
  };
  vi.stubEnv('MLFLOW_WORKSPACE', 'team');
  await logTo(mlflow.uri);
  const namesIn = async (workspace) =>
    ((await post('2.0/mlflow/experiments/search', { max_results: 9 }, workspace)).experiments ?? []).map(
      ({ name }) => name,
    );
  expect([(await namesIn('team')).includes('ours'), (await namesIn('default')).includes('ours'), logs.warn]).toEqual([
    true,
    false,
    [],
  ]);

  await logTo(mlflow.uri.replace('127.0.0.1', 'localhost'));
  expect(logs.warn).toEqual([expect.stringMatching(/Invalid Host header.*--allowed-hosts$/)]);
});
