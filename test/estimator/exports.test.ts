import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import * as tf from '@tensorflow/tfjs';
import fc from 'fast-check';
import {
  columns,
  Dataset,
  DNNClassifier,
  FinalExporter,
  feedable,
  globalStep,
  loadCheckpoint,
  loadPredictor,
  optimizers,
  quantize,
  random,
  trainAndEvaluate,
  variable,
} from 'hookstep';
import { describe, expect, test } from 'vitest';
import { Checkpoint } from '../../src/checkpoint/checkpoint.js';
import { currentTrace } from '../../src/trace/current-trace.js';
import { scratchFolder } from '../support/folders.js';
import { collect, counter, counterFn, network, numbers, points, range } from './models.js';

const FIXTURE = fileURLToPath(new URL('../fixtures/export-v1', import.meta.url));
const FIXTURE_FILE = join(FIXTURE, '40/model.safetensors');

async function exported(estimator, input, options = {}) {
  await estimator.train(input, { steps: 5 });
  return estimator.exportModel(join(estimator.modelDir, 'export/it'), options);
}

/** An export of the counter, with other predictions. */
const exportPredicting = (predict) =>
  exported(
    counter({ modelFn: (args) => ({ ...counterFn(args), predictions: predict(args.features) }) }),
    numbers([1, 2], 2).repeat(),
  );

test('a predictor takes any number of rows, and agrees with its estimator', async () => {
  const estimator = network();
  const path = await exported(estimator, points().batch(10).repeat());
  const rows = (await collect(points(600))).map(({ features }) => features);
  const expected = (await collect(estimator.predict(points(600).batch(600)))).map(([y]) => [expect.closeTo(y, 5)]);
  const predictor = await loadPredictor(path);
  for (const count of [0, 1, 3, 4, 16, 17, 64, 256, 257, 600]) {
    expect(await predictor.predict(rows.slice(0, count))).toEqual(expected.slice(0, count));
  }
  const atOnce = await Promise.all([predictor.predict(rows), predictor.predict(rows.slice(300))]);
  expect(atOnce).toEqual([expected, expected.slice(300)]);
  const score = (options) => estimator.evaluate(points().batch(50), options);
  for (const checkpoint of [predictor.path, path, join(path, '..')]) {
    expect(await score({ checkpoint })).toEqual(await score());
  }
  predictor.dispose();
  await expect(predictor.predict(rows)).rejects.toThrow(/has been disposed/);

  const tensorsBefore = tf.memory().numTensors;
  const reference = await loadPredictor(path, { engine: 'tfjs' });
  expect(await reference.predict(rows.slice(0, 5))).toEqual(expected.slice(0, 5));
  reference.dispose();
  expect(tf.memory().numTensors).toBe(tensorsBefore);
});

test('the same step gives the same bytes, also in a process that never trained', async () => {
  const estimator = network();
  const path = await exported(estimator, points().batch(10).repeat());
  const first = readFileSync(join(path, 'model.safetensors'));
  writeFileSync(join(path, 'model.safetensors.0123456789ab.tmp'), 'half');
  expect(await network({ modelDir: estimator.modelDir }).exportModel(join(path, '..'))).toBe(path);
  expect(readdirSync(path)).toEqual(['model.safetensors']);
  expect(readFileSync(join(path, 'model.safetensors'))).toEqual(first);
  const { variables } = await loadCheckpoint(join(path, 'model.safetensors'));
  expect(new Set([...variables.values()].map(({ role }) => role))).toEqual(new Set(['model']));
});

test('a folder gives its newest whole export', async () => {
  const estimator = counter();
  await exported(estimator, numbers([1]).repeat());
  const folder = join(await exported(estimator, numbers([1]).repeat(), { metadata: { by: 'me' } }), '..');
  mkdirSync(join(folder, '15'));
  const predictor = await loadPredictor(folder);
  expect(predictor).toMatchObject({ globalStep: 10, metadata: { by: 'me' }, metrics: undefined });
  expect(await predictor.predict([1, [2], null])).toEqual([11, 12, Number.NaN]);
  await expect(loadPredictor(estimator.modelDir)).rejects.toThrow(/It is a model folder: load one of ".*export\/it"/);
  await expect(loadPredictor(join(folder, 'absent'))).rejects.toThrow(/There is no export in/);
  await expect(loadPredictor(await estimator.latestCheckpoint())).rejects.toThrow(/is a checkpoint, not an export/);
});

test('a quantized checkpoint exports small, and predicts what it evaluates to', async () => {
  const modelFn = ({ features, mode }) => {
    const wide = tf.layers.dense({ units: 256, activation: 'tanh' }).apply(features);
    const predictions = tf.layers.dense({ units: 256 }).apply(wide).mean(1);
    const loss = predictions.mean();
    return mode === 'predict'
      ? { predictions }
      : { loss, trainOp: optimizers.sgd({ learningRate: 0.1 }).minimize(loss) };
  };
  const trainer = network({ modelFn });
  const sizeOf = (path) => statSync(join(path, 'model.safetensors')).size;
  const fullSize = sizeOf(await exported(trainer, points().batch(10).repeat()));
  const checkpoint = await quantize(await loadCheckpoint(trainer.modelDir), { dtype: 'int8' });
  const estimator = network({ modelDir: trainer.modelDir, modelFn });
  const path = await estimator.exportModel(scratchFolder(), { checkpoint });
  expect(sizeOf(path) / fullSize).toBeLessThan(0.3);
  const { loss } = await estimator.evaluate([{ features: [[1, 2]] }], { checkpoint });
  expect(await (await loadPredictor(path)).predict([[1, 2]])).toEqual([expect.closeTo(loss, 5)]);
});

test('the step, a feedable and random numbers all work without a session', async () => {
  const path = await exportPredicting((x) => ({
    scaled: x.mul(feedable('scale', 3)).add(globalStep().toFloat()),
    noisy: x.add(random.uniform(x.shape)),
  }));
  const rows = await (await loadPredictor(path)).predict([1, 1, 1, 1]);
  expect(rows.map(({ scaled }) => scaled)).toEqual([8, 8, 8, 8]);
  expect(new Set(rows.map(({ noisy }) => noisy)).size).toBe(4);
});

test.each([
  ['a mean', (x) => x.sub(x.mean())],
  ['a softmax over the batch', (x) => x.softmax()],
  ['a running sum', (x) => x.cumsum()],
  ['the batch size', (x) => x.div(x.shape[0])],
  ['a mean that only large values bring out', (x) => x.add(x.mean().sub(100).relu())],
  ['a product that only large values bring out', (x) => tf.outerProduct(x, x).sub(100).relu().sum(1)],
])('a model whose rows interact through %s is refused', async (_how, predict) => {
  await expect(exportPredicting(predict)).rejects.toThrow(/depends on the other rows of its batch/);
});

test('rows are batched if the graph shows them to be independent, and run one at a time if that is unknown', async () => {
  const batchSizesFor = async (predict) => {
    const predictor = await loadPredictor(await exportPredicting(predict));
    expect(await predictor.predict([200, 300, 400, 500])).toEqual([200, 300, 400, 500]);
    return (await loadCheckpoint(predictor.path)).state.export.graphs.map(({ batchSize }) => batchSize);
  };
  const stacked = (x) => tf.concat([x, tf.ones(x.shape)]).reshape([2, -1]);
  expect(
    await batchSizesFor((x) =>
      stacked(x)
        .transpose()
        .matMul([[1], [0]])
        .flatten(),
    ),
  ).toEqual([1, 16, 256]);
  expect(await batchSizesFor((x) => x.add(x.reverse().sub(x).sub(10).relu()))).toEqual([1]);
  expect(
    await batchSizesFor((x) =>
      x.add(
        x
          .sub(100)
          .relu()
          .mul(x.shape[0] - 1),
      ),
    ),
  ).toEqual([1]);
});

test('a stateful layer carries its state through an evaluation or a prediction, and cannot be exported', async () => {
  const summing = { units: 1, activation: 'linear', kernelInitializer: 'ones', recurrentInitializer: 'ones' };
  const estimator = network({
    modelFn({ features }) {
      const loss = tf.layers
        .simpleRNN({ ...summing, stateful: true })
        .apply(features)
        .sum();
      return { loss, predictions: loss.reshape([1]), trainOp: optimizers.sgd({ learningRate: 0 }).minimize(loss) };
    },
  });
  const ones = range(3).map(() => ({ features: [[[1]]] }));
  await estimator.train(ones);
  for (const _again of range(2)) {
    expect(await estimator.evaluate(ones)).toMatchObject({ loss: 5 });
    expect(await collect(estimator.predict(ones))).toEqual([4, 5, 6]);
  }
  await expect(estimator.exportModel(scratchFolder())).rejects.toThrow(/cannot be exported.*a stateful layer/);
});

test('a model that changes a variable as it predicts is refused', async () => {
  const predict = (x) => {
    variable('seen', () => tf.scalar(0)).assign(x.sum());
    return x;
  };
  await expect(exportPredicting(predict)).rejects.toThrow(/predicting changes "seen"/);
});

test('preprocessing that is a closure, not data, is refused', async () => {
  const encode = ({ features }) => features;
  const predict = (x) => currentTrace('test').encodedInput('mine', { shape: x.shape, dtype: 'float32' }, { encode });
  await expect(exportPredicting(predict)).rejects.toThrow(/"mine" is computed by a function/);
});

describe('with feature columns', () => {
  const rows = range(20).map((row) => ({
    features: {
      size: row / 10,
      colour: ['red', 'green'][row % 2],
      tags: ['a', 'b', 'c'].slice(0, 1 + (row % 3)),
      note: 'x',
    },
    labels: ['no', 'yes'][row % 2],
  }));
  const input = () => Dataset.fromIterable(rows).batch(10, { pad: { tags: { shape: [3], value: '' } } });
  const classifier = (...featureColumns) =>
    new DNNClassifier({
      modelDir: scratchFolder(),
      featureColumns: [
        columns.indicator(columns.vocabulary('colour', { vocabularyList: ['red', 'green'] })),
        columns.embedding(columns.hashBucket('tags', { hashBucketSize: 8 }), { dimension: 2 }),
        ...featureColumns,
      ],
      hiddenUnits: [4],
      labelVocabulary: ['no', 'yes'],
    });

  test('the preprocessing is inside, lists may be short, and unused features may be absent', async () => {
    const estimator = classifier(columns.numeric('size'));
    const predictor = await loadPredictor(await exported(estimator, input().repeat()));
    const bare = rows.map(({ features: { note: _unused, ...features } }) => features);
    expect(await predictor.predict(bare)).toEqual(await collect(estimator.predict(input())));
    expect(await predictor.predict([{ ...bare[0], colour: 'mauve', tags: [] }])).toHaveLength(1);

    for (const [row, message] of [
      [{ ...bare[0], size: '3' }, /"size" in row 1 must hold a number, as in training, but has "3"/],
      [{ colour: 'red', tags: [], Size: 1 }, /Row 1 has no "size".* It has .*"Size"/],
      [3, /Row 1 must be an object of features/],
    ]) {
      await expect(predictor.predict([bare[0], row])).rejects.toThrow(message);
    }
    await expect(predictor.predict([{ colour: 'red', tags: [] }])).rejects.toThrow(/size/);
    await expect(predictor.predict(bare[0])).rejects.toThrow(/must be a list/);
  });

  test('a code that was batched as text may be a number, and a list of numbers is not padded', async () => {
    const estimator = classifier(columns.numeric('pair', { shape: [2] }));
    const features = { colour: 'red', tags: [5_000_000_001], pair: [1, 2] };
    const batches = Dataset.fromIterable([{ features, labels: 'no' }]).batch(1, {
      dtypes: { tags: 'string', pair: 'int32' },
    });
    const predictor = await loadPredictor(await exported(estimator, batches));
    expect(await predictor.predict([features])).toEqual(await collect(estimator.predict(batches)));
    await expect(predictor.predict([{ ...features, pair: [1] }])).rejects.toThrow(/"pair" needs 2 numbers/);
  });

  test('a list may be longer than any in training', async () => {
    const weighted = columns.weighted(columns.hashBucket('tags', { hashBucketSize: 5 }), { weightFeatureKey: 'w' });
    const estimator = classifier(columns.embedding(weighted, { dimension: 2, combiner: 'sqrtn', maxNorm: 0.5 }));
    const rowOf = (length) => ({
      colour: 'red',
      tags: range(length).map(String),
      w: range(length).map((at) => at + 1),
    });
    const batchOf = (length) => Dataset.fromIterable([{ features: rowOf(length), labels: 'no' }]).batch(1);
    const predictor = await loadPredictor(await exported(estimator, batchOf(2)));
    const lengths = [2, 2, 2, 2, 3, 2, 37];
    const expected = [];
    for (const length of lengths) expected.push(...(await collect(estimator.predict(batchOf(length)))));
    expect((await predictor.predict(lengths.map(rowOf))).map(({ logits }) => logits)).toEqual(
      expected.map(({ logits }) => [expect.closeTo(logits[0], 5)]),
    );
  });
});

test('metadata that cannot be stored is refused before training, and not at the first export', () => {
  expect(() => new FinalExporter({ metadata: { when: new Date() } })).toThrow(/"metadata" must be plain data/);
});

test('a model function that cannot predict is refused before training, if an exporter will need it to', async () => {
  const modelFn = (args) => ({ ...counterFn(args), predictions: undefined });
  const run = (estimator, exporter) =>
    trainAndEvaluate(estimator, {
      train: { input: numbers([1]).repeat(), maxSteps: 3 },
      eval: { input: numbers([1]), exporters: [exporter] },
    });
  const estimator = counter({ modelFn });
  await expect(run(estimator, new FinalExporter())).rejects.toThrow(/needs "predictions" when mode is 'predict'/);
  expect(await estimator.latestCheckpoint()).toBeUndefined();
  expect((await run(estimator, { name: 'own', export() {} })).globalStep).toBe(3);
});

describe('the stored format', () => {
  test('version 1 still reads', async () => {
    const predictor = await loadPredictor(FIXTURE);
    const { rows, predictions } = JSON.parse(readFileSync(join(FIXTURE, 'expected.json'), 'utf8'));
    const close = (value) => (typeof value === 'number' ? expect.closeTo(value, 5) : value);
    expect(await predictor.predict(rows)).toEqual(
      JSON.parse(JSON.stringify(predictions), (_key, value) => close(value)),
    );
  });

  test('a flipped bit or a cut anywhere is a named error', async () => {
    const intact = readFileSync(FIXTURE_FILE);
    const path = join(scratchFolder(), 'model.safetensors');
    const offset = fc.nat(intact.length - 1);
    const flipped = fc
      .tuple(offset, fc.nat(7))
      .map(([at, bit]) => intact.map((byte, i) => (i === at ? byte ^ (1 << bit) : byte)));
    const cut = offset.map((length) => intact.subarray(0, length));
    await fc.assert(
      fc.asyncProperty(fc.oneof(flipped, cut), async (bytes) => {
        writeFileSync(path, bytes);
        await expect(loadPredictor(path)).rejects.toMatchObject({
          name: expect.stringMatching(/^(DataLoss|UnsupportedVersion)Error$/),
        });
      }),
      { numRuns: 200 },
    );
  });

  /** Loads the fixture with a changed description and a checksum that is right for it. */
  async function loadChanged(change) {
    const { globalStep: step, variables, state } = await loadCheckpoint(FIXTURE_FILE);
    const contents = { globalStep: step, variables: [...variables.values()], state: structuredClone(state) };
    change(contents.state.export, contents);
    const path = join(scratchFolder(), 'model.safetensors');
    await new Checkpoint(contents).save(path);
    return loadPredictor(path);
  }

  test('a newer version asks for an upgrade', async () => {
    await expect(loadChanged((stored) => Object.assign(stored, { version: 3 }))).rejects.toThrow(
      /export version 3.*Upgrade hookstep/,
    );
  });

  const nodeOf = (stored, op) => stored.graphs[0].graph.nodes.find((node) => node[0] === op);
  test.each([
    ['an unknown op', (stored) => nodeOf(stored, 'matMul').splice(0, 1, 'constructor')],
    ['an operand from the future', (stored) => nodeOf(stored, 'matMul')[1].fill(10_000)],
    ['a missing operand', (stored) => nodeOf(stored, 'matMul')[1].pop()],
    ['an ill-typed attribute', (stored) => Object.assign(nodeOf(stored, 'matMul')[2], { transposeA: 'yes' })],
    ['a constant of a false size', (stored) => Object.assign(nodeOf(stored, 'constant')[2], { shape: [2 ** 40] })],
    ['an input that nothing feeds', (stored) => Object.assign(nodeOf(stored, 'input')[2], { name: 'toString' })],
    ['an output too few', (stored) => stored.outputs.pop()],
    ['a missing weight', (_stored, contents) => contents.variables.pop()],
    ['an encoder of no known kind', (stored) => stored.encoders.fill({ kind: 'script' })],
  ])('%s is refused on reading', async (_fault, change) => {
    await expect(loadChanged(change)).rejects.toMatchObject({ name: 'DataLossError' });
  });
});
