import { dirname } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import { Dataset, defineGraph, Estimator, MonitoredSession, nativeEngine, optimizers, placeholder } from 'hookstep';
import { describe, expect, test } from 'vitest';
import { createEngine } from '../../../src/engines/create-engine.js';
import { Value } from '../../../src/runtime/value.js';
import { startNode } from '../../cluster/tasks.js';
import { compile, expectClose, integers, noise, value, withEngine } from '../../engines/harness.js';
import { expectSameValues, runCompiled, runEagerly, traceNodes } from '../../engines/traced.js';
import { scratchFolder } from '../../support/folders.js';

test('a checkpoint from any engine resumes on any other', async () => {
  const input = Dataset.fromArrays({ features: Int32Array.of(0, 3, 3, 1, 2, 0), labels: [1, 0, 2, 1, 0, 3] })
    .repeat()
    .batch(4);
  const modelFn = ({ features, labels }) => {
    const embedded = tf.layers.embedding({ inputDim: 4, outputDim: 5 }).apply(features.expandDims(1));
    const dropped = tf.layers.dropout({ rate: 0.3 }).apply(embedded, { training: true });
    const loss = tf.losses.meanSquaredError(labels, tf.layers.dense({ units: 1 }).apply(dropped).reshape([-1]));
    return { loss, trainOp: optimizers.adagrad({ learningRate: 0.1 }).minimize(loss) };
  };
  const weightsAfter = async (engines) => {
    const modelDir = scratchFolder();
    for (const engine of engines) {
      const estimator = new Estimator({ modelDir, modelFn, config: { engine } });
      await estimator.train(input, { steps: 5 });
      estimator.dispose();
    }
    return (await new Estimator({ modelDir, modelFn }).getVariableValue('embedding/embeddings')).data;
  };
  const mixed = await weightsAfter(['wasm', 'native', 'tfjs', nativeEngine({ device: 'cpu' }), 'wasm']);
  expectClose(mixed, await weightsAfter(Array(5).fill('wasm')), 'embeddings', 1e-5);
});

test.each([
  ['adam', {}],
  ['adamw', {}],
  ['lazyAdam', {}],
  ['adagrad', {}],
  ['adagrad', { initialAccumulatorValue: 0, epsilon: 0.01 }],
])('%s %j trains as on wasm, and a hook sees the weights from before each update', async (name, options) => {
  const train = (engine) => {
    const graph = defineGraph({ x: placeholder([2, 6, 6, 1]) }, ({ x }) => {
      const features = tf.layers.conv2d({ filters: 3, kernelSize: 3, activation: 'relu' }).apply(x);
      const loss = tf.maxPool(features, 2, 2, 'valid').sub(1).square().mean();
      return { train: optimizers[name]({ learningRate: 0.05, ...options }).minimize(loss) };
    });
    return MonitoredSession.use({ graph, engine }, async (session) => {
      const seen = [];
      for (let step = 0; step < 5; step++) {
        const [, kernel] = await session.run([graph.outputs.train, 'conv2d/kernel'], {
          x: noise([2, 6, 6, 1], step),
        });
        seen.push(...kernel.data);
      }
      return seen;
    });
  };
  expectClose(await train('native'), await train('wasm'));
});

test('a small program goes on from where it was, after a large one and after a profile', async () => {
  const count = value([0]);
  const interruptions = [
    async (engine) => (await compile(engine, (graph, feed) => graph.add('neg', [feed(noise([2 ** 16], 1))]))).run(),
    (_, counter) => expect(counter.program.profile([value([0])]).map(({ name }) => name)).toContain('AddV2'),
  ];
  for (const interrupt of interruptions) {
    await withEngine('native', async (engine) => {
      engine.write('count', count);
      const counter = await compile(engine, (graph, feed) =>
        graph.add('assign', [graph.add('add', [graph.variable('count', count), feed(value([1]))])], { name: 'count' }),
      );
      counter.run();
      await interrupt(engine, counter);
      expect([...counter.run()[0]]).toEqual([2]);
    });
  }
});

test.each([
  ['tf.logSoftmax', (x) => x.logSoftmax()],
  ['softmaxCrossEntropy', (x) => tf.losses.softmaxCrossEntropy(tf.onesLike(x), x, undefined, 0, tf.Reduction.NONE)],
])("%s runs on TensorFlow's LogSoftmax, and a NaN affects only its own row", async (_, fn) => {
  const x = noise([20, 20], 1);
  x.data[45] = Number.NaN;
  const { outputs } = traceNodes(fn, [x]);
  const timings = await withEngine('native', async (engine) => (await engine.compile(outputs)).profile([x]));
  expect(timings.map(({ name }) => name)).toContain('LogSoftmax');
  expect(timings.map(({ name }) => name)).not.toContain('Exp');
  expectSameValues(await runCompiled('native', fn, [x]), runEagerly(fn, [x]));
});

test('a host call is refused with the name of its kernel', () =>
  expect(runCompiled('native', (x) => tf.localResponseNormalization(x), [value([1], [1, 1, 1])])).rejects.toMatchObject(
    {
      name: 'EngineError',
      message: expect.stringContaining('LRN'),
    },
  ));

test('a missing device is an error that lists the available ones', async () => {
  await expect(createEngine(nativeEngine({ device: 'gpu:7' }))).rejects.toThrow(/"gpu:7".*"cpu:0"/);
  expect(() => nativeEngine({ device: 'tpu' })).toThrow(/"device"/);
});

test('an engine that has been disposed refuses to run', async () => {
  const { run } = await withEngine('native', (engine) =>
    compile(engine, (graph, feed) => graph.add('neg', [feed(value([1]))])),
  );
  expect(run).toThrow(/disposed/);
});

describe('memory', () => {
  // Each round handles a megabyte or more, so a leak would show as hundreds.
  const large = noise([2 ** 12, 64], 1);
  async function expectFlat(rounds, round) {
    for (let count = 0; count < rounds / 4; count++) await round();
    const before = process.memoryUsage.rss();
    for (let count = 0; count < rounds; count++) await round();
    expect((process.memoryUsage.rss() - before) / 2 ** 20).toBeLessThan(rounds / 4);
  }
  const sumOf = (graph, x) => graph.add('reduce', [x], { kind: 'sum', axes: [0, 1] });

  test('runs free their tensors, those that fail too', () =>
    withEngine('native', async (engine) => {
      const { run } = await compile(engine, (graph, feed) =>
        sumOf(graph, graph.add('gather', [feed(large), feed(integers([1]))])),
      );
      await expectFlat(400, () => {
        run();
        expect(() => run([large, integers([-1])])).toThrow();
      });
    }));

  test('an engine frees its variables', () =>
    expectFlat(200, () => withEngine('native', (engine) => engine.write('table', large))));

  test('programs that are disposed are freed, and the others still run', () =>
    withEngine('native', async (engine) => {
      const step = Value.scalar(0, 'int32');
      engine.write('step', step);
      const counter = await compile(engine, (graph) =>
        graph.add('assign', [graph.add('add', [graph.variable('step', step), graph.scalar(1, 'int32')])], {
          name: 'step',
        }),
      );
      await expectFlat(400, async () => {
        const { run, program } = await compile(engine, (graph, feed) =>
          sumOf(graph, graph.add('mul', [graph.constant(large), feed(value([2]))])),
        );
        run();
        program.dispose();
        counter.run();
      });
      expect([...engine.read('step')]).toEqual([500]);
    }));
});

describe('hookstep doctor', () => {
  const environment = dirname(dirname(process.env.HOOKSTEP_LIBTENSORFLOW));
  async function nativeFinding(env) {
    const { exited, output } = startNode(['src/cli/main.ts', 'doctor', '--json'], { env });
    expect(await exited, output.stderr).toBe(0);
    const { cpu, wasm, tfjs, native } = JSON.parse(output.lines.join('')).engines;
    expect(cpu).toEqual({ works: true, target: expect.any(String), reason: expect.any(String) });
    expect([wasm, tfjs]).toEqual([{ works: true }, { works: true }]);
    return native;
  }

  test.each([
    ['HOOKSTEP_LIBTENSORFLOW', { CONDA_PREFIX: '' }],
    ['the conda environment', { HOOKSTEP_LIBTENSORFLOW: '', CONDA_PREFIX: environment }],
    ["the system's paths", { HOOKSTEP_LIBTENSORFLOW: '', CONDA_PREFIX: '', LD_LIBRARY_PATH: `${environment}/lib` }],
  ])('finds the library through %s', async (_, env) => expect(await nativeFinding(env)).toEqual({ works: true }));

  test('does not look further when HOOKSTEP_LIBTENSORFLOW is wrong, and says how to install', async () => {
    const { problem } = await nativeFinding({
      HOOKSTEP_LIBTENSORFLOW: '/nowhere/libtensorflow.so',
      CONDA_PREFIX: environment,
    });
    expect(problem).toMatch(/HOOKSTEP_LIBTENSORFLOW is "\/nowhere.*micromamba create/);
  });

  test("gives the remedy if the system's libstdc++ is too old", async () => {
    const { problem } = await nativeFinding({ LD_PRELOAD: '' });
    if (problem) expect(problem).toContain(`LD_PRELOAD=${environment}/lib/libstdc++.so.6`);
  });
});
