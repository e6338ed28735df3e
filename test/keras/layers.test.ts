// Each kind of layer trains as it does under TF.js's own fit on the cpu backend, and none makes a host call.
import * as tf from '@tensorflow/tfjs';
import { evaluate, fit, predict } from 'hookstep/keras';
import { describe, expect, test } from 'vitest';
import { captureLogs } from '../support/logs.js';
import { compiled, expectClose, expectSameHistory, ids, noise, seeded, weightsOf } from './support.js';

const L = tf.layers;
const ROWS = 6;
const [VECTOR, SEQUENCE, IMAGE] = [[4], [4, 3], [6, 6, 2]];
// The orthogonal default is slow, and the weights are replaced anyway.
const cell = (options = {}) => ({ units: 3, recurrentInitializer: 'zeros', ...options });
const conv = (options = {}) => ({ filters: 2, kernelSize: 3, ...options });
const twoBranches = (merge) => (x) => merge().apply([L.dense({ units: 3 }).apply(x), L.dense({ units: 3 }).apply(x)]);
const layer = (make) => (x) => make().apply(x);

class Attention extends L.Layer {
  static className = 'Attention';
  computeOutputShape([, , values]) {
    return values;
  }
  call([queries, keys, values]) {
    return tf.tidy(() => tf.softmax(tf.matMul(queries, keys, false, true).div(2)).matMul(values));
  }
}

class Scale extends L.Layer {
  static className = 'Scale';
  build(shape) {
    this.factor = this.addWeight('factor', [shape.at(-1)], 'float32', tf.initializers.ones());
  }
  call(inputs) {
    return tf.tidy(() => [inputs].flat()[0].mul(this.factor.read()).sin());
  }
}

const ACTIVATIONS =
  'elu hardSigmoid linear relu relu6 selu sigmoid softmax softplus softsign tanh swish mish gelu gelu_new logSoftmax';

const CASES = {
  dense: [VECTOR, layer(() => L.dense({ units: 3 }))],
  'dense on a sequence': [SEQUENCE, layer(() => L.dense({ units: 2 }))],
  conv1d: [SEQUENCE, layer(() => L.conv1d(conv()))],
  'conv1d, strided and padded': [SEQUENCE, layer(() => L.conv1d(conv({ strides: 2, padding: 'same' })))],
  conv2d: [IMAGE, layer(() => L.conv2d(conv({ activation: 'relu' })))],
  'conv2d, strided and padded': [IMAGE, layer(() => L.conv2d(conv({ strides: 2, padding: 'same' })))],
  'conv2d, channels first': [[2, 6, 6], layer(() => L.conv2d(conv({ dataFormat: 'channelsFirst' })))],
  depthwiseConv2d: [IMAGE, layer(() => L.depthwiseConv2d({ kernelSize: 3, depthMultiplier: 2, padding: 'same' }))],
  separableConv2d: [IMAGE, layer(() => L.separableConv2d(conv({ strides: 2 })))],
  conv2dTranspose: [IMAGE, layer(() => L.conv2dTranspose(conv({ strides: 2, padding: 'same' })))],
  maxPooling1d: [SEQUENCE, layer(() => L.maxPooling1d({ poolSize: 2 }))],
  averagePooling1d: [SEQUENCE, layer(() => L.averagePooling1d({ poolSize: 2 }))],
  maxPooling2d: [IMAGE, layer(() => L.maxPooling2d({ poolSize: 3, strides: 2, padding: 'same' }))],
  averagePooling2d: [IMAGE, layer(() => L.averagePooling2d({ poolSize: 2 }))],
  globalMaxPooling1d: [SEQUENCE, layer(() => L.globalMaxPooling1d())],
  globalAveragePooling1d: [SEQUENCE, layer(() => L.globalAveragePooling1d())],
  globalMaxPooling2d: [IMAGE, layer(() => L.globalMaxPooling2d({}))],
  globalAveragePooling2d: [IMAGE, layer(() => L.globalAveragePooling2d({}))],
  batchNormalization: [VECTOR, layer(() => L.batchNormalization({ momentum: 0.5 }))],
  'batchNormalization of images': [IMAGE, layer(() => L.batchNormalization({ momentum: 0.5 }))],
  layerNormalization: [SEQUENCE, layer(() => L.layerNormalization())],
  simpleRNN: [SEQUENCE, layer(() => L.simpleRNN(cell()))],
  lstm: [SEQUENCE, layer(() => L.lstm(cell({ returnSequences: true })))],
  gru: [SEQUENCE, layer(() => L.gru(cell({ goBackwards: true })))],
  'stacked cells': [SEQUENCE, layer(() => L.rnn({ cell: [L.lstmCell(cell()), L.gruCell(cell())] }))],
  'stacked cells, on a long sequence': [[70, 1], layer(() => L.rnn({ cell: [L.lstmCell(cell()), L.gruCell(cell())] }))],
  bidirectional: [SEQUENCE, layer(() => L.bidirectional({ layer: L.lstm(cell()) }))],
  timeDistributed: [SEQUENCE, layer(() => L.timeDistributed({ layer: L.dense({ units: 2 }) }))],
  ...Object.fromEntries(
    ['add', 'multiply', 'average', 'maximum', 'minimum', 'concatenate'].map((name) => [
      name,
      [VECTOR, twoBranches(L[name])],
    ]),
  ),
  dot: [VECTOR, twoBranches(() => L.dot({ axes: 1, normalize: true }))],
  reshape: [SEQUENCE, layer(() => L.reshape({ targetShape: [2, 6] }))],
  permute: [SEQUENCE, layer(() => L.permute({ dims: [2, 1] }))],
  repeatVector: [VECTOR, layer(() => L.repeatVector({ n: 2 }))],
  zeroPadding2d: [IMAGE, layer(() => L.zeroPadding2d({ padding: 1 }))],
  cropping2D: [IMAGE, layer(() => L.cropping2D({ cropping: 1 }))],
  ...Object.fromEntries(
    ACTIVATIONS.split(' ').map((activation) => [activation, [VECTOR, layer(() => L.activation({ activation }))]]),
  ),
  ...Object.fromEntries(['leakyReLU', 'prelu', 'reLU'].map((name) => [`${name} layer`, [VECTOR, layer(L[name])]])),
  attention: [SEQUENCE, (x) => new Attention().apply([0, 1, 2].map(() => L.dense({ units: 4 }).apply(x)))],
  'a custom layer': [VECTOR, layer(() => new Scale())],
  'a nested model': [VECTOR, layer(() => tf.sequential({ layers: [L.dense({ units: 2, inputShape: VECTOR })] }))],
};

/** `middle` between two dense layers, so that gradients must pass through it. */
function modelAround(shape, middle, { first = (x) => new Scale().apply(x) } = {}) {
  const input = tf.input({ shape });
  const hidden = middle(first(input));
  const output = L.dense({ units: 2 }).apply(hidden.shape.length > 2 ? L.flatten().apply(hidden) : hidden);
  return compiled(seeded(tf.model({ inputs: input, outputs: output })), { optimizer: tf.train.sgd(0.02) });
}

async function expectSameAsTfjs(build, x) {
  const logs = captureLogs();
  const [ours, reference, y] = [build(), build(), noise([ROWS, 2], 2)];
  const start = weightsOf(ours);
  const args = { batchSize: 3, epochs: 2, shuffle: false, verbose: 0 };
  expectSameHistory((await fit(ours, x, y, args)).history, (await reference.fit(x, y, args)).history);
  expectClose(weightsOf(ours), weightsOf(reference));
  expect(weightsOf(ours)).not.toEqual(start);
  expectClose([...(await predict(ours, x)).dataSync()], [...reference.predict(x).dataSync()]);
  expect(logs.warn).toEqual([]);
}

describe("trains as under TF.js's own fit", () => {
  for (const [name, [shape, middle]] of Object.entries(CASES)) {
    test(name, () => expectSameAsTfjs(() => modelAround(shape, middle), noise([ROWS, ...shape])));
  }

  test('an embedding gets the sum of the gradients of an id that repeats', () => {
    const first = layer(() => L.embedding({ inputDim: 20, outputDim: 3 }));
    return expectSameAsTfjs(() => modelAround([8], (x) => x, { first }), ids([ROWS, 8], 5));
  });

  test('a 3x3 convolution trains five steps', async () => {
    const build = () =>
      modelAround(
        IMAGE,
        layer(() => L.conv2d(conv())),
      );
    const [ours, reference, x, y] = [build(), build(), noise([10, ...IMAGE]), noise([10, 2], 2)];
    await fit(ours, x, y, { batchSize: 2, shuffle: false, verbose: 0 });
    await reference.fit(x, y, { batchSize: 2, shuffle: false, verbose: 0 });
    expect(ours.optimizer.iterations).toBe(5);
    expectClose(weightsOf(ours), weightsOf(reference));
  });

  test('an embedding that masks padding for an LSTM', () => {
    const first = layer(() => L.embedding({ inputDim: 4, outputDim: 3, maskZero: true }));
    return expectSameAsTfjs(
      () =>
        modelAround(
          [4],
          layer(() => L.lstm(cell())),
          { first },
        ),
      ids([ROWS, 4], 3),
    );
  });

  test('masking', () => {
    const padded = noise([ROWS, 4, 3]).mul(tf.tensor([1, 1, 1, 0], [1, 4, 1]));
    return expectSameAsTfjs(
      () =>
        modelAround(
          SEQUENCE,
          layer(() => L.gru(cell())),
          { first: layer(L.masking) },
        ),
      padded,
    );
  });
});

describe('where TF.js has no gradient or a wrong one, as finite differences say', () => {
  const cases = {
    'dilated conv1d': [[6, 2], layer(() => L.conv1d(conv({ dilationRate: 2 })))],
    'dilated conv2d': [IMAGE, layer(() => L.conv2d(conv({ dilationRate: 2, padding: 'same' })))],
    'padded average pooling': [IMAGE, layer(() => L.averagePooling2d({ poolSize: 3, strides: 2, padding: 'same' }))],
    upSampling2d: [IMAGE, layer(() => L.upSampling2d({}))],
    thresholdedReLU: [VECTOR, layer(() => L.thresholdedReLU({ theta: 0 }))],
    'masking after a trained layer': [SEQUENCE, (x) => L.simpleRNN(cell()).apply(L.masking().apply(x))],
  };
  for (const [name, [shape, middle]] of Object.entries(cases)) {
    test(name, async () => {
      const logs = captureLogs();
      const [model, x, y] = [modelAround(shape, middle), noise([ROWS, ...shape]), noise([ROWS, 2], 2)];
      const weight = model.getWeights()[0];
      const start = tf.tensor(weight.dataSync().slice());
      const lossAt = async (index, shift) => {
        weight.assign(start.add(tf.oneHot(index, weight.size).mul(shift)));
        return model.evaluate(x, y).dataSync()[0];
      };
      const slopes = [];
      for (let index = 0; index < weight.size; index++)
        slopes.push(((await lossAt(index, 0.01)) - (await lossAt(index, -0.01))) / 0.02);
      weight.assign(start);
      await fit(model, x, y, { verbose: 0 });
      expectClose([...start.sub(weight).div(0.02).dataSync()], slopes, 2e-3);
      expect(logs.warn).toEqual([]);
    });
  }
});

describe('layers that draw at random', () => {
  const cases = {
    dropout: [VECTOR, layer(() => L.dropout({ rate: 0.5, seed: 1 }))],
    spatialDropout1d: [SEQUENCE, layer(() => L.spatialDropout1d({ rate: 0.5 }))],
    gaussianNoise: [VECTOR, layer(() => L.gaussianNoise({ stddev: 0.5 }))],
    gaussianDropout: [VECTOR, layer(() => L.gaussianDropout({ rate: 0.5 }))],
    alphaDropout: [VECTOR, layer(() => L.alphaDropout({ rate: 0.5 }))],
    'recurrent dropout': [SEQUENCE, layer(() => L.lstm(cell({ dropout: 0.5, recurrentDropout: 0.5 })))],
  };
  for (const [name, [shape, middle]] of Object.entries(cases)) {
    test(`${name} varies with the step and the seed, and is inactive in evaluation`, async () => {
      const logs = captureLogs();
      const [x, y] = [noise([ROWS, ...shape]), noise([ROWS, 2], 2)];
      const model = compiled(modelAround(shape, middle), { optimizer: tf.train.sgd(0) });
      const lossesWith = async (seed) => {
        model.optimizer.iterations_ = 0;
        return (await fit(model, x, y, { epochs: 3, shuffle: false, seed, verbose: 0 })).history.loss;
      };
      const losses = await lossesWith(1);
      expect(new Set(losses).size).toBe(3);
      expect(await lossesWith(1)).toEqual(losses);
      expect(await lossesWith(2)).not.toEqual(losses);
      expect((await evaluate(model, x, y)).loss).toBeCloseTo(model.evaluate(x, y).dataSync()[0], 4);
      expect(logs.warn).toEqual([]);
    });
  }
});

test('a stateful layer carries its state from batch to batch, until it is reset', async () => {
  const build = () =>
    compiled(seeded(tf.sequential({ layers: [L.simpleRNN(cell({ stateful: true, batchInputShape: [2, 4, 3] }))] })));
  const [ours, reference, x, y] = [build(), build(), noise([6, 4, 3]), noise([6, 3], 2)];
  const args = { batchSize: 2, shuffle: false, verbose: 0 };
  for (let round = 0; round < 2; round++) {
    expectSameHistory((await fit(ours, x, y, args)).history, (await reference.fit(x, y, args)).history);
    expectClose(
      [...(await predict(ours, x, { batchSize: 2 })).dataSync()],
      [...reference.predict(x, { batchSize: 2 }).dataSync()],
    );
    for (const model of [ours, reference]) model.resetStates();
  }
  await expect(fit(ours, x, y, { batchSize: 4 })).rejects.toThrow(/stateful, so every batch must have 2 rows/);
});

test('an op with no lowering becomes a host call, and still trains', async () => {
  const logs = captureLogs();
  const build = () =>
    modelAround(
      [3, 3, 3, 1],
      layer(() => L.conv3d({ filters: 1, kernelSize: 2 })),
    );
  const [ours, reference, x, y] = [build(), build(), noise([ROWS, 3, 3, 3, 1]), noise([ROWS, 2], 2)];
  await fit(ours, x, y, { shuffle: false, verbose: 0 });
  await reference.fit(x, y, { shuffle: false, verbose: 0 });
  expectClose(weightsOf(ours), weightsOf(reference));
  await fit(ours, x, y, { batchSize: 1, verbose: 0 });
  expect(logs.warn).toEqual([expect.stringMatching(/Conv3D.*host call/)]);
});

test('an LSTM over 1,000 time steps compiles and learns', async () => {
  const model = compiled(seeded(tf.sequential({ layers: [L.lstm(cell({ units: 1, inputShape: [1000, 1] }))] })));
  const [x, y] = [noise([2, 1000, 1]), tf.fill([2, 1], 0.5)];
  const { loss } = (await fit(model, x, y, { epochs: 3, verbose: 0 })).history;
  expect(loss[2]).toBeLessThan(loss[1]);
  expect(loss[1]).toBeLessThan(loss[0]);
});
