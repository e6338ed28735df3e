import { join } from 'node:path';
import {
  columns,
  DataError,
  Dataset,
  DNNClassifier,
  DNNLinearCombinedClassifier,
  DNNLinearCombinedRegressor,
  DNNRegressor,
  LinearClassifier,
  LinearRegressor,
  loadCheckpoint,
  loadPredictor,
  metrics,
  optimizers,
} from 'hookstep';
import { expect, test } from 'vitest';
import { scratchFolder } from '../support/folders.js';

const SHADES = ['dark', 'grey', 'pale'];
const x = Array.from({ length: 120 }, (_, row) => Math.sin(row * 1.7));
const shade = x.map((_, row) => SHADES[row % 3]);
const score = x.map((value, row) => 2 * value + (row % 3) - 1);
const features = { x, shade };
const kinds = score.map((value) => (value < -1 ? 'low' : value < 1 ? 'middle' : 'high'));
const prices = score.map((value) => 50_000 + 1000 * value);

const shadeColumn = columns.vocabulary('shade', { vocabularyList: SHADES });
const wide = [columns.numeric('x'), shadeColumn];
const deep = [columns.numeric('x'), columns.embedding(shadeColumn, { dimension: 2 })];
const MODELS = {
  linear: { featureColumns: wide },
  dnn: { featureColumns: deep, hiddenUnits: [16] },
  combined: { linearFeatureColumns: wide, dnnFeatureColumns: deep, dnnHiddenUnits: [16] },
};

const once = (labels, batchSize = 40, given = features) =>
  Dataset.fromArrays({ features: given, labels }).batch(batchSize);

async function trained(Class, options, labels, steps = 600, given = features) {
  const estimator = new Class({ modelDir: scratchFolder(), ...options });
  await estimator.train(once(labels, 40, given).repeat(), { steps });
  return estimator;
}

async function predictAll(estimator, given = features) {
  const rows = [];
  for await (const row of estimator.predict(Dataset.fromArrays({ features: given }).batch(120))) rows.push(row);
  return rows;
}

const average = (values) => values.reduce((sum, value) => sum + value) / values.length;
const weightsOf = async (estimator) => (await loadCheckpoint(estimator.modelDir)).weightsSha256();

test.each([
  ['linear', LinearClassifier],
  ['dnn', DNNClassifier],
  ['combined', DNNLinearCombinedClassifier],
])('the %s classifier learns named classes with its defaults, and its export agrees', async (model, Class) => {
  const labelVocabulary = ['low', 'middle', 'high'];
  const estimator = await trained(Class, { ...MODELS[model], labelVocabulary }, kinds);
  const scores = await estimator.evaluate(once(kinds, 50));
  const rows = await predictAll(estimator);
  expect(scores.accuracy).toBeGreaterThan(0.85);
  expect(scores.accuracy).toBeCloseTo(average(rows.map(({ className }, at) => Number(className === kinds[at]))), 6);
  expect(scores.loss).toBeCloseTo(
    average(rows.map((row, at) => -Math.log(row.probabilities[labelVocabulary.indexOf(kinds[at])]))),
    5,
  );

  const predictor = await loadPredictor(await estimator.exportModel(join(estimator.modelDir, 'export')));
  const [first, unseen] = await predictor.predict([
    { x: x[0], shade: shade[0] },
    { x: 1, shade: 'new' },
  ]);
  predictor.dispose();
  const near = (numbers) => numbers.map((number) => expect.closeTo(number, 5));
  const { classId, logits, probabilities } = rows[0];
  expect(first).toEqual({
    classId,
    className: labelVocabulary[classId],
    logits: near(logits),
    probabilities: near(probabilities),
  });
  expect(average(unseen.probabilities)).toBeCloseTo(1 / 3, 5);
});

test.each([
  ['linear', LinearRegressor],
  ['dnn', DNNRegressor],
  ['combined', DNNLinearCombinedRegressor],
])('the %s regressor learns a scaled label, and answers in the label’s units', async (model, Class) => {
  const estimator = await trained(Class, { ...MODELS[model], labelScale: { mean: 50_000, std: 1600 } }, prices, 300);
  const { rmse, mae, r2, loss } = await estimator.evaluate(once(prices, 50));
  const errors = (await predictAll(estimator)).map(({ predictions: [price] }, at) => price - prices[at]);
  const squaredError = average(errors.map((error) => error ** 2));
  expect(r2).toBeGreaterThan(0.98);
  expect(r2).toBeCloseTo(1 - squaredError / average(prices.map((price) => (price - average(prices)) ** 2)), 4);
  expect(rmse).toBeCloseTo(Math.sqrt(squaredError), 1);
  expect(mae).toBeCloseTo(average(errors.map(Math.abs)), 1);
  expect(loss).toBeCloseTo(squaredError / 1600 ** 2, 5);
});

test('a regressor learns labels of several numbers', async () => {
  const pairs = score.map((value) => [value, -value]);
  const estimator = await trained(LinearRegressor, { ...MODELS.linear, labelDimension: 2 }, pairs, 200);
  expect((await predictAll(estimator))[1].predictions).toEqual(pairs[1].map((value) => expect.closeTo(value, 1)));
});

test('a linear classifier takes its first step downhill from logits of exactly 0', async () => {
  const options = { featureColumns: wide, optimizer: optimizers.sgd({ learningRate: 1 }) };
  const estimator = await trained(
    LinearClassifier,
    options,
    x.map(() => true),
    1,
  );
  expect((await estimator.getVariableValue('linear/linear_model/bias_weights')).data[0]).toBeCloseTo(0.5, 6);
});

test('examples of weight 0 are ignored, and prediction needs no weights', async () => {
  const weighted = { ...features, weight: x.map((_, row) => row % 2) };
  const train = (otherwise) =>
    trained(
      LinearRegressor,
      { ...MODELS.linear, weightColumn: 'weight' },
      score.map((value, row) => (row % 2 ? value : otherwise)),
      20,
      weighted,
    );
  const [one, other] = [await train(0), await train(99)];
  expect(await predictAll(one)).toEqual(await predictAll(other));
  const { loss, average_loss } = await one.evaluate(once(score, 50, weighted));
  expect(loss).toBeCloseTo(average_loss / 2, 6);
});

test('dropout and batch normalization act in training only, and both optimizers of a combined model train', async () => {
  const options = { ...MODELS.combined, batchNorm: true };
  const plain = await trained(DNNLinearCombinedRegressor, options, score, 5);
  const dropped = await trained(DNNLinearCombinedRegressor, { ...options, dnnDropout: 0.5 }, score, 5);
  expect(await weightsOf(dropped)).not.toBe(await weightsOf(plain));
  expect((await dropped.evaluate(once(score, 7))).loss).toBeCloseTo((await dropped.evaluate(once(score, 120))).loss, 5);
  expect(await dropped.getVariableValue('global_step')).toBe(5);
  for (const name of [
    'dnn/hiddenlayer_0/batchnorm_0/moving_mean',
    'dnn/hiddenlayer_0/batchnorm_0/beta',
    'linear/linear_model/x/weights',
  ]) {
    expect((await dropped.getVariableValue(name)).data.some(Boolean), name).toBe(true);
  }
});

test('l2Regularization gives ridge regression, and stays out of the evaluation’s loss', async () => {
  const signs = x.map((_, row) => (row % 2 ? 1 : -1));
  const options = {
    featureColumns: [columns.numeric('x')],
    optimizer: optimizers.sgd({ learningRate: 0.1 }),
    l2Regularization: 1,
  };
  const labels = signs.map((sign) => 2 * sign + 5);
  const estimator = await trained(LinearRegressor, options, labels, 100, { x: signs });
  expect(await predictAll(estimator, { x: [0, 1] })).toEqual(
    [5, 6].map((value) => ({ predictions: [expect.closeTo(value, 4)] })),
  );
  expect((await estimator.evaluate(once(labels, 40, { x: signs }))).loss).toBeCloseTo(1, 4);
});

test('extraMetrics join the built-in ones', async () => {
  const extraMetrics = ({ labels, predictions }) => ({
    mse: metrics.meanSquaredError(labels, predictions.predictions),
  });
  const estimator = await trained(LinearRegressor, { ...MODELS.linear, extraMetrics }, score, 1);
  const { mse, rmse } = await estimator.evaluate(once(score));
  expect(mse).toBeCloseTo(rmse ** 2, 5);
});

test('the order in which columns are listed changes nothing', async () => {
  const listed = await trained(DNNRegressor, MODELS.dnn, score, 3);
  const reversed = await trained(DNNRegressor, { ...MODELS.dnn, featureColumns: deep.toReversed() }, score, 3);
  expect(await weightsOf(reversed)).toBe(await weightsOf(listed));
});

test('dryRun shows real values', async () => {
  const estimator = new LinearClassifier({
    modelDir: scratchFolder(),
    ...MODELS.linear,
    labelVocabulary: ['low', 'middle', 'high'],
  });
  expect((await estimator.dryRun(once(kinds))).loss).toBeCloseTo(Math.log(3), 5);
});

test.each([
  [LinearClassifier, {}, kinds, 'name the classes in "labelVocabulary"'],
  [LinearClassifier, {}, x.map(() => 2), 'got the label 2, but its classes are the numbers 0 to 1'],
  [LinearClassifier, { labelVocabulary: ['low', 'high'] }, kinds, 'got the label "middle"'],
  [LinearClassifier, { nClasses: 3 }, x.map(() => [0, 1, 0]), 'needs one label for each example'],
  [LinearRegressor, {}, kinds, 'use a classifier'],
  [LinearRegressor, {}, x.map(() => Number.NaN), 'Leave out the rows that have no label'],
])('invalid labels are refused with $3', async (Class, options, labels, message) => {
  const error = await trained(Class, { ...MODELS.linear, ...options }, labels, 1).catch((caught) => caught);
  expect(error).toBeInstanceOf(DataError);
  expect(error.message).toContain(message);
});

test.each([
  [
    DNNClassifier,
    { ...MODELS.dnn, hidden_units: [3] },
    'DNNClassifier has no option "hidden_units". Did you mean "hiddenUnits"?',
  ],
  [DNNClassifier, { ...MODELS.dnn, featureColumns: wide }, '"shade" is categorical'],
  [DNNClassifier, { ...MODELS.dnn, nClasses: 3, labelVocabulary: ['a', 'b'] }, '"labelVocabulary" has 2 names'],
  [DNNRegressor, { ...MODELS.dnn, optimizer: 'Adam' }, 'such as optimizers.adam()'],
  [DNNRegressor, { ...MODELS.dnn, labelScale: { mean: 0, std: 0 } }, 'above 0'],
  [DNNLinearCombinedRegressor, {}, 'needs "linearFeatureColumns", "dnnFeatureColumns" or both'],
  [DNNLinearCombinedRegressor, { dnnFeatureColumns: deep }, 'needs "dnnHiddenUnits"'],
])('invalid options are refused at once with $2', (Class, options, message) => {
  expect(() => new Class(options)).toThrow(message);
});
