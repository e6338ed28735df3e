// A small model for each compiled layer, and a transformer. Each entry gives the shape of a row and builds on its input.
import * as tf from '@tensorflow/tfjs';
import { ids, noise, seeded } from '../keras/support.js';

const L = tf.layers;
const [VECTOR, SEQUENCE, IMAGE] = [[4], [4, 3], [7, 6, 2]];
const VOCABULARY_SIZE = 9;
const cell = (options = {}) => ({ units: 3, recurrentInitializer: 'zeros', ...options });
const conv = (options = {}) => ({ filters: 3, kernelSize: 3, ...options });
const chain =
  (...makers) =>
  (input) =>
    makers.reduce((x, make) => make().apply(x), input);
const merged = (make) => (x) => make().apply([L.dense({ units: 3 }).apply(x), L.dense({ units: 3 }).apply(x)]);
const embedding = (options) => () => L.embedding({ inputDim: VOCABULARY_SIZE, outputDim: 8, ...options });

/** Causal self-attention with two heads, on projected queries, keys and values. */
class Attention extends L.Layer {
  static className = 'Attention';
  computeOutputShape([queries]) {
    return queries;
  }
  call(projections) {
    const [, length, width] = projections[0].shape;
    const [queries, keys, values] = projections.map((x) =>
      x.reshape([-1, length, 2, width / 2]).transpose([0, 2, 1, 3]),
    );
    const future = tf.scalar(1).sub(tf.linalg.bandPart(tf.ones([length, length]), -1, 0));
    const weights = tf.softmax(tf.matMul(queries, keys, false, true).div(2).sub(future.mul(1e9)));
    return weights.matMul(values).transpose([0, 2, 1, 3]).reshape([-1, length, width]);
  }
}

class Positions extends L.Layer {
  static className = 'Positions';
  build(shape) {
    this.table = this.addWeight('table', shape.slice(1), 'float32', tf.initializers.zeros());
  }
  call(inputs) {
    return [inputs].flat()[0].add(this.table.read());
  }
}

function transformer(tokens) {
  let x = new Positions().apply(embedding()().apply(tokens));
  for (let block = 0; block < 2; block++) {
    const normal = L.layerNormalization().apply(x);
    const attended = new Attention().apply([0, 1, 2].map(() => L.dense({ units: 8 }).apply(normal)));
    x = L.add().apply([x, L.dense({ units: 8 }).apply(attended)]);
    const wide = L.dense({ units: 16, activation: 'gelu' }).apply(L.layerNormalization().apply(x));
    x = L.add().apply([x, L.dense({ units: 8 }).apply(wide)]);
  }
  return L.dense({ units: VOCABULARY_SIZE, activation: 'softmax' }).apply(x);
}

const ONE_LAYER = [
  [VECTOR, 'dense', { units: 3 }],
  [SEQUENCE, 'dense', { units: 256 }],
  [SEQUENCE, 'conv1d', conv({ strides: 2, padding: 'same' })],
  [[7, 2], 'conv1d', conv({ dilationRate: 2 })],
  [IMAGE, 'conv2d', conv({ activation: 'relu' })],
  [IMAGE, 'conv2d', conv({ strides: 2, padding: 'same' })],
  [IMAGE, 'conv2d', conv({ dilationRate: 2, padding: 'same' })],
  [[2, 6, 5], 'conv2d', conv({ dataFormat: 'channelsFirst' })],
  [IMAGE, 'conv2dTranspose', conv({ strides: 2, padding: 'same' })],
  [IMAGE, 'conv2dTranspose', conv({ strides: 2 })],
  [IMAGE, 'conv2dTranspose', conv({ strides: 3, kernelSize: 2 })],
  [IMAGE, 'depthwiseConv2d', { kernelSize: 3, depthMultiplier: 2, padding: 'same' }],
  [IMAGE, 'separableConv2d', conv({ strides: 2 })],
  ...['max', 'average'].flatMap((kind) => [
    [SEQUENCE, `${kind}Pooling1d`, { poolSize: 2 }],
    [IMAGE, `${kind}Pooling2d`, { poolSize: 3, strides: 2, padding: 'same' }],
  ]),
  ...['Max', 'Average'].flatMap((kind) => [
    [SEQUENCE, `global${kind}Pooling1d`, {}],
    [IMAGE, `global${kind}Pooling2d`, {}],
  ]),
  [IMAGE, 'batchNormalization', {}],
  [SEQUENCE, 'layerNormalization', {}],
  ...['dropout', 'spatialDropout1d', 'alphaDropout', 'gaussianDropout'].map((name) => [SEQUENCE, name, { rate: 0.5 }]),
  [VECTOR, 'gaussianNoise', { stddev: 1 }],
  [SEQUENCE, 'simpleRNN', cell()],
  [SEQUENCE, 'lstm', cell({ returnSequences: true })],
  [SEQUENCE, 'lstm', cell({ units: 256 })],
  [SEQUENCE, 'gru', cell({ goBackwards: true })],
  [[2, 4, 4, 1], 'convLstm2d', conv({ padding: 'same', recurrentInitializer: 'zeros' })],
  [IMAGE, 'flatten', {}],
  [SEQUENCE, 'reshape', { targetShape: [2, 6] }],
  [SEQUENCE, 'permute', { dims: [2, 1] }],
  [VECTOR, 'repeatVector', { n: 2 }],
  [IMAGE, 'zeroPadding2d', { padding: [1, 2] }],
  [IMAGE, 'cropping2D', { cropping: 1 }],
  [IMAGE, 'upSampling2d', {}],
  [IMAGE, 'upSampling2d', { interpolation: 'bilinear' }],
  [IMAGE, 'resizing', { height: 4, width: 9 }],
  [IMAGE, 'rescaling', { scale: 3, offset: 1 }],
  [VECTOR, 'reLU', { maxValue: 0.5 }],
  [VECTOR, 'thresholdedReLU', { theta: 0.25 }],
  ...['leakyReLU', 'prelu', 'elu', 'softmax'].map((name) => [VECTOR, name, {}]),
  ...'elu hardSigmoid relu relu6 selu sigmoid softmax softplus softsign tanh swish mish gelu gelu_new logSoftmax'
    .split(' ')
    .map((activation) => [VECTOR, 'activation', { activation }]),
];

const numbers = (shape, rows) => noise([rows, ...shape]);
const tokens = (shape, rows) => ids([rows, ...shape], VOCABULARY_SIZE);
const withBlankSteps = (shape, rows) => numbers(shape, rows).mul(ids([rows, shape[0], 1], 2, 2));

/** `[title, shape, build, makeRows]`. */
const CASES = [
  ...ONE_LAYER.map(([shape, name, options]) => [
    `${name} ${JSON.stringify(options)}`,
    shape,
    chain(() => L[name](options)),
  ]),
  ...['add', 'multiply', 'average', 'maximum', 'minimum', 'concatenate'].map((name) => [name, VECTOR, merged(L[name])]),
  ['dot', VECTOR, merged(() => L.dot({ axes: 1, normalize: true }))],
  ['bidirectional', SEQUENCE, chain(() => L.bidirectional({ layer: L.lstm(cell({ returnSequences: true })) }))],
  ['timeDistributed', SEQUENCE, chain(() => L.timeDistributed({ layer: L.dense({ units: 2 }) }))],
  ['masking', SEQUENCE, chain(L.masking, () => L.gru(cell())), withBlankSteps],
  ['embedding', [5], chain(embedding()), tokens],
  ['embedding with a mask', [5], chain(embedding({ maskZero: true }), () => L.lstm(cell())), tokens],
  ['transformer', [6], transformer, tokens],
];

/** Each case as its title, a function that builds the model, and one that makes a tensor of rows for it. */
export const LAYER_ZOO = CASES.map(([title, shape, build, makeRows = numbers]) => ({
  title,
  model() {
    const inputs = tf.input({ shape });
    const model = seeded(tf.model({ inputs, outputs: build(inputs) }));
    // Keeps the wide LSTM from amplifying rounding errors.
    for (const weight of model.getWeights()) if (weight.size > 10_000) weight.assign(weight.div(16));
    return model;
  },
  rows: (count) => makeRows(shape, count),
}));
