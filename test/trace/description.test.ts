import * as tf from '@tensorflow/tfjs';
import { named, optimizers, random, stopGradient } from 'hookstep';
import * as v from 'valibot';
import { expect, test } from 'vitest';
import { describeTraining, trainingGraph } from '../../src/keras/model/graphs.js';
import { Value } from '../../src/runtime/value.js';
import { describeDifference, modelDescriptionSchema } from '../../src/trace/model-description.js';
import { floats, traceOnce } from './harness.js';

function describeNet({
  activation = 'relu',
  units = 4,
  middle = () => [],
  finish = (y) => y,
  optimizer = optimizers.adam(),
} = {}) {
  const fn = ({ x }) => {
    const layers = [tf.layers.dense({ units: 3 }), ...middle(), tf.layers.dense({ units, activation })];
    const loss = finish(layers.reduce((y, layer) => layer.apply(y, { training: true }), x)).mean();
    return optimizer.minimize(loss);
  };
  return traceOnce(fn, { x: floats(2, 5, 3) }).trace.describe();
}
const differenceFrom = (options, base = {}) => describeDifference(describeNet(base).model, describeNet(options).model);

test('the same code has the same description, whatever was built before and whatever else it computes', () => {
  const description = describeNet();
  const finish = (y) => named('spread', y.square().sum().mul(3)) && y.clone();
  expect(describeNet({ finish })).toEqual(description);
  expect(v.parse(modelDescriptionSchema, JSON.parse(JSON.stringify(description.model)))).toEqual(description.model);
});

test.each([
  [{ activation: 'tanh' }, 'Relu became Tanh in the layer dense_1'],
  [{ units: 5 }, /"dense_1\/kernel" \(float32 ?\[3, ?4\]\) became .*\[3, ?5\]\) in the layer dense_1/],
  [{ middle: () => [tf.layers.batchNormalization()] }, 'the layer batch_normalization was added'],
  [{ finish: (y) => y.mul(0.1) }, 'Multiply(0.1) was added outside the layers'],
  [{ finish: (y) => y.add(stopGradient(y)) }, 'stopGradient was added outside the layers'],
  [{ finish: (y) => y.add(random.normal([4])) }, /^RandomNormal\[4\] was added/],
])('a changed model has a different description: %j', (options, difference) => {
  expect(differenceFrom(options)).toMatch(difference);
});

test('the order of operands counts', () => {
  const [before, after] = [(y) => y.sub(y.exp()), (y) => y.exp().sub(y)];
  expect(differenceFrom({ finish: after }, { finish: before })).toBe('its operations are connected differently');
});

test.each([
  ['dropout rate of dropout', (rate) => tf.layers.dropout({ rate })],
  ['noise of gaussian_dropout', (rate) => tf.layers.gaussianDropout({ rate })],
  [
    'dropout rate of lstm',
    (rate) => tf.layers.lstm({ units: 2, dropout: rate, recurrentDropout: rate, returnSequences: true }),
  ],
  [
    'dropout rate of gru',
    (rate) => tf.layers.gru({ units: 2, dropout: rate, recurrentDropout: rate, returnSequences: true }),
  ],
  ['frozen', (rate) => tf.layers.batchNormalization({ trainable: rate === 0 })],
])('"%s" is a setting, and not part of the model', (setting, layerWith) => {
  const [before, after] = [0, 0.25].map((rate) => describeNet({ middle: () => [layerWith(rate)] }));
  expect(describeDifference(before.model, after.model)).toBeUndefined();
  expect(after.settings[setting]).not.toBe(before.settings[setting]);
});

const lstm = (recurrentDropout) => tf.layers.lstm({ units: 2, dropout: 0.2, recurrentDropout, returnSequences: true });
const grouped = (rank) =>
  optimizers.groups([
    { match: ({ shape }) => shape.length === rank, optimizer: optimizers.sgd() },
    { optimizer: optimizers.sgd() },
  ]);

test.each(
  Object.entries({
    "a dropout's position": (isEdited) => ({
      middle: () => [tf.layers.dropout({ rate: 0.5 }), tf.layers.elu()].sort(() => (isEdited ? -1 : 0)),
    }),
    "the shape of a dropout's mask": (isEdited) => ({
      middle: () => [tf.layers.dropout({ rate: 0.5, noiseShape: isEdited ? [2, 1, 3] : undefined })],
    }),
    'a second dropout at the same rate': (isEdited) => ({ middle: () => [lstm(isEdited ? 0.2 : 0)] }),
    'a factor in a custom gradient': (isEdited) => ({
      finish: tf.customGrad((y) => ({ value: y.clone(), gradFunc: (dy) => dy.mul(isEdited ? -1 : -0.1) })),
    }),
    "a value that a group's match function captures": (isEdited) => ({ optimizer: grouped(isEdited ? 1 : 2) }),
  }),
)('%s is a setting', (_, optionsOf) => {
  const [before, again, after] = [false, false, true].map((isEdited) => describeNet(optionsOf(isEdited)));
  expect(again).toEqual(before);
  expect(after.model).toEqual(before.model);
  expect(after.settings).not.toEqual(before.settings);
});

test("the optimizer is a setting, and a schedule of the user's is known by what it computes", () => {
  const withDecay = (decay) =>
    describeNet({ optimizer: optimizers.sgd({ learningRate: (step) => tf.pow(decay, step) }) });
  expect(withDecay(0.9).model).toEqual(describeNet().model);
  expect(withDecay(0.9).settings).toEqual(withDecay(0.9).settings);
  expect(withDecay(0.9).settings).not.toEqual(withDecay(0.8).settings);
  expect(describeNet().settings).toMatchObject({
    optimizer: 'adam',
    learningRate: 0.001,
    beta1: 0.9,
    frozen: 'nothing',
  });
});

test("a compiled model's description has its optimizer's rate, and leaves sample weights out", () => {
  const model = tf.sequential({ layers: [tf.layers.dense({ units: 1, inputShape: [3] })] });
  model.compile({ optimizer: tf.train.momentum(0.5, 0.8), loss: 'meanSquaredError' });
  const batch = { features: Value.zeros(floats(2, 3)), labels: Value.zeros(floats(2, 1)) };
  const [plain, weighted] = [batch, { ...batch, sampleWeight: Value.zeros(floats(2)) }].map((sample) =>
    describeTraining(model, trainingGraph(model, sample, {}).first, {}),
  );
  expect(weighted).toEqual(plain);
  expect(plain.settings).toMatchObject({ optimizer: 'Momentum', learningRate: 0.5, momentum: 0.8 });
});
