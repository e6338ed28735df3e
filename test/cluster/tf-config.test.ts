import { resolve } from 'node:path';
import { columns, Dataset, DNNRegressor, trainAndEvaluate } from 'hookstep';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { spread } from '../../src/cluster/asynchronous-trainer.js';
import { isChief, parseTfConfig } from '../../src/cluster/tf-config.js';
import { scratchFolder } from '../support/folders.js';

const cluster = { chief: ['a:1'], worker: ['b:1', '[::1]:1'], ps: ['c:1'] };
const task = (type, index = 0) => ({ type, index });
const parse = (config) => parseTfConfig(typeof config === 'string' ? config : JSON.stringify(config));

test.each([{}, { task: task('worker') }, { cluster: {}, environment: 'cloud' }])(
  '%j means a single process',
  (config) => {
    expect(parse(config).cluster).toBeUndefined();
  },
);

test('the chief comes first among the trainers, and an index may be text', () => {
  const { self, trainers, servers } = parse({ cluster, task: task('worker', '1') }).cluster;
  expect([...trainers, ...servers].map(({ address }) => address)).toEqual(['a:1', 'b:1', '[::1]:1', 'c:1']);
  expect(self).toBe(trainers[2]);
});

test('a master is the chief, and an evaluator need not be listed', () => {
  expect(parse({ cluster: { master: ['a:1'] }, task: task('master') }).cluster.self.role).toBe('chief');
  expect(parse({ cluster, task: task('evaluator') }).cluster).toMatchObject({
    self: { role: 'evaluator' },
    listsEvaluator: false,
  });
});

test('worker 0 leads a cluster that has no chief', () => {
  const leads = (index) => isChief(parse({ cluster: { worker: ['a:1', 'b:1'] }, task: task('worker', index) }).cluster);
  expect([0, 1].map(leads)).toEqual([true, false]);
});

test('a job may map indices to addresses, in any order', () => {
  const { self, trainers } = parse(
    '{"cluster":{"worker":{"10":"c:1","2":"b:1","0":"a:1"}},"task":{"type":"worker","index":10}}',
  ).cluster;
  expect(trainers.map(({ index, address }) => `${index} ${address}`)).toEqual(['0 a:1', '2 b:1', '10 c:1']);
  expect(self).toBe(trainers[2]);
});

// biome-ignore format: a table
test.each([
  ['', 'TF_CONFIG is not JSON'],
  ['{"cluster":', 'TF_CONFIG is not JSON'],
  ['null', 'TF_CONFIG must be an object'],
  ['[]', 'TF_CONFIG must be an object'],
  [{ task: task('chief') }, '"task.type"'],
  [{ task: task('worker', 1) }, '"task.index"'],
  [{ cluster: [] }, '"cluster" must be an object'],
  [{ cluster: { ps: ['a:1'] }, task: task('ps') }, '"cluster" needs a "chief", or a worker 0'],
  [{ cluster: { worker: { 1: 'a:1' } }, task: task('worker', 1) }, '"cluster" needs a "chief", or a worker 0'],
  [{ cluster: { worker: { first: 'a:1' } }, task: task('worker') }, '"cluster.worker.first" has a key that is not a task index'],
  [{ cluster: { ...cluster, worker: { 3: 'b:1' } }, task: task('worker', 3) }, '"cluster.worker" skips an index'],
  [{ cluster: { chief: ['a:1', 'a:2'] }, task: task('chief') }, '"cluster.chief" must list one'],
  [{ cluster: { chief: 'a:1' }, task: task('chief') }, '"cluster.chief" must be a list'],
  [{ cluster: { ...cluster, ps: ['c'] }, task: task('chief') }, '"cluster.ps.0" must be "host:port"'],
  [{ cluster: { ...cluster, ps: ['c:70000'] }, task: task('chief') }, '"cluster.ps.0"'],
  [{ cluster: { ...cluster, ps: ['a:1'] }, task: task('chief') }, '"cluster.ps" gives a:1 to a second task'],
  [{ cluster: { ...cluster, master: ['d:1'] }, task: task('chief') }, '"cluster.master"'],
  [{ cluster: { master: ['a:1'] }, task: task('evaluator') }, '"task.type"'],
  [{ cluster }, '"task.type" is missing'],
  [{ cluster, task: { type: 'ps' } }, '"task.index" is missing'],
  [{ cluster, task: task('wroker') }, '"task.type" must be one of'],
  [{ cluster: { chief: ['a:1'] }, task: task('ps') }, '"task.type" is "ps"'],
  [{ cluster, task: task('worker', 2) }, '"task.index" is 2'],
  [{ cluster, task: task('worker', -1) }, '"task.index" must be'],
  [{ cluster, task: task('evaluator', 1) }, '"task.index" is 1'],
  [{ model_dir: '' }, '"model_dir"'],
  [{ service: 3 }, '"service"'],
])('%j is refused: %s', (config, message) => {
  expect(() => parse(config)).toThrow(expect.objectContaining({ name: 'InvalidArgumentError', message: expect.stringContaining(message) }));
});

test('variables are spread evenly over the servers, in whatever order they come', () => {
  const variables = [1, 5, 2, 2].map((size, index) => ({ name: `v${index}`, shape: [size] }));
  const expected = { v0: 1, v1: 0, v2: 1, v3: 1 };
  for (const order of [variables, variables.toReversed()])
    expect(Object.fromEntries(spread(order, 2))).toEqual(expected);
});

describe('an estimator under TF_CONFIG', () => {
  afterEach(() => vi.unstubAllEnvs());
  const create = (config, options) => {
    vi.stubEnv('TF_CONFIG', JSON.stringify(config));
    return new DNNRegressor({ featureColumns: [columns.numeric('x')], hiddenUnits: [2], ...options });
  };
  const input = Dataset.fromArrays({ features: { x: [1, 2] }, labels: [1, 2] }).batch(1);
  const run = (estimator) => trainAndEvaluate(estimator, { train: { input: input.repeat() }, eval: { input } });
  const lone = { chief: ['localhost:1'] };

  test('takes its model_dir, and refuses another', () => {
    expect(create({ model_dir: 'runs/a' }).modelDir).toBe(resolve('runs/a'));
    expect(() => create({ model_dir: 'runs/a' }, { modelDir: 'runs/b' })).toThrow(/"model_dir" is runs\/a.*runs\/b/);
  });

  test('needs a model folder', () =>
    expect(run(create({ cluster: lone, task: task('chief') }))).rejects.toThrow(/"modelDir"/));

  test('needs the native engine to train with others', () => {
    const config = { cluster: { ...lone, worker: ['localhost:2'] }, task: task('chief') };
    return expect(run(create(config, { modelDir: scratchFolder(), config: { engine: 'wasm' } }))).rejects.toThrow(
      /"native"/,
    );
  });

  test('as an evaluator, names a chief that never comes', () => {
    const estimator = create(
      { cluster: lone, task: task('evaluator') },
      { modelDir: scratchFolder(), config: { peerTimeoutSecs: 0.2 } },
    );
    return expect(run(estimator)).rejects.toMatchObject({
      name: 'UnavailableError',
      message: expect.stringContaining('the chief (localhost:1)'),
    });
  });
});
