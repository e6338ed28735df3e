import * as tf from '@tensorflow/tfjs';
import { Estimator, HealthHook, MemorySink, optimizers, stopGradient, variable } from 'hookstep';
import { fit } from 'hookstep/keras';
import { describe, expect, test } from 'vitest';
import { scratchFolder } from '../support/folders.js';
import { captureLogs } from '../support/logs.js';
import { batchesOf, compiled, errorOf, IN_ORDER, killAt, mlp, seeded, weightsOf, X, Y } from './models.js';

const dense = (name, activation, more = {}) =>
  tf.layers.dense({ name, activation, units: 16, ...seeded(name.length), ...more });
const input = () => tf.layers.inputLayer({ inputShape: [3] });
const out = () => tf.layers.dense({ name: 'out', units: 1, ...seeded(9) });
const constant = (value) => tf.initializers.constant({ value });

async function findingsOf(model, { x = X, y = Y, steps = 8, hooks = [], ...args } = {}) {
  const hook = new HealthHook({ every: { steps } });
  await fit(model, tf.tensor(x), tf.tensor(y), { ...IN_ORDER, epochs: 6, hooks: [hook, ...hooks], ...args });
  return hook.findings.map(({ kind, name }) => `${kind} ${name}`);
}

describe('finds', () => {
  test('a dead layer, warns of it once, and does not blame the layers that it starves', async () => {
    const logs = captureLogs();
    const model = compiled([
      input(),
      dense('first', 'tanh'),
      dense('dead', 'relu', { biasInitializer: constant(-9) }),
      out(),
    ]);
    expect(await findingsOf(model)).toEqual(['deadUnits dead']);
    expect(logs.warn).toEqual([expect.stringMatching(/^Step 8: 100% of the units of "dead" are dead.*leakyReLU/)]);
  });

  test.each(['tanh', 'sigmoid'])('a saturated %s', async (activation) => {
    const x = X.map((row) => row.map((value) => 1000 * value));
    expect(await findingsOf(compiled([input(), dense('flat', activation), out()]), { x })).toContain(
      'saturatedUnits flat',
    );
  });

  test.each([
    ['deadUnits', tf.relu, -9],
    ['saturatedUnits', tf.tanh, 9],
  ])('%s where the activation is a function outside the layer', async (kind, activate, bias) => {
    const modelFn = ({ features, labels }) => {
      const hidden = activate(dense('hidden', 'linear', { biasInitializer: constant(bias) }).apply(features));
      const loss = tf.losses.meanSquaredError(labels, out().apply(hidden));
      return { loss, trainOp: optimizers.sgd({ learningRate: 0.001 }).minimize(loss) };
    };
    const hook = new HealthHook({ every: { steps: 8 } });
    await new Estimator({ modelFn }).train(batchesOf(X, Y).repeat(), { steps: 16, hooks: [hook] });
    expect(hook.findings).toContainEqual(expect.objectContaining({ kind, name: 'hidden' }));
  });

  test('no dead units in a layer that only reshapes those of another', async () => {
    const dead = dense('dead', 'relu', { biasInitializer: constant(-9) });
    const model = compiled([input(), dead, tf.layers.reshape({ targetShape: [2, 8] }), tf.layers.flatten(), out()]);
    expect(await findingsOf(model)).toEqual(['deadUnits dead']);
  });

  test('a vanishing gradient', async () => {
    const layers = Array.from({ length: 10 }, (_, depth) => dense(`deep_${depth}`, 'sigmoid', seeded(depth + 1)));
    const findings = await findingsOf(compiled([input(), ...layers, out()], tf.train.sgd(0.01)));
    expect(findings[0]).toBe('vanishingGradient deep_0/kernel');
    expect(findings).not.toContain('vanishingGradient out/kernel');
  });

  test('an exploding gradient, while the loss is still finite', async () => {
    const model = compiled([tf.layers.dense({ name: 'out', units: 1, inputShape: [3] })], tf.train.sgd(1.6));
    expect(await findingsOf(model)).toEqual(['explodingGradient out/kernel']);
    expect(weightsOf(model).every(Number.isFinite)).toBe(true);
  });

  test('weights that a tiny rate does not move', async () => {
    const expected = ['unchangedWeights dense/kernel', 'unchangedWeights dense_1/kernel'];
    expect(await findingsOf(mlp(tf.train.sgd(1e-10)))).toEqual(expected);
  });

  test('weights that no gradient reaches', async () => {
    const modelFn = ({ features }) => {
      const [cut, used] = ['cut', 'used'].map((name) => variable(name, () => tf.ones([3])));
      const loss = features.mul(stopGradient(cut)).mul(used).square().mean();
      return { loss, trainOp: optimizers.sgd().minimize(loss) };
    };
    const hook = new HealthHook({ every: { steps: 2 } });
    await new Estimator({ modelFn, modelDir: scratchFolder() }).train(batchesOf(), { hooks: [hook] });
    expect(hook.findings).toEqual([{ kind: 'unchangedWeights', name: 'cut', step: 2, message: expect.any(String) }]);
  });
});

describe('raises no alarm', () => {
  const { accumulateGradients, adam, chain } = optimizers;
  const relu = (...middle) => compiled([input(), dense('hidden', 'relu'), ...middle, out()]);

  test.each([
    ['on batches of one', () => findingsOf(relu(), { batchSize: 1, steps: 1, epochs: 2 })],
    ['on a bias that batch norm cancels', () => findingsOf(relu(dense('wide'), tf.layers.batchNormalization()))],
    [
      'while gradients accumulate',
      () => findingsOf(relu(), { steps: 1, optimizer: chain(accumulateGradients(12), adam()) }),
    ],
    [
      'once the model has converged',
      () => findingsOf(compiled([input(), dense('out', 'linear', { units: 1 })], tf.train.sgd(0.5)), { epochs: 40 }),
    ],
    [
      'on a confident last layer',
      () => {
        const model = compiled([input(), dense('out', 'sigmoid', { units: 1, biasInitializer: constant(8) })]);
        return findingsOf(model, { y: Y.map(() => [1]) });
      },
    ],
  ])('%s', async (_, findings) => {
    expect(await findings()).toEqual([]);
  });
});

test("writes each layer's and each variable's statistics, which agree with the tensors", async () => {
  const layers = [
    tf.layers.embedding({ inputDim: 5, outputDim: 2, inputLength: 3 }),
    tf.layers.reLU(),
    tf.layers.flatten(),
  ];
  const [model, sink] = [compiled([...layers, out()]), new MemorySink()];
  const names = ['re_lu/output', 'gradients/embedding/embeddings', 'embedding/embeddings'];
  let seen;
  const look = {
    every: { steps: 4 },
    beforeRun: () => ({ fetches: names }),
    afterRun({ session }, { results }) {
      seen = [...results, session.getVariable(names[2])].map(({ data }) => tf.tensor([...data]));
    },
  };
  // Ids repeat within a batch, and Adagrad updates only their rows.
  const x = X.map((row) => row.map((value) => Math.floor(2 + 2 * value)));
  await findingsOf(model, { x, steps: 4, epochs: 1, hooks: [look], sinks: [sink], optimizer: optimizers.adagrad() });

  const [output, gradient, before, after] = seen;
  const { mean, variance } = tf.moments(output);
  const expected = {
    'health/re_lu/mean': mean,
    'health/re_lu/spread': variance.sqrt(),
    'health/re_lu/dead_share': output.reshape([-1, 2]).max(0).equal(0).mean(),
    'health/embedding/embeddings/gradient_norm': gradient.norm(),
    'health/embedding/embeddings/update_ratio': after.sub(before).norm().div(before.norm()),
  };
  for (const [tag, value] of Object.entries(expected)) {
    const point = { step: 4, tag, value: expect.closeTo(value.arraySync(), 6) };
    expect(sink.points.filter((each) => each.tag === tag)).toEqual([point]);
  }
});

test('training ends with the same bits as without it, and its findings outlast a resume', async () => {
  const build = () =>
    mlp(undefined, tf.layers.dropout({ rate: 0.2 }), dense('dead', 'relu', { biasInitializer: constant(-1.2) }));
  const [watched, plain, modelDir] = [build(), build(), scratchFolder()];
  await errorOf(findingsOf(build(), { steps: 3, modelDir, hooks: [killAt(13)] }));
  const logs = captureLogs();
  expect(await findingsOf(watched, { steps: 3, modelDir })).toContain('deadUnits dead');
  expect(logs.warn).toEqual([]);
  await fit(plain, tf.tensor(X), tf.tensor(Y), { ...IN_ORDER, epochs: 6 });
  expect(weightsOf(watched)).toEqual(weightsOf(plain));
});
