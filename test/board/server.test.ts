import { once } from 'node:events';
import { appendFileSync, cpSync, mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { logRange, logTicks } from '../../src/board/page/log-scale.js';
import { startBoard } from '../../src/board/server.js';
import { thinCurve } from '../../src/board/thin-curve.js';
import { RunLogSink } from '../../src/sinks/run-log/run-log-sink.js';
import { scratchFolder } from '../support/folders.js';
import { projectRoot } from '../support/processes.js';

const fixtureDir = join(projectRoot, 'test/fixtures/run-log-v1');

async function serve(...folders) {
  const { url, close } = await startBoard(folders, 0);
  onTestFinished(close);
  const get = async (path, headers = {}) => {
    const [response] = await once(request(url, { path, headers }).end(), 'response');
    return { status: response.statusCode, headers: response.headers, body: await text(response) };
  };
  return { url, get, json: async (path) => JSON.parse((await get(path)).body) };
}

function startRun(modelDir, losses) {
  const sink = new RunLogSink(modelDir);
  sink.open({ mode: 'train', globalStep: 0 });
  for (const [index, loss] of losses.entries()) sink.scalars(index + 1, { loss });
  sink.flush();
  return sink;
}

test('it finds the runs below a folder, and follows them as they grow and are replaced', async () => {
  const root = scratchFolder();
  const { json } = await serve(root);
  const losses = async () => {
    await json('/api/runs');
    return (await json('/api/charts')).scalars[0]?.lines.map(({ means }) => means);
  };
  expect(await losses()).toBeUndefined();
  const first = startRun(join(root, 'sweep/a'), [3, 2]);
  startRun(join(root, 'sweep/b'), [5]);
  expect(await losses()).toEqual([[3, 2], [5]]);
  first.scalars(3, { loss: 1 });
  first.flush();
  rmSync(join(root, 'sweep/b'), { recursive: true });
  startRun(join(root, 'sweep/b'), [7, 6]);
  expect(await losses()).toEqual([
    [3, 2, 1],
    [7, 6],
  ]);
});

test('it tells the best result, the checkpoints that remain, and why the run stopped', async () => {
  const modelDir = scratchFolder();
  const sink = startRun(modelDir, [1]);
  for (const [globalStep, loss] of [Number.NaN, 2, 1, 1, 3].entries()) {
    sink.evaluation({
      name: 'eval',
      globalStep,
      metrics: { loss, auc: loss, other: 0 },
      directions: { auc: 'increase' },
    });
    sink.checkpoint({ path: join(modelDir, `model.ckpt-${globalStep}.safetensors`), globalStep });
  }
  for (const step of [4, 5]) writeFileSync(join(modelDir, `model.ckpt-${step}.safetensors`), '');
  const { json } = await serve(modelDir);
  expect((await json('/api/runs'))[0].status).toBe('running');
  sink.close({ status: 'finished', message: 'loss stopped falling' });
  const [run] = await json('/api/runs');
  expect(run).toMatchObject({
    status: 'finished',
    message: 'loss stopped falling',
    files: [5, 4].map((step) => ({ path: `model.ckpt-${step}.safetensors`, step })),
  });
  expect(run.metrics.map(({ best }) => best)).toEqual([{ step: 2, value: 1 }, { step: 4, value: 3 }, undefined]);
});

test('a damaged log is shown as far as it is sound, with the reason', async () => {
  const modelDir = scratchFolder();
  cpSync(fixtureDir, modelDir, { recursive: true });
  appendFileSync(join(modelDir, 'run-log.json-seq'), 'a stray line\n');
  const [run] = await (await serve(modelDir)).json('/api/runs');
  expect(run).toMatchObject({ globalStep: 4, resumedAt: [2], problem: expect.stringContaining('is damaged') });
});

test('it answers on loopback, and only to loopback names', async () => {
  const { url, get } = await serve(fixtureDir);
  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/$/);
  for (const host of ['localhost:8000', '127.0.0.1', '[::1]:1']) expect((await get('/', { host })).status).toBe(200);
  for (const host of ['example.test', 'localhost.example.test', '127.0.0.1.example.test:80']) {
    expect((await get('/api/runs', { host })).status).toBe(403);
  }
  expect((await get('/')).headers['content-security-policy']).toContain("default-src 'self'");
});

test('it serves no file by path, and follows no link out of its folders', async () => {
  const root = scratchFolder();
  writeFileSync(join(root, 'private.txt'), 'private');
  const watched = join(root, 'watched');
  mkdirSync(join(watched, 'run'), { recursive: true });
  symlinkSync(fixtureDir, join(watched, 'linked'));
  symlinkSync(join(fixtureDir, 'run-log.json-seq'), join(watched, 'run/run-log.json-seq'));
  const { get, json } = await serve(watched);
  expect(await json('/api/runs')).toEqual([]);
  for (const path of ['/../private.txt', '/..%2fprivate.txt', `/${root}/private.txt`, '/main.ts']) {
    expect((await get(path)).status).toBe(404);
  }
});

test('a missing folder and a busy port are named', async () => {
  const { url } = await serve(fixtureDir);
  await expect(startBoard([join(fixtureDir, 'nothing')], 0)).rejects.toThrow(/no folder .*nothing/);
  await expect(startBoard([fixtureDir], Number(new URL(url).port))).rejects.toThrow(/is in use/);
});

test('a million points are thinned to a screenful that keeps a spike, and zooming brings them back', () => {
  const steps = Array.from({ length: 1e6 }, (_, step) => step);
  const curve = { steps, values: steps.map((step) => (step === 123_456 ? 50 : step === 900_000 ? Number.NaN : 1)) };
  const whole = thinCurve(curve, { from: -1 / 0, to: 1 / 0 });
  expect(whole.steps.length).toBeLessThanOrEqual(801);
  expect([Math.max(...whole.highs), whole.steps.at(-1), whole.firstNonFiniteStep]).toEqual([50, 999_999, 900_000]);
  expect(thinCurve(curve, { from: 123_455, to: 123_457 }).means).toEqual([1, 1, 50, 1]);
});

test.each([
  [0.148, 0.181, [0.15, 0.16, 0.17, 0.18]],
  [0.02, 0.9, [0.02, 0.05, 0.1, 0.2, 0.5, 1]],
  [0.01, 6e18, [1, 1e4, 1e8, 1e12, 1e16]],
  [3, 3, [2, 3, 4, 5, 6]],
])('a log scale for values from %d to %d has a few round ticks', (min, max, ticks) => {
  expect(logTicks(...logRange(min, max)).map((tick) => Number(tick.toPrecision(9)))).toEqual(ticks);
});
