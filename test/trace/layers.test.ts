import * as tf from '@tensorflow/tfjs';
import { describe, expect, test } from 'vitest';
import { currentTrace } from '../../src/trace/current-trace.js';
import { forwardUpdates, regularizationLoss, variable } from '../../src/trace/index.js';
import { TracedFunction } from '../../src/trace/traced-function.js';
import { VariableStore } from '../../src/trace/variable-store.js';
import { captureLogs } from '../support/logs.js';
import { closeTo, floats, gradientsOf, namesIn, start, traceOnce, valueFrom } from './harness.js';

const rows = [
  [1, -2, 3],
  [0.5, 4, -1],
];
const batch = { x: valueFrom(rows) };
const sequences = rows.map((row) => row.map((each) => [each]));
const sequenceTypes = { x: floats(2, 3, 1) };
const dense = (options = {}) => tf.layers.dense({ units: 3, ...options });

/** Traces one model function in each mode, with shared variables. */
function traceModes(modelFn, modes = ['train', 'predict']) {
  const variables = new VariableStore();
  const traces = modes.map((mode) =>
    new TracedFunction(({ x }) => modelFn(x, mode === 'train'), { variables }).trace({ x: floats(2, 3) }),
  );
  return { variables, used: traces.map((trace) => [...trace.variables].filter((name) => name.endsWith('kernel'))) };
}

describe('names', () => {
  const twoLayers = ['dense/kernel', 'dense/bias', 'dense_1/kernel', 'dense_1/bias'];
  const sequential = () => tf.sequential({ layers: [dense({ inputShape: [3] }), tf.layers.reLU(), dense()] });
  const reload = async (model) => {
    let saved;
    await model.save(tf.io.withSaveHandler(async (artifacts) => (saved = artifacts)));
    return tf.loadLayersModel(tf.io.fromMemory(saved));
  };

  test('are the same inside, outside and loaded, whatever else the process has built', async () => {
    const [outside, loaded] = [sequential(), await reload(sequential())];
    const functions = [
      ({ x }) => [dense(), dense()].reduce((hidden, layer) => layer.apply(hidden), x),
      ({ x }) => sequential().apply(x),
      ({ x }) => outside.apply(x),
      ({ x }) => loaded.predict(x),
      ({ x }) => [outside.weights.map((weight) => weight.read().sum()), outside.apply(x)],
    ];
    for (const fn of functions) {
      const { traced } = traceOnce(fn);
      traced.trace({ x: floats(5, 3) });
      expect(namesIn(traced)).toEqual(twoLayers);
    }
  });

  test('keep two copies of one outside model apart, though its layers are named', async () => {
    const online = tf.sequential({ layers: [dense({ name: 'q', useBias: false, inputShape: [3] })] });
    const target = await reload(online);
    expect(namesIn(traceOnce(({ x }) => online.apply(x).sub(target.apply(x))))).toEqual(['q/kernel', 'q_1/kernel']);
  });

  test('follow cells, wrappers and sublayers', () => {
    class Block extends tf.layers.Layer {
      static className = 'Block';
      query = dense({ useBias: false });
      call(x) {
        return this.query.apply(x);
      }
    }
    const rnn = () => tf.layers.simpleRNN({ units: 1, useBias: false, returnSequences: true });
    const layers = () => [
      rnn(),
      tf.layers.bidirectional({ layer: rnn() }),
      tf.layers.timeDistributed({ layer: dense({ useBias: false }) }),
      new Block(),
    ];
    const applyAll = (all, x) => all.reduce((hidden, layer) => layer.apply(hidden), x);
    const outside = layers();
    applyAll(outside, tf.tensor(sequences));
    for (const fn of [({ x }) => applyAll(layers(), x), ({ x }) => applyAll(outside, x)]) {
      expect(namesIn(traceOnce(fn, sequenceTypes))).toEqual([
        ...['simple_rnn', 'bidirectional/forward', 'bidirectional/backward'].flatMap((key) => [
          `${key}/kernel`,
          `${key}/recurrent_kernel`,
        ]),
        'time_distributed/kernel',
        'block/query/kernel',
      ]);
    }
  });

  test('show on the weights of a layer built inside', () => {
    const { outputs } = traceOnce(({ x }) => {
      const layer = dense();
      layer.apply(x);
      return layer.weights;
    }).trace;
    expect(outputs.map(({ name }) => name)).toEqual(['dense/kernel', 'dense/bias']);
  });
});

describe('layers built inside a model function', () => {
  test.each([
    ['train', 'predict'],
    ['predict', 'train'],
  ])('an unnamed head for training only is refused (%s, then %s)', (...modes) => {
    const inPlace = (x, isTraining) => {
      if (isTraining) tf.layers.dense({ units: 3 }).apply(x);
      return tf.layers.dense({ units: 3 }).apply(x);
    };
    const byHelper = (x, isTraining) => {
      if (isTraining) dense().apply(x);
      return dense().apply(x);
    };
    const byBranch = (x, isTraining) => (isTraining ? [dense().apply(x), dense().apply(x)] : dense().apply(x));
    const byLoop = (x, isTraining) => (isTraining ? [3, 3] : [3]).map((units) => dense({ units }).apply(x));
    for (const modelFn of [inPlace, byHelper, byBranch, byLoop]) {
      expect(() => traceModes(modelFn, modes)).toThrow(/Give a name to each layer.*layers\.test\.ts/);
    }
  });

  test('layers in another order are refused', () => {
    const modelFn = (x, isTraining) => {
      const first = dense();
      const second = dense();
      return isTraining ? second.apply(first.apply(x)) : first.apply(second.apply(x));
    };
    expect(() => traceModes(modelFn)).toThrow(/would swap weights/);
  });

  test('a named head, a head that comes last, and one network called from two places are fine', () => {
    const network = (x) => dense().apply(dense().apply(x));
    const named = (x, isTraining) => [isTraining && dense({ name: 'aux' }).apply(x), dense().apply(x)];
    const last = (x, isTraining) => [dense().apply(x), isTraining && dense().apply(x)];
    const twoPlaces = (x, isTraining) => (isTraining ? network(tf.layers.dropout({ rate: 0.1 }).apply(x)) : network(x));
    const both = ['dense/kernel', 'dense_1/kernel'];
    expect(traceModes(named).used).toEqual([['aux/kernel', 'dense/kernel'], ['dense/kernel']]);
    expect(traceModes(last).used).toEqual([both, ['dense/kernel']]);
    expect(traceModes(twoPlaces).used).toEqual([both, both]);
  });

  test('an outer layer that is not yet built, or one kept from the first run, shifts no numbers', () => {
    const outer = dense();
    let kept;
    const { used } = traceModes((x) => {
      kept ??= dense();
      return dense().apply(kept.apply(outer.apply(x)));
    });
    const all = ['dense/kernel', 'dense_1/kernel', 'dense_2/kernel'];
    expect(used).toEqual([all, all]);
  });

  test('an outer layer for training only keeps its weights, with a warning', () => {
    const logs = captureLogs();
    const [aux, head] = [dense(), dense()];
    const { used } = traceModes((x, isTraining) => [isTraining && aux.apply(x), head.apply(x)]);
    expect(used[1]).toEqual(['dense_1/kernel']);
    expect(logs.warn).toEqual([expect.stringMatching(/"dense_1" would be "dense"/)]);
  });

  test('trainable: false is honoured, and freezing does not leak into the next trace', () => {
    const { traced, trace, variables } = traceOnce(({ x }) => {
      const [fixed, free] = [dense({ trainable: false, useBias: false }), dense({ useBias: false })];
      const gradients = gradientsOf(free.apply(fixed.apply(x)).sum());
      free.trainable = false;
      return Object.keys(gradients);
    });
    expect([trace.outputs, traced.trace({ x: floats(1, 3) }).outputs]).toEqual([
      ['dense_1/kernel'],
      ['dense_1/kernel'],
    ]);
    expect(variables.get('dense/kernel').trainable).toBe(false);
  });

  test('given weights are the initial value, not an assignment on every step', async () => {
    const pretrained = tf.fill([3, 3], 2);
    const { run, trace, outputs } = await start(({ x }) => {
      const [given, set] = [dense({ weights: [pretrained, tf.ones([3])] }), dense({ useBias: false })];
      const y = set.apply(given.apply(x));
      set.setWeights([tf.eye(3)]);
      return { y, updates: currentTrace('test').forwardUpdates().length };
    }, batch);
    expect(await run(outputs.y)).toEqual([
      [5, 5, 5],
      [8, 8, 8],
    ]);
    expect([outputs.updates, trace.graph.nodes.some(({ op }) => op === 'assign')]).toEqual([0, false]);
  });

  test.each([
    [['same', 'same'], 'same'],
    [['dense_1', undefined, undefined], 'dense_1'],
    [[undefined, undefined, 'dense_1'], 'dense_1'],
  ])('the names %j are refused', (names, clash) => {
    expect(() => traceOnce(({ x }) => names.map((name) => dense({ name }).apply(x)))).toThrow(`both named "${clash}"`);
  });

  test('dispose is refused', () => {
    const fn = ({ x }) => {
      const layer = dense();
      layer.apply(x);
      layer.dispose();
    };
    expect(() => traceOnce(fn)).toThrow(/cannot dispose a layer/);
  });

  test('a dropped mask gets a warning that names the remedy', () => {
    const logs = captureLogs();
    const embed = () => tf.layers.embedding({ inputDim: 4, outputDim: 2, maskZero: true, inputLength: 3 });
    const lstm = () => tf.layers.lstm({ units: 1 });
    traceOnce(({ x }) => tf.sequential({ layers: [embed(), lstm()] }).apply(x));
    traceOnce(({ x }) => {
      const embedding = embed();
      return lstm().apply(embedding.apply(x), { mask: embedding.computeMask(x) });
    });
    expect(logs.warn).toEqual([]);
    traceOnce(({ x }) => lstm().apply(tf.layers.dropout({ rate: 0.1 }).apply(embed().apply(x))));
    expect(logs.warn).toEqual([expect.stringMatching(/without its mask.*layers\.test\.ts.*\{ mask/)]);
  });

  test.each([[[3, 8]], [[8, 3]], [[2, 2, 5]]])(
    "the fast orthogonal initializer gives TF.js's matrix for %j",
    (shape) => {
      const initializer = tf.initializers.orthogonal({ seed: 5, gain: 2 });
      const { variables } = traceOnce(() => dense({ name: 'layer' }).addWeight('w', shape, 'float32', initializer));
      expect(variables.get('layer/w').initialValue(0).toArray()).toEqual(closeTo(initializer.apply(shape, 'float32')));
    },
  );

  test('a weight that depends on the batch is refused', () => {
    const { traced } = traceOnce(({ x }) => dense().apply(x));
    expect(() => traced.trace({ x: floats(2, 4) })).toThrow(/"dense\/kernel" was float32\[3, 3\].*now float32\[4, 3\]/);
  });
});

test('freezing an outside layer traces again', () => {
  const layers = [dense({ useBias: false }), dense({ useBias: false })];
  const { traced, trace } = traceOnce(({ x }) => Object.keys(gradientsOf(layers[1].apply(layers[0].apply(x)).sum())));
  layers[0].trainable = false;
  expect([trace.outputs.length, traced.trace({ x: floats(2, 3) }).outputs]).toEqual([2, ['dense_1/kernel']]);
});

test.each([
  () => tf.layers.dropout({ rate: 0.5 }),
  () => tf.layers.batchNormalization(),
  () => tf.layers.gru({ units: 1, dropout: 0.5 }),
])('a training step warns of a layer that is applied without the training flag: %s', (make) => {
  const logs = captureLogs();
  traceOnce(({ x }) => make().apply(x, { training: false }), sequenceTypes, { training: true });
  traceOnce(({ x }) => make().apply(x), sequenceTypes, { training: false });
  expect(logs.warn).toEqual([]);
  traceOnce(({ x }) => make().apply(x), sequenceTypes, { training: true });
  expect(logs.warn).toEqual([expect.stringContaining('without { training: true }')]);
});

describe('batch norm', () => {
  test('uses and keeps its averages when it is frozen', async () => {
    const layer = tf.layers.batchNormalization({ trainable: false });
    const fn = ({ x }) => ({ y: layer.apply(x, { training: true }), update: forwardUpdates() });
    const { run, read, outputs } = await start(fn, batch);
    await run(outputs.update);
    expect(await run(outputs.y)).toEqual(closeTo(layer.apply(tf.tensor(rows))));
    expect(read('batch_normalization/moving_mean')).toEqual([0, 0, 0]);
  });

  test('moves its averages as TF.js does', async () => {
    const layer = tf.layers.batchNormalization({ momentum: 0.5 });
    const fn = ({ x }) => ({ y: layer.apply(x, { training: true }), update: forwardUpdates() });
    const { run, read, outputs } = await start(fn, batch);
    await run(outputs.update);
    expect(await run(outputs.y)).toEqual(closeTo(layer.apply(tf.tensor(rows), { training: true })));
    const averages = ['moving_mean', 'moving_variance'].map((name) => read(`batch_normalization/${name}`));
    expect(averages).toEqual(
      layer
        .getWeights()
        .slice(2)
        .map((weight) => closeTo(weight)),
    );
    expect(averages[0]).toEqual([0.375, 0.5, 0.5]);
  });

  test.each([
    [{ center: false }, 'gamma'],
    [{ scale: false }, 'beta'],
  ])('trains with %j', async (options, weight) => {
    const { run, outputs } = await start(({ x }) => {
      const y = tf.layers.batchNormalization({ epsilon: 0, ...options }).apply(x, { training: true });
      return gradientsOf(y.mul([[1], [3]]).sum());
    }, batch);
    expect(await run(outputs[`batch_normalization/${weight}`])).toEqual(
      closeTo(weight === 'beta' ? [4, 4, 4] : [-2, 2, -2]),
    );
  });
});

describe('a stateful recurrent layer', () => {
  const options = { units: 2, stateful: true, kernelInitializer: 'ones', recurrentInitializer: 'ones' };
  const stateful = () => tf.layers.lstm({ ...options, batchInputShape: [2, 3, 1] });
  const reference = stateful();
  const expected = [1, 2].map(() => closeTo(reference.apply(tf.tensor(sequences))));

  test('carries its state from step to step', async () => {
    const fn = ({ x }) => ({ y: stateful().apply(x), update: forwardUpdates() });
    const { run, outputs, traced } = await start(fn, { x: valueFrom(sequences) });
    const first = await run(outputs.y);
    await run(outputs.update);
    expect([first, await run(outputs.y)]).toEqual(expected);
    expect(namesIn(traced)).toEqual(expect.arrayContaining(['lstm/state_0', 'lstm/state_1']));
  });

  test('from outside still predicts and resets', () => {
    const model = tf.sequential({ layers: [stateful()] });
    const { variables } = traceOnce(({ x }) => model.apply(x), sequenceTypes);
    const predict = () => model.predict(tf.tensor(sequences)).arraySync();
    expect([predict(), predict()]).toEqual(expected);
    model.resetStates();
    expect(variables.get('lstm/state_1').initialValue(0).toArray()).toEqual([
      [0, 0],
      [0, 0],
    ]);
    expect(predict()).toEqual(expected[0]);
  });
});

describe('regularizers', () => {
  const penalized = { kernelInitializer: 'ones', kernelRegularizer: tf.regularizers.l2({ l2: 1 }) };

  test("include an LSTM's, also inside a wrapper", async () => {
    const lstm = (more) => tf.layers.lstm({ units: 1, returnSequences: true, ...penalized, ...more });
    const layers = [lstm({ inputShape: [3, 1] }), tf.layers.bidirectional({ layer: lstm() }), dense(penalized)];
    const model = tf.sequential({ layers });
    const fn = ({ x }) => [model.apply(x), regularizationLoss(model), regularizationLoss()];
    const { run, outputs } = await start(fn, { x: valueFrom(sequences) });
    expect([await run(outputs[1]), await run(outputs[2])]).toEqual([4 + 8 + 6, 4 + 8 + 6]);
  });

  test('of a shared layer count as in TF.js', () => {
    const [input, shared] = [tf.input({ shape: [3] }), dense(penalized)];
    const model = tf.model({ inputs: input, outputs: shared.apply(shared.apply(input)) });
    expect(regularizationLoss(model).arraySync()).toBe(tf.addN(model.calculateLosses()).arraySync());
  });

  test('get a warning only when the loss leaves them out', () => {
    const logs = captureLogs();
    const withPenalty = (penaltyOf) =>
      traceOnce(({ x }) => {
        const layer = dense(penalized);
        dense({ name: 'other', ...penalized }).apply(x);
        currentTrace('test').warnOfMissingRegularizers(layer.apply(x).sum().add(penaltyOf(layer)));
      });
    withPenalty((layer) => layer.calculateLosses()[0]);
    expect(logs.warn).toEqual([]);
    withPenalty(() => 0);
    expect(logs.warn).toEqual([expect.stringMatching(/regularizer of "dense\/kernel", .*regularizationLoss/)]);
  });
});

test("a layer's constraint can be applied to a new value", async () => {
  const { run, outputs } = await start(({ x }) => {
    dense({ kernelConstraint: 'nonNeg' }).apply(x);
    const context = currentTrace('test');
    return ['dense/kernel', 'dense/bias'].map((name) => ({
      has: context.hasConstraint(name),
      value: context.tensorOf(context.constrain(name, context.nodeOf(x))),
    }));
  }, batch);
  expect(outputs.map(({ has }) => has)).toEqual([true, false]);
  expect([await run(outputs[0].value), await run(outputs[1].value)]).toEqual([
    [
      [1, 0, 3],
      [0.5, 4, 0],
    ],
    rows,
  ]);
});

describe('category encoding', () => {
  const table = [
    [0, 2, 2],
    [1, 3, 0],
  ];

  test.each([
    ['oneHot', [3, 0, 1]],
    ['oneHot', [[3], [0]]],
    ['multiHot', table],
    ['multiHot', [0, 2]],
    ['count', table],
    ['count', table, rows],
  ])('%s of %j is as in TF.js', async (outputMode, ids, weights = undefined) => {
    const encode = (x) =>
      tf.layers
        .categoryEncoding({ numTokens: 4, outputMode })
        .apply(x, weights && { countWeights: tf.tensor(weights) });
    const { run, outputs } = await start(({ x }) => encode(x), { x: valueFrom(ids) });
    expect(await run(outputs)).toEqual(encode(tf.tensor(ids)).arraySync());
  });

  test('names an id that is out of range', async () => {
    const fn = ({ x }) => tf.layers.categoryEncoding({ numTokens: 4, outputMode: 'oneHot' }).apply(x);
    const { run, outputs } = await start(fn, { x: valueFrom([1, 17]) });
    await expect(run(outputs)).rejects.toThrow(/17/);
  });
});

test("a long sequence's gradient is exact until it has vanished, and then 0", async () => {
  const steps = 140;
  const { run, trace } = await start(() => {
    const halving = tf.layers.simpleRNN({
      units: 1,
      activation: 'linear',
      kernelInitializer: 'ones',
      recurrentInitializer: tf.initializers.constant({ value: 0.5 }),
    });
    return gradientsOf(halving.apply(variable('x', () => tf.ones([1, steps, 1]))).sum()).x;
  });
  const latestFirst = (await run(trace.outputs)).flat(2).reverse();
  expect(latestFirst.slice(0, 81)).toEqual(Array.from({ length: 81 }, (_, back) => 2 ** -back));
  expect(latestFirst.slice(85)).toEqual(new Array(steps - 85).fill(0));
});
