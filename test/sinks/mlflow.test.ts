import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { MlflowSink } from 'hookstep';
import { afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { scratchFolder } from '../support/folders.js';
import { captureLogs } from '../support/logs.js';
import { freePort, mlflowStandIn } from './stand-ins.js';
import { diagonal, logStep, train } from './training.js';

afterEach(() => vi.unstubAllEnvs());

describe('a tracking server neither slows nor kills training', () => {
  test('when it holds its replies until the last step', async () => {
    let release = () => {};
    const held = new Promise((resolve) => {
      release = resolve;
    });
    const server = await mlflowStandIn(() => held);
    const releaseAtEnd = { every: { steps: 200 }, afterRun: () => release() };
    await train({ steps: 200, hooks: [logStep, releaseAtEnd], sinks: [new MlflowSink({ trackingUri: server.uri })] });
    expect(server.points('x')).toEqual(diagonal(200));
    expect(server.requests.length).toBeLessThan(20);
    expect(server.runs[0].info.status).toBe('FINISHED');
  });

  test('when it answers 503 for a while', async () => {
    const logs = captureLogs();
    const failures = { 'runs/search': 1, 'runs/log-batch': 2 };
    const server = await mlflowStandIn(({ route }) => (failures[route]-- > 0 ? [503, {}] : undefined));
    await train({ steps: 200, hooks: [logStep], sinks: [new MlflowSink({ trackingUri: server.uri })] });
    expect(server.points('x')).toEqual(diagonal(200));
    expect(server.requests.length).toBeLessThan(20);
    expect(logs.warn).toEqual([]);
  });

  test('when it refuses every connection', async () => {
    const logs = captureLogs();
    const sink = new MlflowSink({ trackingUri: `http://127.0.0.1:${await freePort()}`, closeTimeoutSecs: 0.3 });
    await train({ steps: 200, hooks: [logStep], sinks: [sink] });
    expect(logs.warn).toEqual([expect.stringMatching(/^Dropped 200 points .*MLflow at http:.*ECONNREFUSED/)]);
  });
});

test('a server that asks for a pause is not sent requests during it', async () => {
  const server = await mlflowStandIn(() => [429, {}, { 'retry-after': '60' }]);
  const sink = new MlflowSink({ trackingUri: server.uri, closeTimeoutSecs: 0.6 });
  sink.scalars(1, { x: 1 });
  await sink.close();
  expect(server.requests.length).toBeLessThan(2);
});

test('closing gives up on a server that never answers', async () => {
  const logs = captureLogs();
  const server = await mlflowStandIn(() => new Promise(() => {}));
  await train({
    steps: 3,
    hooks: [logStep],
    sinks: [new MlflowSink({ trackingUri: server.uri, closeTimeoutSecs: 0.2 })],
  });
  expect(logs.warn).toEqual([expect.stringMatching(/^Dropped 3 points .*no answer came within 0.2 s/)]);
});

test('points that come while a request is under way wait for the next interval', async () => {
  let step = 0;
  const logPoint = () => void (++step <= 20 && sink.scalars(step, { x: step }));
  const server = await mlflowStandIn(logPoint);
  const sink = new MlflowSink({ trackingUri: server.uri, intervalSecs: 60 });
  logPoint();
  sink.flush();
  await vi.waitFor(() => expect(server.points('x')).not.toEqual([]));
  await sink.close();
  expect(server.requests.length).toBeLessThan(10);
});

test('a full queue drops its oldest points, and counts them', async () => {
  const logs = captureLogs();
  const server = await mlflowStandIn();
  const sink = new MlflowSink({ trackingUri: server.uri, maxQueuedPoints: 100 });
  for (let step = 1; step <= 250; step++) sink.scalars(step, { x: step });
  await sink.close();
  expect(server.points('x')).toEqual(diagonal(250).slice(150));
  expect(logs.warn).toEqual([expect.stringMatching(/^Dropped 150 points for/)]);
});

test('requests keep to the limits and the types that MLflow needs', async () => {
  const server = await mlflowStandIn();
  const sink = new MlflowSink({ trackingUri: server.uri });
  sink.params(Object.fromEntries(diagonal(150).map(([index]) => [`p${index}`, index === 1 ? 3 : '語'.repeat(7000)])));
  for (let step = 1; step <= 1500; step++) sink.scalars(step, { x: step, odd: step % 2 ? Number.NaN : -1 / 0 });
  await sink.close();

  const batches = server.requests.filter(({ route }) => route === 'runs/log-batch').map(({ body }) => body);
  for (const batch of batches) {
    const { metrics = [], params = [] } = batch;
    expect(metrics.length + 10 * params.length).toBeLessThanOrEqual(1000);
    expect(Buffer.byteLength(JSON.stringify(batch))).toBeLessThan(1e6);
    expect(metrics.every(({ timestamp }) => Number.isInteger(timestamp))).toBe(true);
  }
  expect(server.points('x')).toEqual(diagonal(1500));
  expect(new Set(server.points('odd').map(([, value]) => value))).toEqual(new Set(['NaN', '-Infinity']));
  expect(server.runs[0].params).toHaveLength(150);
  expect(server.runs[0].params[0]).toEqual({ key: 'p1', value: '3' });
});

test('a key that the server refuses is named, and loses only its own points', async () => {
  const logs = captureLogs();
  const refuseColons = ({ body }) =>
    body.metrics?.some(({ key }) => key.includes(':')) ? [400, { message: 'no colons' }] : undefined;
  const server = await mlflowStandIn(refuseColons);
  const sink = new MlflowSink({ trackingUri: server.uri });
  for (let step = 1; step <= 5; step++) sink.scalars(step, { x: step, 'w:0': 1, 'recall@5': step });
  await sink.close();
  expect([server.points('x'), server.points('recall_5')]).toEqual([diagonal(5), diagonal(5)]);
  expect(logs.warn).toEqual([
    expect.stringContaining('"recall@5", so it is sent as "recall_5"'),
    expect.stringMatching(/refused "w:0".*no colons/),
    expect.stringMatching(/^Dropped 5 points/),
  ]);
});

test('a creation whose answer is lost makes no second run', async () => {
  const server = await mlflowStandIn(({ route, answer }) => (route === 'runs/create' ? [502, answer()] : undefined));
  await train({ steps: 2, hooks: [logStep], sinks: [new MlflowSink({ trackingUri: server.uri })] });
  expect(server.runs).toHaveLength(1);
  expect(server.points('x')).toEqual(diagonal(2));
});

test('a resumed job continues its run, without the steps that it repeats', async () => {
  const logs = captureLogs();
  const server = await mlflowStandIn();
  const modelDir = scratchFolder();
  for (const [start, last] of [
    [{ globalStep: 0 }, 7],
    [{ globalStep: 5, restoredFrom: 'model.ckpt-5' }, 10],
  ]) {
    const sink = new MlflowSink({ trackingUri: server.uri });
    sink.open({ mode: 'train', modelDir, ...start });
    sink.params({ rate: 0.1, maxSteps: last });
    for (let step = start.globalStep + 1; step <= last; step++) sink.scalars(step, { x: step });
    await sink.close();
  }
  expect(server.runs).toHaveLength(1);
  expect(server.points('x')).toEqual(diagonal(10));
  expect(server.runs[0].params).toEqual([
    { key: 'rate', value: '0.1' },
    { key: 'maxSteps', value: '7' },
  ]);
  expect(server.runs[0].tags).toContainEqual({ key: 'maxSteps', value: '10' });
  expect(logs.warn).toEqual([expect.stringContaining('"maxSteps"')]);
});

test.each([
  ['FAILED', () => Promise.reject(new Error('broken'))],
  ['KILLED', ({ requestPause }) => requestPause('SIGTERM')],
])('a run that is cut short ends as %s', async (status, afterRun) => {
  const server = await mlflowStandIn();
  await train({ steps: 3, hooks: [{ afterRun }], sinks: [new MlflowSink({ trackingUri: server.uri })] }).catch(
    () => {},
  );
  expect(server.runs[0].info.status).toBe(status);
});

test('exports and text become artifacts', async () => {
  const server = await mlflowStandIn();
  const path = scratchFolder();
  mkdirSync(join(path, 'inner'));
  writeFileSync(join(path, 'inner/a b.json'), '{}');
  const sink = new MlflowSink({ trackingUri: server.uri });
  sink.export({ name: 'best', path, globalStep: 3 });
  sink.text(3, 'note', 'hello');
  sink.text(4, 'note', 'again');
  await sink.close();
  expect(server.artifacts).toEqual({
    '0/run/export/best/inner/a%20b.json': '{}',
    '0/run/text/note/3.txt': 'hello',
    '0/run/text/note/4.txt': 'again',
  });
});

describe('a request that keeps failing does not affect other requests', () => {
  test.each([500, 503])('a key that gets %i', async (status) => {
    const logs = captureLogs();
    // Like MLflow's file store, it keeps the points that come before the bad one.
    const server = await mlflowStandIn(({ body }) => {
      const index = body.metrics?.findIndex(({ key }) => key === 'bad') ?? -1;
      if (index >= 0) server.runs[0].metrics.push(...body.metrics.slice(0, index));
      return index >= 0 ? [status, {}] : undefined;
    });
    const sink = new MlflowSink({ trackingUri: server.uri });
    for (let step = 1; step <= 1200; step++) sink.scalars(step, { x: step, bad: 1, y: step });
    await sink.close();
    expect(['x', 'y'].map(server.points)).toEqual([diagonal(1200), diagonal(1200)]);
    expect(logs.warn).toEqual([
      expect.stringContaining('refused "bad"'),
      expect.stringMatching(/^Dropped 1200 points for/),
    ]);
  });

  test('an artifact', async () => {
    const logs = captureLogs();
    const server = await mlflowStandIn(({ route }) => (route.includes('bad') ? [500, {}] : undefined));
    const sink = new MlflowSink({ trackingUri: server.uri });
    for (const tag of ['bad', 'good']) sink.text(1, tag, 'note');
    await sink.close();
    expect([Object.keys(server.artifacts), server.runs[0].info.status]).toEqual([
      ['0/run/text/good/1.txt'],
      'FINISHED',
    ]);
    expect(logs.warn).toEqual([expect.stringMatching(/^Dropped the text "bad" of step 1 for/)]);
  });
});

test('points whose answer is lost are not sent twice', async () => {
  let answers = 0;
  const server = await mlflowStandIn(({ body, answer }) =>
    body.metrics && answers++ === 0 ? [502, answer()] : undefined,
  );
  await train({ steps: 3, hooks: [logStep], sinks: [new MlflowSink({ trackingUri: server.uri })] });
  expect(server.points('x')).toEqual(diagonal(3));
});

test("a proxy's early 404 loses nothing", async () => {
  const logs = captureLogs();
  const server = await mlflowStandIn(() => (server.requests.length === 1 ? [404, '<h1>Not Found</h1>'] : undefined));
  await train({ steps: 3, hooks: [logStep], sinks: [new MlflowSink({ trackingUri: server.uri })] });
  expect([server.points('x'), logs.warn]).toEqual([diagonal(3), []]);
});

test('a refusal at the start is tried again while the run goes on', async () => {
  vi.useFakeTimers({ toFake: ['setTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  const server = await mlflowStandIn(() => (server.requests.length === 1 ? [403, {}] : undefined));
  const sink = new MlflowSink({ trackingUri: server.uri });
  sink.scalars(1, { x: 1 });
  await vi.waitFor(() => expect(vi.advanceTimersByTime(5000) && server.points('x')).toEqual(diagonal(1)), 60_000);
  vi.useRealTimers();
  await sink.close();
});

test.each(['databricks', 'databricks://profile', 'databricks-uc'])(
  'the address %s gets advice for Databricks',
  (trackingUri) => {
    expect(() => new MlflowSink({ trackingUri })).toThrow(/workspace's https address.*MLFLOW_TRACKING_TOKEN/);
  },
);

describe('credentials', () => {
  test.each([
    (uri) => `${uri}/api/2.0/mlflow-artifacts/artifacts/0/run`,
    (uri) => `${uri.replace('http', 'mlflow-artifacts')}/0/run`,
  ])('do not go with the artifacts to another host (%#)', async (artifactUriOf) => {
    vi.stubEnv('MLFLOW_WORKSPACE', 'team');
    const store = await mlflowStandIn();
    const server = await mlflowStandIn(undefined, artifactUriOf(store.uri));
    const sink = new MlflowSink({ trackingUri: server.uri, token: 'secret' });
    sink.text(1, 'note', 'hello');
    await sink.close();
    expect([server.artifacts, store.artifacts]).toEqual([{}, { '0/run/text/note/1.txt': 'hello' }]);
    const sent = ({ requests: [{ headers }] }) => [headers.authorization, headers['x-mlflow-workspace']];
    expect([server, store].map(sent)).toEqual([
      ['Bearer secret', 'team'],
      [undefined, 'team'],
    ]);
  });

  const basic = (pair) => `Basic ${Buffer.from(pair).toString('base64')}`;

  test.each([
    [{ TOKEN: 'secret-token\n' }, '', 'Bearer secret-token'],
    [{ TOKEN: 'secret-token', USERNAME: 'zoë', PASSWORD: 'secret-word' }, '', basic('zoë:secret-word')],
    [{}, 'me:secret%40+100%@', basic('me:secret@+100%')],
  ])('%j and "%s" are sent, and reach no log or file', async (variables, userInfo, header) => {
    const logs = captureLogs();
    const server = await mlflowStandIn(({ headers }) => [401, { message: `Refused: ${headers.authorization}` }]);
    vi.stubEnv('MLFLOW_TRACKING_URI', server.uri.replace('//', `//${userInfo}`));
    for (const [name, value] of Object.entries(variables)) vi.stubEnv(`MLFLOW_TRACKING_${name}`, value);
    const [modelDir, sink] = [scratchFolder(), new MlflowSink()];
    await train({ steps: 2, hooks: [logStep], modelDir, sinks: [sink] });

    expect(server.requests.map(({ headers }) => headers.authorization)).toEqual([header]);
    expect(logs.warn).toEqual([expect.stringMatching(/^Dropped 2 points.*401/)]);
    const files = readdirSync(modelDir).map((name) => readFileSync(join(modelDir, name), 'latin1'));
    const everything = [JSON.stringify(logs), inspect(sink), ...files].join();
    expect(everything).not.toContain('secret');
    expect(everything).not.toContain(header.split(' ')[1]);
  });

  test('an invalid server address is refused without being quoted', () => {
    const create = () => new MlflowSink({ trackingUri: 'postgresql://me:secret@db/mlflow' });
    expect(create).toThrow(/address of a server/);
    expect(create).not.toThrow(/secret/);
  });
});
