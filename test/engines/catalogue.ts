// TF.js's own ops, losses and layers, each with inputs to try it on. A bare shape stands for noise.
// biome-ignore-all lint/performance/noDynamicNamespaceImportAccess: tables name the ops
import * as tf from '@tensorflow/tfjs';
import { Value } from '../../src/runtime/value.js';
import { integers, noise, value } from './harness.js';

const mapped = (shape, change) => new Value(shape, 'float32', noise(shape, 77).data.map(change));
const positive = (shape) => mapped(shape, (x) => Math.abs(x) + 0.25);
const fraction = (shape) => mapped(shape, (x) => 0.5 + x / 5);
const ints = (shape, seed = 5) => noise(shape, seed, 'int32');
const bools = (shape, seed = 6) => noise(shape, seed, 'bool');
const each = (names, entry) => Object.fromEntries(names.split(' ').map((name) => [name, entry(name)]));
const oneHots = value([0, 1, 0, 0, 0, 1], [2, 3]);
const IMAGES = [2, 5, 4, 3];
const STEPS = [2, 4, 3];

const withInputs = (table) =>
  Object.entries(table).map(([name, [fn, ...inputs]]) => ({
    name,
    fn,
    inputs: inputs.map((input, index) => (Array.isArray(input) ? noise(input, index + 1) : input)),
  }));

/** Their values and gradients are checked against TF.js's. */
// biome-ignore format: a table
export const OPS = withInputs({
  ...each('neg abs sign floor ceil round square exp expm1 erf sin cos tan sinh cosh asinh relu elu selu sigmoid tanh softplus logSigmoid softmax logSoftmax clone', (name) => [(x) => tf[name](x), [3, 5]]),
  ...each('sqrt rsqrt reciprocal log log1p', (name) => [(x) => tf[name](x), positive([3, 5])]),
  ...each('add sub mul div mod', (name) => [(a, b) => tf[name](a, b), [3, 1, 5], positive([2, 1])]),
  ...each('sum mean max min logSumExp', (name) => [(x) => [tf[name](x), tf[name](x, [2, 0]), tf[name](x, -1, true)], [2, 3, 5]]),
  acosh: [(x) => tf.acosh(x.add(1)), positive([5])],
  atanh: [(x) => tf.atanh(x), fraction([5])],
  pow: [(a, b) => [a.pow(b), b.pow(2), b.pow(3), b.pow(1), a.pow(-1.5)], positive([5]), [2, 5]],
  addN: [(a, b) => tf.addN([a, b, a]), [5], [5]],
  'clipping and leaky activations': [(x, alpha) => [x.mul(5).relu6(), x.clipByValue(-1, 0.5), x.leakyRelu(0.1), x.prelu(alpha)], [3, 5], [5]],
  moments: [(x) => Object.values(tf.moments(x, [0])), [3, 5]],
  where: [(mask, a, b) => tf.where(mask, a, b), bools([3, 1]), [3, 5], [5]],
  reshapes: [(x) => [x.reshape([-1, 2]), x.expandDims(-1).squeeze(), x.transpose([2, 0, 1]).transpose(), x.reverse([0, -1])], [2, 3, 5]],
  tile: [(x) => [x.tile([2, 3, 1]), x.broadcastTo([2, 2, 4, 3])], [2, 1, 3]],
  slices: [(x) => [x.slice([1, 1], [1, -1]), ...x.split([2, -1], -1), ...x.unstack(1)], [2, 3, 5]],
  joins: [(a, b) => [tf.concat([a, b, a], -1), tf.stack([a, b], 1), tf.stack([a])], [2, 3], [2, 3]],
  pad: [(x) => [x.pad([[1, 0], [2, 1]]), x.pad([[0, 1], [1, 0]], 7)], [2, 3]],
  'space and batch': [(x) => [x.spaceToBatchND([2, 3], [[1, 0], [1, 1]]), x.batchToSpaceND([2], [[1, 2]])], IMAGES],
  gather: [(x, ids) => [x.gather(ids), x.gather(ids, 1)], [3, 4, 2], integers([2, 0, 2, 1], [2, 2])],
  unsortedSegmentSum: [(x, ids) => x.unsortedSegmentSum(ids, 3), [4, 2], integers([2, -1, 2, 0])],
  matMul: [(a, b) => [a.matMul(b), b.matMul(a, true, true), a.matMul(a, true), b.matMul(b, false, true)], [2, 3, 5], [2, 5, 4]],
  'dot and outer products': [(a, b) => [a.dot(b), tf.outerProduct(b, b)], [3, 5], [5]],
  'fused matMul': [(a, b, bias) => ['linear', 'relu', 'relu6', 'elu', 'sigmoid', 'leakyrelu'].map((activation) => tf.fused.matMul({ a, b, bias, activation })), [3, 5], [5, 2], [2]],
  'conv2d with channels first': [(x, filter) => tf.conv2d(x, filter, [2, 1], 'same', 'NCHW'), [2, 3, 5, 4], [3, 2, 3, 2]],
  'conv2d with explicit padding': [(x, filter) => tf.conv2d(x, filter, 2, [[0, 0], [2, 0], [1, 3], [0, 0]]), IMAGES, [3, 2, 3, 2]],

  ...each('absoluteDifference meanSquaredError hingeLoss logLoss sigmoidCrossEntropy', (name) => [(logits) => tf.losses[name](tf.tensor(oneHots.toArray()), logits, tf.tensor([[0], [2]])), fraction([2, 3])]),
  huberLoss: [(labels, x) => tf.losses.huberLoss(labels, x), [2, 3], [2, 3]],
  cosineDistance: [(labels, x) => tf.losses.cosineDistance(labels, x, 1), [2, 3], [2, 3]],
  softmaxCrossEntropy: [(logits) => tf.losses.softmaxCrossEntropy(tf.tensor(oneHots.toArray()), logits, undefined, 0.1), [2, 3]],
  'sigmoidCrossEntropy at 0': [(logits) => tf.losses.sigmoidCrossEntropy(tf.tensor1d([0, 1]), logits), value([0, 0])],
  ...each('meanAbsoluteError meanAbsolutePercentageError meanSquaredLogarithmicError squaredHinge hinge categoricalHinge logcosh categoricalCrossentropy binaryCrossentropy kullbackLeiblerDivergence poisson cosineProximity', (name) => [(x) => layersLoss(name)(tf.tensor(oneHots.toArray()), x), fraction([2, 3])]),
  sparseCategoricalCrossentropy: [(x) => layersLoss('sparseCategoricalCrossentropy')(tf.tensor1d([1, 2]), x), fraction([2, 3])],
});

/** TF.js exposes the losses of its layers API only through a model. */
function layersLoss(loss) {
  const model = new tf.Sequential();
  Object.assign(model, { outputs: [{}], outputNames: ['y'], internalOutputShapes: [[null, 3]] });
  tf.LayersModel.prototype.compile.call(model, { optimizer: 'sgd', loss });
  return model.lossFunctions[0];
}

/** Their values and dtypes are checked against TF.js's. They have no useful gradient. */
// biome-ignore format: a table
export const VALUES_ONLY = withInputs({
  ...each('equal notEqual less lessEqual greater greaterEqual', (name) => [(a, b) => [tf[name](a, b), tf[name](a, a), tf[name](a.round(), b)], [3, 5], ints([5])]),
  logic: [(a, b) => [a.logicalAnd(b), a.logicalOr(b), a.logicalXor(b), a.logicalNot(), a.any(1), a.all(0, true), a.max(), a.mul(b)], bools([3, 2]), bools([2], 8)],
  'tests for NaN': [(x) => [x.isNaN(), x.isInf(), x.isFinite(), x.step(), x.step(0.5), x.relu(), x.elu(), x.clipByValue(0, 1)], value([Number.NaN, Infinity, -Infinity, 0, 1])],
  'large arguments': [(x) => [x.softplus(), x.softmax(), x.logSoftmax(), x.logSumExp(), x.logSigmoid(), x.asinh(), x.abs().acosh()], value([-1e30, -200, 1, 200, 1000])],
  'integer arithmetic': [(a, b) => [a.add(b), a.mul(b), a.div(b), a.mod(b), a.pow(tf.scalar(5, 'int32')), a.abs(), a.neg(), a.square(), a.relu(), a.maximum(b), a.sum(), a.mean(), a.prod(1), a.cumsum(1), a.clipByValue(-2, Infinity), a.matMul(a, true)], ints([3, 2]), integers([3, -2])],
  'mixed dtypes': [(x, n, flag) => [x.add(n), n.mul(flag), n.div(x), x.floorDiv(0.3), flag.sum(), flag.mean(), tf.where(flag, n, x), x.toInt(), x.toBool(), flag.toFloat().toInt()], [5], ints([5]), bools([5])],
  'argMax and argMin': [(x) => [x.argMax(), x.argMax(-1), x.argMin(1)], [3, 5]],
  'topk of integers and of ties': [(n, x) => [n.topk(5), x.topk(6), x.topk(1)].flatMap(Object.values), ints([2, 7]), value([-Infinity, 2, -Infinity, Infinity, 2, 0])],
  oneHot: [(ids) => [tf.oneHot(ids, 3), tf.oneHot(ids, 3, 0.9, 0.05, 'float32')], integers([2, -1, 0, 3], [2, 2])],
  'ops that create tensors': [(x) => [x.zerosLike(), x.onesLike(), tf.fill([2], 3), tf.range(1, 9, 3), tf.linspace(0, 1, 3), tf.eye(2)], [2]],
  'fused convolutions': [(x, filter, bias) => [tf.fused.conv2d, tf.fused.depthwiseConv2d].map((fused) => fused({ x, filter, bias, strides: 1, pad: 'same', activation: 'prelu', preluActivationWeights: bias })), IMAGES, [2, 2, 3, 2], [1]],
  ...each('binaryAccuracy categoricalAccuracy precision recall r2Score', (name) => [(labels, x) => tf.metrics[name](labels, x), oneHots, fraction([2, 3])]),
  sparseCategoricalAccuracy: [(labels, x) => tf.metrics.sparseCategoricalAccuracy(labels, x), value([1, 2]), [2, 3]],
});

/** TF.js's gradient is wrong, missing or throws, so these are checked against finite differences. */
// biome-ignore format: a table
export const CORRECTED = withInputs({
  'avgPool with padding': [(x) => [tf.avgPool(x, [3, 2], [2, 1], 'same'), tf.avgPool(x, 3, 2, 1, 'ceil')], [1, 4, 4, 2]],
  'maxPool with a rounding mode': [(x) => tf.maxPool(x, 2, 2, 0, 'ceil'), value([1, 5, 2, 8, 3, 9, 4, 7, 6], [1, 3, 3, 1])],
  mirrorPad: [(x) => ['reflect', 'symmetric'].map((mode) => x.mirrorPad([[1, 0], [2, 1]], mode)), [2, 3]],
  resizing: [(x) => ['resizeBilinear', 'resizeNearestNeighbor'].flatMap((resize) => [x[resize]([5, 2], false, true), x[resize]([2, 7], true), x[resize]([6, 6])]), [2, 3, 2, 2]],
  'a tied max or min': [(x) => [x.max(), x.min(0)], value([3, 3, 1, 1])],
  'prod over a negative axis': [(x) => [x.prod(-1), x.prod()], [2, 3]],
  'softmaxCrossEntropy with any labels': [(labels, logits) => tf.losses.softmaxCrossEntropy(labels, logits), positive([2, 3]), [2, 3]],
  'norm at 0': [(x) => [x.norm('euclidean', 1), x.norm()], value([0, 0, 3, 4], [2, 2])],
  einsum: [(a, b) => [tf.einsum('bij,bkj->bki', a, b), tf.einsum('bij,bkj->bjik', a, b), tf.einsum('bij->jb', a)], [2, 3, 2], [2, 4, 2]],
  gatherND: [(x, ids) => [tf.gatherND(x, ids), tf.gatherND(x, ids.reshape([2, 3, 1]))], [2, 3, 2], integers([1, 0, 0, 1, 1, 0], [3, 2])],
  scatterND: [(x, ids) => tf.scatterND(ids, x, [2, 3, 2]), [3, 2], integers([1, 2, 0, 1, 1, 2], [3, 2])],
  'gather in batches or along a negative axis': [(x, ids) => [tf.gather(x, ids, 1, 1), tf.gather(x, ids, 2, 1), tf.gather(x, ids, -1)], [2, 3, 3], integers([2, 2, 0, 1], [2, 2])],
  stridedSlice: [(x) => [x.stridedSlice([0, 4], [2, 0], [1, -2]), x.stridedSlice([1, 0], [2, 0], [1, 1], 0, 2, 0, 0, 1)], [2, 5]],
  cumprod: [(x) => [x.cumprod(1), x.cumprod(1, true), x.cumprod(1, false, true), x.cumprod(0, true, true)], value([1, 2, 0, -1, 0.5, 2, 0, 1, 0, 3], [2, 5])],
  cumsum: [(x) => [x.cumsum(0), x.cumsum(2, true, true)], [3, 2, 5]],
  depthToSpace: [(x) => x.depthToSpace(2), [1, 2, 1, 8]],
  'a gradient through a comparison': [(x) => [tf.where(x.greater(0), x, x.square()), x.mul(x.less(0).any(1, true).toFloat())], [2, 3]],
  'a dilated convolution': [(x, filter) => [tf.conv2d(x, filter, 1, 'same', 'NHWC', [2, 3]), tf.depthwiseConv2d(x, filter, 1, 'valid', 'NHWC', 2), tf.fused.conv2d({ x, filter, strides: 1, pad: 'valid', dilations: 2 })], [1, 5, 4, 2], [2, 2, 2, 2]],
  'a broadcast operand of matMul': [(a, b) => [a.matMul(b), b.matMul(a, true, true), tf.fused.matMul({ a, b })], [2, 2, 3], [3, 2]],
  'a broadcast operand of maximum, minimum or squaredDifference': [(a, b) => [a.maximum(b), a.minimum(b), a.squaredDifference(b)], value([0, 1, 2]), value([1, 0, 3, -1, 2, 1], [2, 3])],
  'batchNorm without scale or offset': [(x, mean, variance) => [tf.batchNorm(x, mean, variance), tf.batchNorm(x, mean, variance, variance), tf.batchNorm(x, mean, variance, undefined, mean)], [2, 3], [3], positive([3])],
  'a gradient penalty': [(x, w) => tf.grad((input) => input.matMul(w).tanh().mean())(x).square(), [3, 5], [5, 2]],
  'a weighted loss': [(x, weights) => tf.losses.meanSquaredError(x.zerosLike(), x, weights), [2, 3], positive([2, 1])],
  topk: [(x) => Object.values(x.topk(2)), [2, 2, 3]],
  atan2: [(a, b) => a.atan2(b), [2, 5], [5]],
  'asin, acos and atan': [(x) => [x.div(4).asin(), x.div(4).acos(), x.mul(3).atan()], [2, 5]],
  flipLeftRight: [(x) => tf.image.flipLeftRight(x), [2, 2, 3, 2]],
  // TF.js's own kernel overwrites its operand, so it gets a copy.
  'tensorScatterUpdate, where the last of equal indices wins': [(x, cells, rows, ids) => [tf.tensorScatterUpdate(x.neg(), ids, cells), tf.tensorScatterUpdate(x.neg(), ids.reshape([-1]), rows)], [3, 3], [3], [6, 3], integers([1, 2, 2, 1, 1, 2], [3, 2])],
  bandPart: [(x) => tf.linalg.bandPart(x, 1, 0), [3, 3]],
  'unstack and split into one part': [(x) => [...x.unstack(), ...x.split(1)], [1, 3]],
  'tile above rank 4': [(x) => x.tile([2, 1, 1, 1, 2]), [1, 2, 1, 1, 2]],
});

/** They train through host calls. Their gradients are checked against finite differences. */
// biome-ignore format: a table
export const HOSTED = withInputs({
  'avgPool3d with padding': [(x) => tf.avgPool3d(x, 2, 1, 'same'), [1, 2, 3, 2, 1]],
  conv3d: [(x, filter) => tf.conv3d(x, filter, 1, 'same'), [1, 2, 3, 2, 1], [2, 2, 1, 1, 2]],
});

const filters = { filters: 2, kernelSize: 2 };
// The default initializer, orthogonal, is slow.
const cell = { units: 3, recurrentInitializer: 'glorotUniform' };

/** By the name in `tf.layers`: its options, then its inputs. */
// biome-ignore format: a table
export const LAYERS = withInputs({
  dense: [{ units: 2, activation: 'relu' }, STEPS],
  conv1d: [{ ...filters, strides: 2, padding: 'same' }, STEPS],
  conv2d: [{ ...filters, strides: [2, 1], padding: 'same' }, IMAGES],
  conv2dTranspose: [{ ...filters, strides: 2, padding: 'same' }, IMAGES],
  depthwiseConv2d: [{ kernelSize: 2, depthMultiplier: 2, strides: 2 }, IMAGES],
  separableConv2d: [{ ...filters, padding: 'same' }, IMAGES],
  ...each('maxPooling1d averagePooling1d', () => [{ poolSize: 2 }, STEPS]),
  ...each('maxPooling2d averagePooling2d', () => [{ poolSize: 2 }, IMAGES]),
  ...each('globalMaxPooling1d globalAveragePooling1d flatten layerNormalization reLU leakyReLU prelu elu', () => [{}, STEPS]),
  ...each('globalMaxPooling2d globalAveragePooling2d batchNormalization upSampling2d zeroPadding2d', () => [{}, IMAGES]),
  ...each('dropout spatialDropout1d gaussianDropout alphaDropout', () => [{ rate: 0.5 }, STEPS]),
  softmax: [{ axis: -1 }, STEPS],
  gaussianNoise: [{ stddev: 1 }, STEPS],
  thresholdedReLU: [{ theta: 0.5 }, STEPS],
  embedding: [{ inputDim: 4, outputDim: 3 }, integers([3, 0, 3, 1], [2, 2])],
  masking: [{}, value([0, 0, 1, 2], [1, 2, 2])],
  ...each('simpleRNN lstm gru', () => [{ ...cell, returnSequences: true }, STEPS]),
  convLstm2d: [{ ...filters, recurrentInitializer: 'glorotUniform' }, [1, 2, 3, 3, 1]],
  bidirectional: [{ layer: tf.layers.gru(cell) }, STEPS],
  timeDistributed: [{ layer: tf.layers.dense({ units: 2 }) }, STEPS],
  ...each('add multiply average maximum minimum concatenate', () => [{}, STEPS, STEPS]),
  dot: [{ axes: 2, normalize: true }, STEPS, STEPS],
  reshape: [{ targetShape: [6, 2] }, STEPS],
  permute: [{ dims: [2, 1] }, STEPS],
  repeatVector: [{ n: 3 }, [2, 3]],
  cropping2D: [{ cropping: 1 }, IMAGES],
  rescaling: [{ scale: 2, offset: 1 }, IMAGES],
  resizing: [{ height: 3, width: 6 }, IMAGES],
  activation: [{ activation: 'mish' }, STEPS],
}).map(({ name, fn: options, inputs }) => ({ name, options, inputs }));

export const ACTIVATIONS =
  'elu hardSigmoid linear relu relu6 selu sigmoid softmax softplus softsign tanh swish mish gelu gelu_new logSoftmax'.split(
    ' ',
  );
