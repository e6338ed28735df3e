import { once } from 'node:events';
import { appendFileSync, cpSync, mkdirSync, renameSync, rmSync, symlinkSync, utimesSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { startBoard } from '../../src/board/server.js';
import { acquireLock } from '../../src/checkpoint/lock.node.js';
import { processIdentity } from '../../src/runtime/host.node.js';
import { encodeRecord } from '../../src/sinks/run-log/records.js';
import { scratchFolder } from '../support/folders.js';
import { projectRoot } from '../support/processes.js';
import { curveOf, logRun } from './logs.js';

const fixtureDir = join(projectRoot, 'test/fixtures/run-log-v1');
const mediaFixtureDir = join(projectRoot, 'test/fixtures/run-log-v1-media');

async function serve(folder) {
  const { url, close } = await startBoard([folder], 0);
  onTestFinished(close);
  const token = new URL(url).searchParams.get('token');
  const send = async (path, { body, ...options } = {}) => {
    const [response] = await once(request(url, { path, ...options }).end(body), 'response');
    return { status: response.statusCode, headers: response.headers, body: await text(response) };
  };
  const pathOf = (route, parameters) => `/api/${route}?${new URLSearchParams({ token, run: folder, ...parameters })}`;
  /** Lists the runs first, as the page does, since that makes the server read new records. */
  const api = async (route, parameters) => {
    await vi.waitUntil(async () => !(await send(pathOf('runs'))).body.includes('"loading"'), 60_000);
    return JSON.parse((await send(pathOf(route, parameters))).body);
  };
  return { url, token, send, pathOf, api };
}

describe('access', () => {
  test('the address has a fresh token, and every request without it is refused', async () => {
    const { url, token, send } = await serve(fixtureDir);
    expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/\?token=[\w-]{16,}$/);
    expect((await serve(fixtureDir)).token).not.toBe(token);
    for (const path of [`/?token=${token}`, `/api/runs?token=${token}`, `/${token}/page.css`]) {
      const { status, headers } = await send(path);
      expect([status, headers['set-cookie']]).toEqual([200, undefined]);
      for (const wrong of ['', token.slice(0, -1), `${token}0`]) {
        const refusal = await send(path.replace(token, wrong));
        expect(refusal).toMatchObject({ status: 403, body: expect.stringContaining('needs its token') });
      }
    }
    for (const path of ['/', '/api/runs', '/page.css', '/nothing']) expect((await send(path)).status).toBe(403);
  });

  test('a command needs the token and the origin of the page', async () => {
    const { url, send, pathOf, api } = await serve(fixtureDir);
    await api('runs');
    const post = (path, headers) => send(path, { method: 'POST', headers, body: '{"action":"stop"}' });
    const { origin } = new URL(url);
    for (const headers of [
      {},
      { origin: 'null' },
      { origin: 'http://example.test' },
      { origin: 'http://127.0.0.1:1' },
    ]) {
      expect((await post(pathOf('command'), headers)).status).toBe(403);
    }
    expect((await post(pathOf('command', { token: '' }), { origin })).status).toBe(403);
    expect((await post(pathOf('command', { run: scratchFolder() }), { origin })).status).toBe(404);
    expect(await post(pathOf('command'), { origin })).toMatchObject({
      status: 409,
      body: expect.stringContaining('No run is live'),
    });
  });

  test('it answers only to loopback names', async () => {
    const { token, send } = await serve(fixtureDir);
    const statusFor = async (host) => (await send(`/?token=${token}`, { headers: { host } })).status;
    for (const host of ['localhost:8000', '127.0.0.1', '[::1]:1']) expect(await statusFor(host)).toBe(200);
    for (const host of ['example.test', 'localhost.example.test', '127.0.0.1.example.test:80']) {
      expect(await statusFor(host)).toBe(403);
    }
    expect((await send(`/?token=${token}`)).headers['content-security-policy']).toContain("default-src 'self'");
  });

  test('it serves no file by path, and follows no link out of its folders', async () => {
    const root = scratchFolder();
    writeFileSync(join(root, 'private.txt'), 'private');
    const watched = join(root, 'watched');
    mkdirSync(join(watched, 'run'), { recursive: true });
    symlinkSync(fixtureDir, join(watched, 'linked'));
    symlinkSync(join(fixtureDir, 'run-log.json-seq'), join(watched, 'run/run-log.json-seq'));
    const { token, send, api } = await serve(watched);
    expect(await api('runs')).toEqual([]);
    for (const path of ['/../private.txt', '/..%2fprivate.txt', `/${root}/private.txt`, `/${token}/main.tsx`]) {
      expect((await send(`${path}?token=${token}`)).status).toBe(404);
    }
  });

  test('it serves an image only if the log names it and it is not a symbolic link', async () => {
    const modelDir = scratchFolder();
    cpSync(mediaFixtureDir, modelDir, { recursive: true });
    const { send, pathOf, api } = await serve(modelDir);
    const [file] = (await api('frame', { kind: 'image', tag: 'digit' })).frame.files;
    const get = (name) => send(pathOf('image', { file: name }));
    expect(await get(file)).toMatchObject({ status: 200, headers: { 'content-type': 'image/png' } });
    expect((await get('../run-log.json-seq')).status).toBe(404);
    renameSync(join(modelDir, 'images', file), join(modelDir, 'moved'));
    symlinkSync(join(modelDir, 'moved'), join(modelDir, 'images', file));
    expect((await get(file)).status).toBe(404);
  });

  test('a path that is a file, and a busy port, give errors that name them', async () => {
    const { url } = await serve(fixtureDir);
    await expect(startBoard([join(fixtureDir, 'run-log.json-seq')], 0)).rejects.toThrow(/is a file/);
    await expect(startBoard([fixtureDir], Number(new URL(url).port))).rejects.toThrow(/is in use/);
  });
});

describe('runs', () => {
  test('it waits for a folder that does not exist yet, and follows runs as they grow and are replaced', async () => {
    const root = join(scratchFolder(), 'runs');
    const { api } = await serve(root);
    const losses = async () => (await api('chart', { tag: 'loss' })).lines.map(({ values }) => values);
    expect(await losses()).toEqual([]);
    const first = logRun(join(root, 'sweep/a'), [3, 2]);
    logRun(join(root, 'sweep/b'), [5]);
    expect(await losses()).toEqual([[3, 2], [5]]);
    first.scalars(3, { loss: 1 });
    first.flush();
    rmSync(join(root, 'sweep/b'), { recursive: true });
    logRun(join(root, 'sweep/b'), [7, 6]);
    expect(await losses()).toEqual([
      [3, 2, 1],
      [7, 6],
    ]);
  });

  test('it reports the best result, the checkpoints that remain, and why the run stopped', async () => {
    const modelDir = scratchFolder();
    const sink = logRun(modelDir, [1]);
    for (const [globalStep, loss] of [Number.NaN, 2, 1, 1, 3].entries()) {
      const metrics = { loss, auc: loss, other: 0 };
      sink.evaluation({ name: 'eval', globalStep, metrics, directions: { auc: 'increase' } });
      sink.checkpoint({ path: join(modelDir, `model.ckpt-${globalStep}.safetensors`), globalStep });
    }
    for (const step of [4, 5]) writeFileSync(join(modelDir, `model.ckpt-${step}.safetensors`), '');
    const { api } = await serve(modelDir);
    expect(await api('runs')).toMatchObject([{ status: 'running' }]);
    sink.close({ status: 'finished', message: 'loss stopped falling' });
    expect(await api('runs')).toMatchObject([{ status: 'finished' }]);
    const { message, files, metrics } = await api('run');
    expect(message).toBe('loss stopped falling');
    expect(files).toEqual([5, 4].map((step) => ({ path: `model.ckpt-${step}.safetensors`, step })));
    expect(metrics.map(({ best }) => best)).toEqual([{ step: 2, value: 1 }, { step: 4, value: 3 }, undefined]);
  });

  test('the result of an evaluate command does not count as the best, and a hold does not count as a slow step', async () => {
    const modelDir = scratchFolder();
    const sink = logRun(modelDir, [1]);
    sink.evaluation({ name: 'eval', globalStep: 10, metrics: { loss: 2 } });
    sink.evaluation({ name: 'eval', globalStep: 15, metrics: { loss: 1 }, isOnDemand: true });
    sink.event(15, { kind: 'command', message: 'Held', details: { action: 'hold' } });
    sink.vitals({ globalStep: 10, stepsPerSec: 100, msPerStep: { engine: 10 } });
    sink.vitals({ globalStep: 20, stepsPerSec: 0.1, msPerStep: { engine: 10, 'hook:SteeringHook': 9990 } });
    sink.flush();
    expect(await (await serve(modelDir)).api('run')).toMatchObject({
      metrics: [{ latest: { step: 15 }, best: { step: 10 } }],
      timeSpent: [{ part: 'engine', ms: 10 }],
    });
  });

  test('a damaged log is shown as far as it is valid, with the reason', async () => {
    const modelDir = scratchFolder();
    cpSync(fixtureDir, modelDir, { recursive: true });
    appendFileSync(join(modelDir, 'run-log.json-seq'), 'a stray line\n');
    const { api } = await serve(modelDir);
    expect(await api('runs')).toMatchObject([{ globalStep: 4 }]);
    expect(await api('run')).toMatchObject({ resumedAt: 2, problem: expect.stringContaining('is damaged') });
  });

  test('a run is held from a hold until it continues or is started again', async () => {
    const modelDir = scratchFolder();
    const sink = logRun(modelDir, [1]);
    const { api } = await serve(modelDir);
    const statusAfter = async (action) => {
      sink.event(1, { kind: 'command', message: action, details: { action } });
      return (await api('runs'))[0].status;
    };
    const statuses = [];
    for (const action of ['hold', 'save', 'continue', 'hold']) statuses.push(await statusAfter(action));
    expect(statuses).toEqual(['held', 'held', 'running', 'held']);
    sink.open({ mode: 'train', globalStep: 1 });
    expect(await api('runs')).toMatchObject([{ status: 'running' }]);
  });
});

describe('a run that never closed its log', () => {
  async function statusOf(identity, prepare = () => {}) {
    const modelDir = scratchFolder();
    const start = { type: 'open', version: 1, mode: 'train', step: 0, process: identity, time: Date.now() / 1000 };
    writeFileSync(join(modelDir, 'run-log.json-seq'), encodeRecord(start));
    await prepare(modelDir);
    return (await (await serve(modelDir)).api('runs'))[0].status;
  }
  const inContainer = { host: hostname(), pid: 1, start: '77', scope: 'abcdef01' };
  const claimAged = (secs) => (modelDir) => {
    const path = join(modelDir, 'trainer-1-77-abcdef01-abcdef02-abcdef03.lock');
    writeFileSync(path, '');
    utimesSync(path, Date.now() / 1000 - secs, Date.now() / 1000 - secs);
  };

  test('is interrupted if another process now has its id', async () => {
    expect(await statusOf(processIdentity())).toBe('running');
    expect(await statusOf({ ...processIdentity(), start: '1' })).toBe('interrupted');
  });

  test("in another container, runs as long as its lock's heartbeat does", async () => {
    expect(await statusOf(inContainer, claimAged(1))).toBe('running');
    expect(await statusOf(inContainer, claimAged(60))).toBe('interrupted');
  });

  test('from release 0.1.0, runs as long as it holds its lock', async () => {
    const identity = { host: hostname(), pid: 1 };
    expect(await statusOf(identity)).toBe('interrupted');
    const lock = async (modelDir) => onTestFinished((await acquireLock(modelDir)).release);
    expect(await statusOf(identity, lock)).toBe('running');
  });
});

describe('views', () => {
  test('with 200 runs a chart stays under 1 MB, and keeps the spike of each', async () => {
    const root = scratchFolder();
    const first = join(root, 'first');
    const sink = logRun(
      first,
      curveOf(160, (step) => (step === 77 ? 50 : 1 / 3 + Math.sin(step) / 7)),
    );
    for (let step = 1; step <= 160; step++) sink.evaluationWriter('eval').scalars(step, { loss: Math.cos(step) / 7e9 });
    sink.flush();
    for (let run = 1; run < 200; run++)
      cpSync(first, join(root, `a-long-name-with-its-settings-${run}`), { recursive: true });
    const { api } = await serve(root);
    const chart = await api('chart', { tag: 'loss', smoothing: 0.8 });
    expect(JSON.stringify(chart).length).toBeLessThan(1e6);
    expect(chart.lines).toHaveLength(400);
    expect(chart.lines.filter(({ values }) => values.includes(50))).toHaveLength(200);
    expect(chart.lines.flatMap(({ steps }) => steps).length).toBeLessThan(21_000);
  });

  test('a chart names each run that diverged, with or without a diagnosis', async () => {
    const root = scratchFolder();
    cpSync(mediaFixtureDir, join(root, 'a'), { recursive: true });
    logRun(join(root, 'b'), [1, 2]).close({ status: 'failed', message: 'Training diverged by step 2.', globalStep: 2 });
    logRun(join(root, 'c'), [1, 1, Number.NaN]);
    logRun(join(root, 'd'), [1, 10, 1e4, 1e9, 2e32]);
    logRun(join(root, 'e'), [1, 1e9, 0.5]);
    for (const action of ['skip', 'stop']) {
      logRun(join(root, action), [1, 1]).event(9, {
        kind: 'divergence',
        message: '',
        level: 'warning',
        details: { action },
      });
    }
    const { faults } = await (await serve(root)).api('chart', { tag: 'loss' });
    expect(faults.map(({ text }) => text)).toEqual([
      'diverged at step 2',
      'diverged at step 2',
      'is not finite at step 3',
      'diverged by step 4',
      'diverged at step 9',
    ]);
  });

  test('a diagnosis is given as facts, and a malformed part is left out', async () => {
    expect((await (await serve(mediaFixtureDir)).api('run')).diagnosis.facts).toEqual([
      ['Step', '2'],
      ['Op', 'Log'],
      ['Phase', 'forward'],
      ['Layer', 'head'],
      ['Source', 'train.ts:41'],
    ]);
    const modelDir = scratchFolder();
    const details = { op: 'Exp', layer: 3, source: 'here' };
    logRun(modelDir, [1]).event(2, { kind: 'divergence', level: 'error', message: 'No.', details });
    expect((await (await serve(modelDir)).api('run')).diagnosis).toEqual({
      step: 2,
      message: 'No.',
      facts: [
        ['Step', '2'],
        ['Op', 'Exp'],
      ],
    });
  });

  test('the statistics of layers have their own view, and are charted only through the filter', async () => {
    const modelDir = scratchFolder();
    const sink = logRun(modelDir, [1, 1]);
    for (const step of [1, 2])
      sink.scalars(step, { 'health/block/a/mean': step, 'health/block/a/kernel/gradient_norm': 3 });
    sink.event(2, { kind: 'deadUnits', name: 'block/a', level: 'warning', message: 'Most units are dead.' });
    const { api } = await serve(modelDir);
    expect(await api('layers')).toMatchObject({
      findings: [{ step: 2, kind: 'deadUnits', name: 'block/a' }],
      layers: [{ name: 'block/a', statistics: [{ name: 'mean', latest: { step: 2, value: 2 } }] }],
      variables: [{ name: 'block/a/kernel', statistics: [{ name: 'gradient_norm' }] }],
    });
    expect((await api('charts')).tags).toEqual(['loss']);
    expect((await api('charts', { filter: 'MEAN' })).tags).toEqual(['health/block/a/mean']);
  });

  test('a histogram comes with the percentiles of every frame', async () => {
    const modelDir = scratchFolder();
    const sink = logRun(modelDir, []);
    for (const step of [1, 2])
      sink.histogram(
        step,
        'weights',
        curveOf(3001, (index) => (step * (index - 1)) / 3000),
      );
    sink.flush();
    const { step, count, percentiles } = await (await serve(modelDir)).api('frame', {
      kind: 'histogram',
      tag: 'weights',
      index: 0,
    });
    expect([step, count]).toEqual([1, 2]);
    expect(percentiles[1]).toEqual([0.1, 0.5, 1, 1.5, 1.9].map((value) => expect.closeTo(value, 2)));
  });
});
