import * as tf from '@tensorflow/tfjs';
import { afterAll, describe, expect, test } from 'vitest';
import { printGraph } from '../../src/graph/print.js';
import { currentTrace } from '../../src/trace/current-trace.js';
import * as api from '../../src/trace/index.js';
import { checkTfjs } from '../../src/trace/internals.js';
import { MOST_NODES } from '../../src/trace/recording.js';
import { TextInput } from '../../src/trace/trace.js';
import { MOST_TRACES_KEPT, TracedFunction } from '../../src/trace/traced-function.js';
import { captureLogs } from '../support/logs.js';
import { closeTo, failureOf, floats, gradientsOf, namesIn, start, traceOnce, valueFrom } from './harness.js';

const { assign, assignAdd, feedable, forwardUpdates, globalStep, group, named, random, stopGradient, variable } = api;
const rows = [
  [1, -2, 3],
  [0.5, 4, -1],
];
const batch = { x: valueFrom(rows) };

// TF.js's names and kernels belong to the process, which other test files share.
afterAll(() => {
  tf.disposeVariables();
  tf.unregisterKernel('Opaque', 'cpu');
});

describe('a trace', () => {
  test('is a printable graph', () => {
    const { trace } = traceOnce(({ x }) => x.matMul(variable('w', () => tf.ones([3, 1]))).exp());
    expect(printGraph([trace.resolve(trace.outputs).node]).split('\n')).toEqual([
      '%0: float32[2, 3] = input name="x"',
      '%1: float32[3, 1] = variable name="w"',
      '%2: float32[2, 1] = matMul %0 %1',
      '%3: float32[2, 1] = exp %2',
      'return %3',
    ]);
  });

  test('tells apart tensors that share storage, and copies captured ones at once', async () => {
    const captured = tf.tensor([1, 2, 3], undefined, 'int32');
    const [asFloats, asColumn] = [captured.toFloat(), captured.reshape([3, 1])];
    const { run, outputs } = await start(({ x }) => x.mul(asFloats).matMul(asColumn.toFloat()), batch);
    tf.dispose([captured, asFloats, asColumn]);
    expect(await run(outputs)).toEqual([[20], [7.5]]);
  });

  test('keeps tensors that tidy and dispose would free', async () => {
    const { run, outputs } = await start(({ x }) => {
      let inner;
      tf.tidy(() => {
        inner = x.sum();
      });
      inner.dispose();
      return inner.add(1);
    }, batch);
    expect(await run(outputs)).toBe(6.5);
  });

  test('hands over a column of strings as a TextInput', () => {
    const { trace } = traceOnce(({ city }) => ({ city }), { city: { shape: [2], dtype: 'string' } });
    expect(trace.outputs.city).toEqual(new TextInput('city', [2]));
  });

  test('leaves TF.js as it found it, also after an error', () => {
    const engine = tf.engine();
    const snapshot = () => [
      [engine.runKernel, engine.makeTensor, engine.makeVariable, tf.layers.Layer.prototype.apply, Math.random],
      [tf.memory().numTensors, engine.backend.numDataIds(), Object.keys(engine.registeredVariables)],
      [engine.state.gradientDepth, engine.state.kernelDepth, engine.state.scopeStack.length, tf.getBackend()],
    ];
    const model = ({ x }) => {
      const hidden = tf.layers.lstm({ units: 2, dropout: 0.5 }).apply(x, { training: true });
      return gradientsOf(hidden.mul(variable('v', () => tf.randomNormal([2]))).sum());
    };
    const before = snapshot();
    for (const each of traceOnce(model, { x: floats(2, 3, 1) }).variables.list()) each.initialValue(3);
    expect(() => traceOnce((inputs) => model(inputs).v.dataSync(), { x: floats(2, 3, 1) })).toThrow();
    expect(snapshot()).toEqual(before);
  });

  test('runs on the cpu backend, whichever is active', async () => {
    const lowPrecision = Object.assign(new tf.MathBackendCPU(), { floatPrecision: () => 16, epsilon: () => 1e-4 });
    tf.registerBackend('low', () => lowPrecision, -1);
    await tf.setBackend('low');
    const { trace } = traceOnce(() => tf.backend().epsilon());
    const after = tf.getBackend();
    await tf.setBackend('cpu');
    tf.removeBackend('low');
    expect([trace.outputs, after]).toEqual([1e-7, 'low']);
  });

  test('refuses a TF.js whose internals may differ', () => {
    expect(() => checkTfjs('5.0.0')).toThrow(/needs @tensorflow\/tfjs 4\.22 .* found 5\.0\.0/);
    expect(() => checkTfjs('4.10.0')).toThrow(/found 4\.10\.0/);
  });

  test('of an LSTM is small enough for 6,000 time steps', () => {
    const sizeAt = (steps) => {
      const lstm = ({ x }) => gradientsOf(tf.layers.lstm({ units: 2 }).apply(x).sum());
      return traceOnce(lstm, { x: floats(2, steps, 1) }).trace.graph.nodes.length;
    };
    expect(((sizeAt(160) - sizeAt(80)) / 80) * 6000).toBeLessThan(MOST_NODES);
  });

  test('is refused past the limit on its size', () => {
    const { name, message, line } = failureOf(({ x }) => {
      const { graph } = currentTrace('test');
      let node = currentTrace('test').nodeOf(x);
      while (graph.nodes.length <= MOST_NODES) node = graph.add('neg', [node]);
      return x.tanh();
    });
    expect([name, message, line]).toEqual([
      'ResourceExhaustedError',
      expect.stringContaining('more than 500,000 operations'),
      expect.stringContaining('x.tanh()'),
    ]);
  }, 60_000);
});

describe('the cache of traces', () => {
  test('gives one trace for each signature, drops the oldest, and warns once of churn', () => {
    const logs = captureLogs();
    const traced = new TracedFunction(({ x }) => x.mean());
    const first = traced.trace({ x: floats(1), y: floats() });
    expect(traced.trace({ y: floats(), x: floats(1) })).toBe(first);
    for (let size = 2; size <= MOST_TRACES_KEPT; size++) traced.trace({ x: floats(size) });
    expect(logs.warn).toEqual([]);
    for (const size of [100, 101]) traced.trace({ x: floats(size) });
    expect(traced.trace({ x: floats(1), y: floats() })).not.toBe(first);
    expect(logs.warn).toEqual([expect.stringMatching(/more than 32 input shapes.*float32\[100\].*Pad/)]);
  });

  test('warns of a counter that would be frozen into the step', () => {
    const logs = captureLogs();
    let calls = 0;
    traceOnce(({ x }) => tf.dropout(x, 0.5).mul(tf.randomNormal([3], 0, 1, 'float32', 7)));
    expect(logs.warn).toEqual([]);
    traceOnce(({ x }) => x.mul(calls++));
    expect(logs.warn).toEqual([expect.stringMatching(/different step.*globalStep\(\)/)]);
  });
});

test('work that only the first run does is not mistaken for a counter', () => {
  const logs = captureLogs();
  const pretrained = tf.layers.dense({ units: 1, useBias: false, weights: [tf.ones([3, 1])] });
  let table;
  traceOnce(({ x }) => {
    table ??= tf.range(0, 3).square();
    return pretrained.apply(x.add(table));
  });
  expect(logs.warn).toEqual([]);
});

test('a trace may start inside another', () => {
  const dense = (x) => tf.layers.dense({ units: 1, kernelInitializer: 'ones' }).apply(x);
  const { trace, traced } = traceOnce(({ x }) => [traceOnce((inner) => dense(inner.x)).variables, dense(x)]);
  expect(trace.outputs[0].get('dense/kernel').initialValue(0).toArray()).toEqual([[1], [1], [1]]);
  expect(namesIn(traced)).toEqual(['dense/kernel', 'dense/bias']);
});

describe('gradients', () => {
  const weights = [0.5, -1, 2];
  const losses = {
    'through a custom gradient': (x, w) => tf.losses.softmaxCrossEntropy(tf.oneHot([0, 2], 3), x.mul(w)),
    'through a fused op': (x, w) => tf.fused.matMul({ a: x, b: w.reshape([3, 1]), activation: 'relu' }).sum(),
    "through a user's custom gradient": (x, w) => {
      const doubled = tf.customGrad((a, save) => {
        save([a]);
        return { value: a.square(), gradFunc: (dy, [saved]) => dy.mul(saved).mul(7) };
      });
      return doubled(x.mul(w)).sum();
    },
    'of a gradient penalty': (x, w) =>
      tf
        .grad((input) => input.mul(w).square().sum())(x)
        .square()
        .mean(),
  };

  test.each(Object.keys(losses))('match eager TF.js %s', async (key) => {
    const { run, outputs } = await start(
      ({ x }) =>
        gradientsOf(
          losses[key](
            x,
            variable('w', () => tf.tensor(weights)),
          ),
        ),
      batch,
    );
    // TF.js's own leak check mistakes the tensors that its cross-entropy saves for a leak.
    tf.env().set('IS_TEST', false);
    const expected = tf.grad((w) => losses[key](tf.tensor(rows), w))(tf.tensor(weights));
    tf.env().set('IS_TEST', true);
    expect(await run(outputs.w)).toEqual(closeTo(expected, 3));
  });

  test('of two losses share one forward pass, and stop where they are told to', async () => {
    const { run, outputs } = await start(() => {
      const [a, b] = [variable('a', () => tf.scalar(2)), variable('b', () => tf.scalar(3))];
      const product = a.mul(b);
      return [gradientsOf(product, [a]), gradientsOf(product.square(), ['b']), gradientsOf(stopGradient(a).mul(b))];
    });
    expect(outputs.map(Object.keys)).toEqual([['a'], ['b'], ['b']]);
    expect([await run(outputs[0].a), await run(outputs[1].b)]).toEqual([3, 24]);
  });

  test('go to the trainable variables that the loss reads, not to all in the process', () => {
    const [used, fixed] = [tf.variable(tf.scalar(1), true, 'used'), tf.variable(tf.scalar(1), false, 'fixed')];
    tf.variable(tf.scalar(1), true, 'bystander');
    const { trace, traced } = traceOnce(() => gradientsOf(used.mul(fixed)));
    expect([Object.keys(trace.outputs), namesIn(traced)]).toEqual([['used'], ['used', 'fixed']]);
  });

  test("come from TF.js's variableGrads too", async () => {
    const { run, outputs } = await start(() => {
      const w = variable('weight', () => tf.scalar(3));
      return tf.variableGrads(() => w.square()).grads;
    });
    expect(await run(outputs.weight)).toBe(6);
  });

  test('of an embedding are row-sparse, also when it is used twice', () => {
    const { trace } = traceOnce(
      ({ ids }) => {
        const embedding = tf.layers.embedding({ inputDim: 1000, outputDim: 2 });
        return gradientsOf(
          embedding
            .apply(ids)
            .mul(embedding.apply(ids.add(1)))
            .sum(),
        );
      },
      { ids: { shape: [2, 3], dtype: 'int32' } },
    );
    const { node } = trace.resolve(trace.outputs['embedding/embeddings']);
    expect(node.inputs.map(({ op }) => op)).toEqual(['scatterAdd', 'scatterAdd']);
  });
});

describe('the in-function API', () => {
  test('assigns only when fetched, and yields the new value', async () => {
    const { run, read, outputs } = await start(() => {
      const v = variable('v', () => tf.tensor([1, 2]));
      const [add, tick] = [assignAdd(v, 10), assignAdd(globalStep(), 1)];
      return { add, set: assign('v', [5, 6]), both: group(add, tick), doubled: v.mul(2) };
    });
    expect([await run(outputs.doubled), read('v')]).toEqual([
      [2, 4],
      [1, 2],
    ]);
    expect([await run(outputs.add), await run(outputs.set)]).toEqual([
      [11, 12],
      [5, 6],
    ]);
    await run(outputs.both);
    expect([read('v'), read('global_step'), outputs.both.yieldsValue]).toEqual([[15, 16], 1, false]);
  });

  test("follows Variable.assign without changing the user's variable", async () => {
    const logs = captureLogs();
    const [a, b] = [tf.variable(tf.scalar(1), true, 'a'), tf.variable(tf.scalar(5), true, 'b')];
    const { run, read, outputs } = await start(() => {
      a.assign(b);
      b.assign(a.add(1));
      return { sum: a.add(b), update: forwardUpdates() };
    });
    expect([a.arraySync(), await run(outputs.sum), read('a')]).toEqual([1, 11, 1]);
    await run(outputs.update);
    expect([read('a'), read('b'), logs.warn]).toEqual([5, 6, []]);
    traceOnce(() => a.assign(b));
    expect(logs.warn).toEqual([expect.stringMatching(/changes "a" .*tracing\.test.*forwardUpdates/)]);
  });

  test('uses the default of a feedable unless it is fed', async () => {
    const { run, outputs } = await start(() => feedable('rate', 0.5).add(feedable('rate', 0.5)));
    expect([await run(outputs), await run(outputs, { rate: valueFrom(4) })]).toEqual([1, 8]);
  });

  test.each([
    [/both named "w"/, () => [1, 2].map(() => variable('w', () => tf.scalar(0)))],
    [/taken by one of hookstep's own/, () => variable('global_step', () => tf.scalar(0))],
    [/initializer, such as .* must be a function/, () => variable('w', tf.scalar(0))],
    [/must return a tensor/, () => variable('w', () => 0)],
    [/cannot depend on a batch/, ({ x }) => variable('w', () => x.mean())],
    [/no option "trainible". Did you mean "trainable"/, () => variable('w', () => tf.scalar(0), { trainible: false })],
    [
      /"w" is float32\[\], and cannot be assigned a float32\[2, 3\]/,
      ({ x }) =>
        assign(
          variable('w', () => tf.scalar(0)),
          x,
        ),
    ],
    [/no variable "global_stop". Did you mean "global_step"/, () => assignAdd('global_stop', 1)],
    [/must be a whole number/, () => assignAdd(globalStep(), 0.5)],
    [/"a" is already taken/, ({ x }) => [named('a', x), named('a', x.neg())]],
    [/"x" is already an input/, () => feedable('x', 1)],
    [/another default/, () => [feedable('r', 1), feedable('r', 2)]],
    [/random.uniform\(\): "maxval"/, () => random.uniform([2], { minval: 3 })],
  ])('refuses a mistake: %s', (message, fn) => {
    expect(() => traceOnce(fn)).toThrow(message);
  });

  test('says where it may be used', () => {
    expect(() => globalStep()).toThrow(/globalStep\(\) works only inside a graph function/);
  });
});

describe("an error names the user's line", () => {
  const outside = tf.variable(tf.scalar(1), true, 'outside');
  tf.registerKernel({ kernelName: 'Opaque', backendName: 'cpu', kernelFunc: ({ inputs }) => tf.clone(inputs.x) });
  const opaque = (x) => tf.engine().runKernel('Opaque', { x });

  test.each([
    [/cannot read the value/, 'dataSync', ({ x }) => x.sum().dataSync()],
    [/cannot read the value/, 'arraySync', () => outside.arraySync()],
    [/cannot read the value/, 'print', () => random.uniform([1]).print()],
    [/cannot read the value/, 'data()', ({ x }) => void x.data()],
    [/cannot read the value/, 'array()', () => void outside.array()],
    [/Math.random\(\) runs once.*random.uniform/, 'Math.random', ({ x }) => x.mul(Math.random())],
    [/Math.random\(\) runs once/, 'shuffle', () => tf.util.shuffle([1, 2, 3])],
    [/tf.randomNormal\(\) runs once.*random.normal/, 'randomNormal', ({ x }) => tf.randomNormal([3]).mul(2).add(x)],
    [/random.uniform\(\)/, 'randomUniform', () => ({ noise: tf.randomUniform([3]) })],
    [/random.truncatedNormal/, 'truncatedNormal', () => tf.truncatedNormal([3]).dataSync()],
    [/tf.randomGamma\(\)/, 'randomGamma', () => named('noise', tf.randomGamma([3], 1))],
    [/tf.rand\(\)/, 'tf.rand(', ({ x }) => x.add(tf.rand([3], Math.random))],
    [/shape that Unique gives/, 'unique', ({ x }) => tf.unique(x.flatten())],
    [/Opaque, which has no gradient/, 'tf.engine()', () => gradientsOf(opaque(outside))],
    [/optimizers.adam/, 'minimize', () => tf.train.sgd(1).minimize(() => outside.square())],
    [/optimizers.adam/, 'applyGradients', () => tf.train.adam().applyGradients({ outside: outside.neg() })],
    [/optimizers.adam/, 'applyGradients', () => tf.train.momentum(1, 0).applyGradients({ outside: outside.neg() })],
    [/random one/, 'randomWidth', () => tf.layers.randomWidth({ factor: 0.5 }).apply(tf.ones([1, 2, 2, 1]))],
  ])('%s in %s', (message, text, fn) => {
    expect(failureOf(fn)).toEqual({
      name: 'TraceError',
      message: expect.stringMatching(message),
      line: expect.stringContaining(text),
    });
  });

  test('for a loss that cannot be minimized, and for an async function', () => {
    expect(() => traceOnce(({ x }) => gradientsOf(x))).toThrow(/must be a float32 scalar, but got float32\[2, 3\]/);
    expect(() => traceOnce(({ x }) => gradientsOf(x.sum()))).toThrow(/no trainable variable/);
    expect(() => traceOnce(async ({ x }) => await tf.whereAsync(x.greater(0)))).toThrow(/cannot be async/);
  });

  test('for a tensor or a variable that is used after its trace', () => {
    const { outputs } = traceOnce(({ x }) => [x.sum(), variable('w', () => tf.scalar(1))]).trace;
    expect(() => outputs[0].dataSync()).toThrow(/holds no value. Fetch it.*tracing\.test\.ts/);
    expect(() => outputs[0].mul(2)).toThrow(/holds no value/);
    expect(() => outputs[1].dataSync()).toThrow(/"w" was made inside.*getVariable/);
    expect(() => traceOnce(({ x }) => x.add(outputs[0]))).toThrow(/belongs to another run/);
  });

  test('but a constant can be read, and kept for later', () => {
    let kept;
    const traced = new TracedFunction(({ x }) => {
      kept ??= tf.range(0, 3).square();
      return [kept.sum().arraySync(), x.add(kept)];
    });
    expect([1, 2].map((size) => traced.trace({ x: floats(size, 3) }).outputs[0])).toEqual([5, 5]);
    expect(kept.add(1).arraySync()).toEqual([1, 2, 5]);
  });
});

describe('a dry run', () => {
  test('shows the initial values of any seed', () => {
    const traced = new TracedFunction(() => variable('w', () => tf.randomNormal([2])).arraySync());
    const initial = (seed) => traced.variables.get('w').initialValue(seed);
    expect(traced.runEagerly({}, () => initial(4))).toEqual(initial(4).toArray());
    expect(initial(4)).not.toEqual(initial(0));
  });

  test('lets the function read every tensor, and changes nothing', () => {
    const counter = tf.variable(tf.scalar(0), false, 'counter');
    const seen = [];
    const traced = new TracedFunction(({ x }) => {
      const y = tf.layers.dense({ units: 1, kernelInitializer: 'ones' }).apply(x).mul(feedable('scale', 2));
      counter.assign(counter.add(1));
      seen.push(y.arraySync(), counter.arraySync(), random.uniform([]).arraySync() < 1);
      return { loss: y.sum(), train: group(forwardUpdates(), ...Object.values(gradientsOf(y.sum()))) };
    });
    const { numTensors } = tf.memory();
    const { loss } = traced.runEagerly(batch, (name) => traced.variables.get(name).initialValue(0));
    expect(seen).toEqual([[[4], [7]], 1, true]);
    expect([loss.arraySync(), counter.arraySync(), tf.memory().numTensors]).toEqual([11, 0, numTensors]);
  });
});
