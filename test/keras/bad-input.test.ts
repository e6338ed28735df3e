import * as tf from '@tensorflow/tfjs';
import { Dataset, HookstepError } from 'hookstep';
import * as keras from 'hookstep/keras';
import { evaluate, evaluateDataset, fit, fitDataset, predict } from 'hookstep/keras';
import { expect, test } from 'vitest';
import { captureLogs } from '../support/logs.js';
import { compiled, noise, sequential, smallData, smallModel, weightsOf } from './support.js';

const [x, y] = smallData();
const line = (units, options) =>
  compiled(sequential(tf.layers.dense({ units, inputShape: [3], name: 'out' })), options);
const sparse = () => line(3, { loss: 'sparseCategoricalCrossentropy' });
const endless = Dataset.fromArrays({ xs: x, ys: y }).batch(2).repeat();
const classes = (last) => [0, 1, 2, 0, 1, 2, 0, 1, 2, last];

test.each([
  [
    'features of another width',
    (m) => fit(m, noise([10, 4]), y),
    /input "out_input" must have shape \[null, 3\], but got \[10, 4\]/,
  ],
  [
    'labels of another width',
    (m) => fit(m, x, noise([10, 2])),
    /labels of "out" must have shape \[null, 1\], but got \[10, 2\]/,
  ],
  [
    'fewer labels than rows',
    (m) => fit(m, x, noise([9, 1])),
    /9 rows in the labels of "out" \(shape \[9, 1\]\), but 10 in .*\[10, 3\]/,
  ],
  [
    'validation data that does not fit',
    (m) => fit(m, x, y, { validationData: [noise([2, 5]), y] }),
    /In the validation data, .*\[2, 5\]/,
  ],
  [
    'a validation dataset that does not fit',
    (m) => fit(m, x, y, { validationData: [{ xs: noise([2, 5]), ys: y }] }),
    /In the validation data, .*\[2, 5\]/,
  ],
  ['an empty validation dataset', (m) => fit(m, x, y, { validationData: endless.take(0) }), /validation data.*empty/],
  ['too many inputs', (m) => fit(m, [x, x], y), /features \(or xs\) for one input, "out_input"/],
  [
    'an input under another name',
    (m) => predict(m, { other: x }),
    /"out_input", but the columns are "features\/other"/,
  ],
  ['no labels', (m) => fitDataset(m, [{ xs: x }]), /needs labels \(or ys\)/],
  ['strings', (m) => fit(m, [['a', 'b', 'c']], [1]), /must be numbers/],
  ['no rows', (m) => fit(m, tf.zeros([0, 3]), tf.zeros([0, 1])), /empty/],
  ['no rows to predict for', (m) => predict(m, []), /empty/],
  ['no batches', (m) => fitDataset(m, tf.data.array([])), /empty/],
  ['no batches to evaluate', (m) => evaluateDataset(m, []), /empty/],
  [
    'a dataset that was not batched',
    (m) => fitDataset(m, Dataset.fromArrays({ xs: x, ys: y })),
    /but got \[3\].*batch\(\)/,
  ],
  ['a split that leaves nothing', (m) => fit(m, x, y, { validationSplit: 0.99 }), /leaves 0 of 10 rows/],
  [
    'endless validation',
    (m) => fitDataset(m, endless, { batchesPerEpoch: 1, validationData: endless }),
    /"validationBatches"/,
  ],
  ['endless evaluation', (m) => evaluateDataset(m, endless), /"batches"/],
  ['too few sample weights', (m) => fit(m, x, y, { sampleWeight: [1, 2] }), /2 rows in the sample weights/],
  ['a sample weight that is NaN', (m) => evaluate(m, x, y, { sampleWeight: classes(Number.NaN) }), /hold NaN/],
  [
    'sample weights of no output',
    (m) => fit(m, x, y, { sampleWeight: { outt: classes(1) } }),
    /none of the model's outputs/,
  ],
  [
    'a class with no weight',
    (m) => fit(m, x, classes(0), { classWeight: { 0: 1, 1: 2 } }),
    /class 2, which "classWeight" lacks/,
  ],
  ['a misspelt argument', (m) => fit(m, x, y, { epoch: 3 }), /no option "epoch". Did you mean "epochs"\?/],
  ['a batch size of 0', (m) => fit(m, x, y, { batchSize: 0 }), /"batchSize" must be/],
  ['an event in snake case', (m) => fit(m, x, y, { callbacks: { on_epoch_end() {} } }), /Name it "onEpochEnd"/],
  ['an event by another word', (m) => fit(m, x, y, { callbacks: { onEpochStart() {} } }), /Name it "onEpochBegin"/],
  ['epochs as text', (m) => fit(m, x, y, { epochs: '2' }), /0 or more, or Infinity, but got "2"/],
  [
    'a class in place of a callback',
    (m) => fit(m, x, y, { callbacks: [keras.EarlyStopping] }),
    /Construct it with new/,
  ],
  ['a class past the last', () => fit(sparse(), x, classes(3)), /hold 3, but that output has shape \[null, 3\]/],
  ['a class that is not whole', () => fit(sparse(), x, classes(0.5)), /hold 0.5/],
  ['one-hot rows for a sparse loss', () => fit(sparse(), x, x), /need "categoricalCrossentropy"/],
  [
    'classes for a one-hot loss',
    () => fit(line(3, { loss: 'categoricalCrossentropy' }), x, classes(0)),
    /"sparseCategoricalCrossentropy"/,
  ],
  [
    'a model that was not compiled',
    () => fit(sequential(tf.layers.dense({ units: 1, inputShape: [3] })), x, y),
    /model.compile/,
  ],
  ['something other than a model', () => fit({}, x, y), /must be a tf.LayersModel/],
])('%s is refused before the first step', async (_name, call, message) => {
  const model = line(1);
  const before = weightsOf(model);
  const error = await call(model).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(HookstepError);
  expect(error.message).toMatch(message);
  expect(weightsOf(model)).toEqual(before);
});

test.each([20, -1])('the id %d, outside an embedding, is named, and changes nothing', async (id) => {
  const model = compiled(
    sequential(tf.layers.embedding({ inputDim: 20, outputDim: 1, inputLength: 1 }), tf.layers.flatten()),
  );
  const before = weightsOf(model);
  for (const call of [() => fit(model, [3, id], [0, 0]), () => predict(model, [id])])
    await expect(call()).rejects.toThrow(String(id));
  expect(weightsOf(model)).toEqual(before);
  await fit(model, [3, 19], [0, 0]);
  expect(weightsOf(model)).not.toEqual(before);
});

test('labels of another length than an open-ended output do not broadcast', async () => {
  const model = compiled(sequential(tf.layers.dense({ units: 1, inputShape: [null, 2] })));
  await expect(fit(model, noise([2, 4, 2]), noise([2, 1, 1]))).rejects.toThrow(
    /\[2, 4, 1\] for this batch, but have \[2, 1, 1\]/,
  );
});

test('binary labels of -1 get a warning', async () => {
  const logs = captureLogs();
  await evaluate(line(1, { loss: 'binaryCrossentropy' }), x, classes(-1));
  expect(logs.warn).toEqual([expect.stringMatching(/expects labels from 0 to 1/)]);
});

test('a second fit on a model that is training is refused, and the first goes on', async () => {
  const model = smallModel();
  const first = fit(model, x, y, { epochs: 2 });
  await expect(fit(model, x, y)).rejects.toThrow(/already training/);
  expect((await first).epoch).toEqual([0, 1]);
});

test('sample weights that only some batches have are not ignored', async () => {
  const batches = [
    { xs: x, ys: y },
    { xs: x, ys: y, sampleWeight: classes(1) },
  ];
  await expect(evaluateDataset(line(1), batches)).rejects.toThrow(/only some batches have a "sampleWeight"/);
});

test("a callback's hook methods are not silently ignored", async () => {
  const callbacks = { onEpochEnd() {}, afterRun() {} };
  await expect(fit(line(1), x, y, { callbacks })).rejects.toThrow(/also has a hook's "afterRun"/);
});
