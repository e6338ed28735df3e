import * as tf from '@tensorflow/tfjs';
import {
  array,
  assignAdd,
  columns,
  computed,
  defineGraph,
  defineHook,
  feedable,
  globalStep,
  MonitoredSession,
  named,
  optimizers,
  placeholder,
  random,
  scalar,
  UnknownFetchError,
  variable,
} from 'hookstep';
import { expect, onTestFinished, test } from 'vitest';
import { ConfiguredEngine, createEngine } from '../../src/engines/create-engine.js';
import { counterGraph, ONE, runSteps } from './counter.js';

async function open(options) {
  const session = await MonitoredSession.create(options);
  onTestFinished(() => session.close());
  return session;
}

test('results keep the nesting of the fetches, and see the state from before the update', async () => {
  const graph = counterGraph();
  const session = await open({ graph });
  const { train, sum } = graph.outputs;
  const fetches = {
    train,
    nested: [sum, { total: 'total', step: 'global_step' }],
    double: computed(sum, (n) => 2 * n),
  };
  await session.run(fetches, { x: [1, 2] });
  expect(await session.run(fetches, { x: [4, 5, 6] })).toEqual({
    train: undefined,
    nested: [15, { total: 3, step: 1 }],
    double: 30,
  });
});

test('a fetched array is a copy that the caller owns', async () => {
  const graph = defineGraph({ x: placeholder([null]) }, ({ x }) => ({ twice: x.mul(2) }));
  const session = await open({ graph });
  const first = await session.run(graph.outputs.twice, { x: [1, 2] });
  await session.run(graph.outputs.twice, { x: [3, 4] });
  expect(first).toMatchObject({ shape: [2], dtype: 'float32', data: Float32Array.of(2, 4) });
  expect(first.toArray()).toEqual([2, 4]);
});

test("one hook's own run does not disturb the results of the hooks after it", async () => {
  const graph = counterGraph();
  const seen = [];
  const meddler = { afterRun: ({ session }) => session.run(graph.outputs.sum, { x: [100] }) };
  const watcher = defineHook({ fetches: graph.outputs.sum, afterRun: (_, { results }) => seen.push(results) });
  await runSteps(await open({ graph, hooks: [meddler, watcher] }), graph, 2);
  expect(seen).toEqual([1, 1]);
});

test('an unknown name is an error that suggests and lists the known ones', async () => {
  const session = await open({ graph: counterGraph() });
  const failure = await session.run('totl').catch((error) => error);
  expect(failure).toBeInstanceOf(UnknownFetchError);
  expect(failure.message).toMatch(/Did you mean "total".*"global_step"/);
});

test('scalar and array check the rank, of a name when it is fetched', async () => {
  expect(() => defineGraph({ x: placeholder([3]) }, ({ x }) => scalar(x))).toThrow(/shape \[3\]/);
  const session = await open({ graph: counterGraph() });
  expect(await session.run(scalar('total'))).toBe(0);
  await expect(session.run(array('total'))).rejects.toThrow(/"total".*Use scalar/);
});

test.each([
  [{ x: [[1]] }, /"x" takes shape \[null\], but got \[1, 1\]/],
  [{ y: [1] }, /Cannot feed "y"/],
  [{ x: ['a'] }, /"x" holds strings/],
  [undefined, /need the input "x", which nothing feeds/],
])('the feeds %j are refused by name', async (feeds, message) => {
  const graph = counterGraph();
  await expect((await open({ graph })).run(graph.outputs.train, feeds)).rejects.toThrow(message);
});

test('two feeds for one input give an error that names both hooks', async () => {
  const graph = counterGraph();
  const hooks = ['first', 'second'].map((name) => ({ name, beforeRun: () => ({ feeds: ONE }) }));
  await expect((await open({ graph, hooks })).run(graph.outputs.train)).rejects.toThrow(/"x".*"first".*"second"/);
});

test('an int32 placeholder keeps ids that float32 cannot hold', async () => {
  const graph = defineGraph({ id: placeholder([], { dtype: 'int32' }) }, ({ id }) => id.add(tf.scalar(0, 'int32')));
  expect(await (await open({ graph })).run(graph.outputs, { id: 16777217 })).toBe(16777217);
});

test('a feedable has its default until it is fed', async () => {
  const graph = defineGraph({}, () => feedable('gain', 2).mul(10));
  const session = await open({ graph });
  expect([await session.run(graph.outputs), await session.run(graph.outputs, { gain: 3 })]).toEqual([20, 30]);
  await expect(session.run(graph.outputs, { gain: [1, 2] })).rejects.toThrow(/"gain" takes shape \[\]/);
});

test('what a hook adds in begin is found in the traces for other batch sizes', async () => {
  const graph = defineGraph({ x: placeholder([null]) }, ({ x }) => ({ hidden: named('hidden', x.mul(2)) }));
  const seen = [];
  let peak;
  const hook = {
    begin(builder) {
      ({ peak } = builder.extend(({ hidden }) => ({ peak: hidden.max() })));
    },
    beforeRun: () => ({ fetches: peak }),
    afterRun: ({ batchSize }, { results }) => seen.push([batchSize, results]),
  };
  const session = await open({ graph, hooks: [hook] });
  for (const x of [[1, 2], [3], [1, 5, 2]]) await session.run('hidden', { x });
  expect(seen).toEqual([
    [2, 4],
    [1, 6],
    [3, 10],
  ]);
});

test('two updates of one variable in one run are refused, since one would be lost', async () => {
  const graph = defineGraph({}, () => {
    const count = variable('count', () => tf.scalar(0));
    return [assignAdd(count, 1), assignAdd(count, 2)];
  });
  await expect((await open({ graph })).run(graph.outputs)).rejects.toThrow(/assign "count"/);
});

test('random numbers follow the seed and the step, and are fresh in runs that leave the step alone', async () => {
  const graph = defineGraph({}, () => ({ draw: random.uniform([]), next: assignAdd(globalStep(), 1) }));
  const draws = (seed) =>
    MonitoredSession.use({ graph, seed }, async (session) => {
      const runs = [graph.outputs, graph.outputs, { draw: graph.outputs.draw }, { draw: graph.outputs.draw }];
      const seen = [];
      for (const fetches of runs) seen.push((await session.run(fetches)).draw);
      return seen;
    });
  const first = await draws(1);
  expect(await draws(1)).toEqual(first);
  expect(new Set([...first, ...(await draws(2))]).size).toBe(8);
});

test('hooks that read the loss on different schedules share one program', async () => {
  let compiled = 0;
  const engine = new ConfiguredEngine(async (options) => {
    const inner = await createEngine('wasm', options);
    const compile = inner.compile.bind(inner);
    inner.compile = (outputs) => {
      compiled++;
      return compile(outputs);
    };
    return inner;
  });
  const graph = defineGraph({ x: placeholder([1]) }, ({ x }) => {
    const loss = variable('w', () => tf.scalar(1))
      .mul(x)
      .square()
      .sum();
    return { loss, train: optimizers.sgd().minimize(loss) };
  });
  const hooks = [2, 3, 5].map((steps) => defineHook({ every: { steps }, fetches: ['loss', 'w', 'global_step'] }));
  await runSteps(await open({ graph, hooks, engine }), graph, 30);
  expect(compiled).toBe(1);
});

test('what a hook adds to the graph belongs to its session, so the next session may add it again', async () => {
  const graph = counterGraph();
  const countRuns = async () => {
    let count;
    const counts = [];
    const build = () =>
      named(
        'count',
        assignAdd(
          variable('runs', () => tf.scalar(0)),
          1,
        ),
      );
    const hook = {
      begin: ({ extend }) => (count = extend(build)),
      beforeRun: () => ({ fetches: count }),
      afterRun: (_context, { results }) => counts.push(results),
    };
    const session = await open({ graph, hooks: [hook] });
    for (const x of [[1], [1, 2, 3]]) await session.run(graph.outputs.train, { x });
    return counts;
  };
  expect([await countRuns(), await countRuns()]).toEqual([
    [1, 2],
    [1, 2],
  ]);
  expect((await open({ graph })).rawSession.variables.map(({ name }) => name)).toEqual(['global_step', 'total']);
});

test("batchSize is that of the run's batch, whatever else is fed or run", async () => {
  const graph = defineGraph({ scale: placeholder([2]), x: placeholder([null]) }, ({ scale, x }) => ({
    y: x.mul(scale.sum()),
  }));
  const sizes = [];
  const hooks = [
    { afterRun: ({ session }) => session.run('y', { scale: [1, 1], x: [1] }) },
    { afterRun: ({ batchSize }) => sizes.push(batchSize) },
  ];
  await (await open({ graph, hooks })).run('y', { scale: [1, 1], x: [1, 2, 3] });
  expect(sizes).toEqual([3]);
});

test('an input may be a function, a variable may stand for its name, and any key may hold a fetch', async () => {
  const graph = defineGraph({ x: placeholder([]) }, ({ x }) => ({ x, w: variable('w', () => tf.scalar(1)) }));
  const session = await open({ graph, input: async () => [{ x: 7 }] });
  session.rawSession.setVariable(graph.outputs.w, 2);
  expect(session.rawSession.getVariable(graph.outputs.w)).toBe(2);
  expect(await session.run({ constructor: 'x' })).toEqual({ constructor: 7 });
});

test.each([
  [/"fetches", which only defineHook reads/, [{ fetches: 'total', afterRun: (_context, _values) => {} }], 'total'],
  [/Give them in one place/, [defineHook({ fetches: 'total', beforeRun: () => ({ fetches: 'sum' }) })], 'total'],
  [/the fetches are undefined/, [], undefined],
])('fetches are never silently dropped: %s', async (message, hooks, fetches) => {
  const run = MonitoredSession.use({ graph: counterGraph(), hooks }, (session) => session.run(fetches));
  await expect(run).rejects.toThrow(message);
});

test('a run that lacks a feed does not consume a batch that it could not use', async () => {
  const graph = defineGraph({ x: placeholder([]), a: placeholder([]) }, (inputs) => inputs);
  const session = await open({ graph, input: [{ x: 1 }, { x: 2 }] });
  await expect(session.run('a')).rejects.toThrow(/"a", which nothing feeds/);
  expect(await session.run('x')).toBe(1);
});

test('feature columns take no batch when everything is fed, and consume one that they refuse', async () => {
  const graph = defineGraph({ id: placeholder([null], { dtype: 'int32' }) }, (features) =>
    columns.linearModel(features, [columns.identity('id', { numBuckets: 2 })]),
  );
  const session = await open({ graph, input: [{ id: [5] }, { id: [0, 1] }] });
  expect(await session.run(graph.outputs, { id: [1] })).toMatchObject({ shape: [1, 1] });
  await expect(session.run(graph.outputs)).rejects.toThrow(/5/);
  expect(await session.run(graph.outputs)).toMatchObject({ shape: [2, 1] });
});
