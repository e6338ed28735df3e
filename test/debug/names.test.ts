import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import {
  defineGraph,
  LoggingTensorHookFactory,
  MonitoredSession,
  optimizers,
  ProfilerHook,
  placeholder,
} from 'hookstep';
import { expect, test } from 'vitest';
import { scratchFolder } from '../support/folders.js';
import { captureLogs } from '../support/logs.js';
import { lineAt, X } from './models.js';

const graph = defineGraph({ x: placeholder([null, 3]) }, ({ x }) => {
  const shared = tf.layers.dense({ units: 3, kernelInitializer: 'ones' });
  const hidden = tf.layers.activation({ activation: 'tanh' }).apply(shared.apply(x));
  const twice = shared.apply(hidden);
  const loss = tf.layers.dense({ units: 1, name: 'head' }).apply(twice).square().mean();
  const optimizer = optimizers.chain(optimizers.clipByValue(1e-3), optimizers.sgd({ learningRate: 0.25 }));
  return { loss, train: optimizer.minimize(loss) };
});
const use = (body, options = {}) => MonitoredSession.use({ graph, threads: 1, ...options }, body);

test("a layer's first output, a gradient before clipping and the rate have names, and fetchNames lists them", async () => {
  await use(async (session) => {
    const { train } = graph.outputs;
    const names = ['dense/output', 'activation/output', 'gradients/head/kernel', 'learning_rate'];
    const feeds = { x: [[1, 2, 3]] };
    const [output, activation, gradient, rate, own] = await session.run(
      [...names, train.gradients['head/kernel']],
      feeds,
    );
    expect([output.toArray(), activation.shape, gradient, rate]).toEqual([[[6, 6, 6]], [1, 3], own, 0.25]);
    const all = session.rawSession.fetchNames();
    expect(all).toEqual(expect.arrayContaining([...names, 'loss', 'x', 'head/kernel', 'global_step']));
    expect(await session.run(all, feeds)).toHaveLength(all.length);
    await expect(session.run('head/outptu')).rejects.toThrow(/Did you mean "head\/output"/);
  });
});

test('a factory accepts those names, but does not log them by default', async () => {
  const logs = captureLogs();
  const hooks = [['learning_rate'], undefined].map(
    (tensors) => new LoggingTensorHookFactory({ tensors, everyNIter: 1 }),
  );
  await use((session) => session.run(graph.outputs.train, { x: X }), { hooks });
  expect(logs.info).toEqual([
    'global_step = 1, learning_rate = 0.2500000',
    expect.stringMatching(/^global_step = 1, loss = \S+$/),
  ]);
});

test.each(['cpu', 'tfjs'])(
  "a profile on %s gives each kernel's layer, direction and line, and a table",
  async (engine) => {
    const [outputDir, logs] = [scratchFolder(), captureLogs()];
    const hooks = [new ProfilerHook({ saveSteps: 1, outputDir })];
    const twoSteps = async (session) => {
      for (const _ of [1, 2]) await session.run(graph.outputs.train, { x: X });
    };
    await use(twoSteps, { hooks, engine });
    const { traceEvents } = JSON.parse(readFileSync(join(outputDir, 'timeline-2.json'), 'utf8'));
    const ofHead = traceEvents.filter(({ args }) => args?.layer === 'head').map(({ args }) => args);
    expect(new Set(ofHead.map(({ direction }) => direction))).toEqual(new Set(['forward', 'backward', 'update']));
    const [, file, line] = /(.*):(\d+)/.exec(ofHead.find(({ direction }) => direction === 'backward').source);
    expect(lineAt({ file, line })).toContain("name: 'head'");
    expect(logs.info[0]).toMatch(/\n {2}layer +forward +backward +update +total ms +share +source\n/);
    expect(logs.info[0]).toMatch(new RegExp(`\\n {2}head( +[\\d.]+){4} +\\d+% +names.test.ts:${line}`));
  },
);
