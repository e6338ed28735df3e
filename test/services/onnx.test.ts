// What saveOnnx writes passes onnx.checker, and predicts under ONNX Runtime what the model predicts here.
import { spawn } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import * as tf from '@tensorflow/tfjs';
import * as hookstep from 'hookstep';
import { exportModel } from 'hookstep/keras';
import { afterAll, describe, expect, test } from 'vitest';
import { hookstep as command } from '../cli/run.js';
import { counter, counterFn, range } from '../estimator/models.js';
import { LAYER_ZOO } from '../exports/layer-zoo.js';
import { noise, seeded } from '../keras/support.js';
import { scratchFolder } from '../support/folders.js';
import { projectRoot } from '../support/processes.js';
import { installed } from './programs.js';

const { columns, Dataset, globalStep, loadPredictor, random, saveOnnx, ...CANNED } = hookstep;
const BATCH_SIZES = [1, 7, 300];

const python = spawn(installed('onnx', 'bin/python'), [join(projectRoot, 'test/services/run-onnx.py')], {
  stdio: ['pipe', 'pipe', 'inherit'],
});
const answers = createInterface(python.stdout)[Symbol.asyncIterator]();
afterAll(() => python.stdin.end());

async function runInOnnx(exportPath, batches) {
  const file = join(scratchFolder(), 'model.onnx');
  await saveOnnx(exportPath, file);
  python.stdin.write(`${JSON.stringify({ file, batches })}\n`);
  const answer = JSON.parse((await answers.next()).value);
  if (answer.error) throw new Error(answer.error);
  return answer;
}

/** Rows as columns by name. A row that is not an object is the one column called `bare`. */
function toColumns(rows, bare) {
  if (typeof rows[0] !== 'object' || Array.isArray(rows[0])) return { [bare]: rows };
  return Object.fromEntries(Object.keys(rows[0]).map((key) => [key, rows.map((row) => row[key])]));
}

const shapeOf = (value) => (Array.isArray(value) ? [value.length, ...shapeOf(value[0])] : []);

function expectSame(actual, expected, label) {
  expect(shapeOf(actual), label).toEqual(shapeOf(expected));
  const [ours, theirs] = [expected.flat(Infinity), actual.flat(Infinity)];
  const agrees = (value, index) => value === ours[index] || Math.abs(value - ours[index]) <= 1e-4;
  const wrong = theirs.findIndex((value, index) => !agrees(value, index));
  expect(theirs[wrong], `${label}, element ${wrong}`).toBe(ours[wrong]);
}

/** Compares ONNX Runtime with the predictor at each batch size, and returns what ONNX Runtime said. */
async function expectAsPredictor(exportPath, rows) {
  const batches = BATCH_SIZES.map((size) => rows.slice(-size));
  const answer = await runInOnnx(
    exportPath,
    batches.map((batch) => toColumns(batch, 'features')),
  );
  const predictor = await loadPredictor(exportPath, { threads: 1 });
  for (const [index, batch] of batches.entries()) {
    const expected = toColumns(await predictor.predict(batch), 'predictions');
    expect(Object.keys(answer.results[index])).toEqual(Object.keys(expected));
    for (const key in expected) expectSame(answer.results[index][key], expected[key], `${key} of ${batch.length} rows`);
  }
  predictor.dispose();
  return answer;
}

describe('layers', () => {
  for (const { title, model: build, rows } of LAYER_ZOO) {
    test(title, async () => {
      const [model, x] = [build(), rows(300)];
      const { operators, results } = await expectAsPredictor(await exportModel(model, scratchFolder()), x.arraySync());
      // TF.js's resizing layer works by itself, but not inside a model.
      const reference = title.startsWith('resizing') ? model.layers[1] : model;
      expectSame(results[1].predictions, reference.apply(x.slice(300 - 7)).arraySync(), "TF.js's own prediction");
      expect(operators).not.toContain('Scan');
    });
  }

  test('several inputs and outputs keep their names and layout', async () => {
    const inputs = [
      tf.input({ name: 'image', shape: [4, 5, 3] }),
      tf.input({ name: 'id', shape: [2], dtype: 'int32' }),
    ];
    const outputs = [
      tf.layers.conv2d({ name: 'map', filters: 2, kernelSize: 2 }).apply(inputs[0]),
      tf.layers.embedding({ name: 'vector', inputDim: 300, outputDim: 2 }).apply(inputs[1]),
    ];
    const path = await exportModel(seeded(tf.model({ inputs, outputs })), scratchFolder());
    const images = noise([300, 4, 5, 3]).arraySync();
    const answer = await expectAsPredictor(
      path,
      images.map((image, row) => ({ image, id: [row, 0] })),
    );
    expect(answer.inputs).toEqual({ image: ['batch', 4, 5, 3], id: ['batch', 2] });
    await expect(runInOnnx(path, [{ image: [images[0]], id: [[-1, 0]] }])).rejects.toThrow(/out of data bounds/);
  });
});

describe('operations', () => {
  const rows = noise([300, 6]).mul(3).arraySync();
  const whole = (x) => x.mul(3).round().toInt();

  async function exportOf(predict) {
    const modelFn = (args) => ({ ...counterFn(args), predictions: predict(args.features) });
    const estimator = counter({ modelFn });
    await estimator.train([{ features: rows.slice(0, 2) }]);
    return estimator.exportModel(scratchFolder());
  }

  test.each(
    Object.entries({
      rounding: (x) => tf.concat([x.floor(), x.ceil(), x.mul(2).round().div(2).round(), x.sign(), x.neg().abs()], 1),
      functions: (x) => tf.concat([x.sin(), x.cos(), x.erf(), x.exp(), x.abs().sqrt(), x.abs().pow(x.div(3))], 1),
      'expm1 and log1p': (x) =>
        tf.concat([x.expm1(), x.abs().log1p(), x.mul(1e-6).expm1().mul(1e6), x.mul(1e-6).log1p().mul(1e6)], 1),
      remainders: (x) => tf.concat([x.mod(0.7), x.mod(-0.7)], 1),
      'integer division': (x) => {
        const [a, b] = tf.split(whole(x), 2, 1);
        return tf.concat([tf.floorDiv(a, b), tf.mod(a, b), a.maximum(b), a.minimum(b), a.abs().neg().sign()], 1);
      },
      'a cast to bool by way of int32': (x) => x.div(4).cast('int32').cast('bool').toFloat(),
      booleans: (x) => {
        const [a, b, c] = tf.split(x.greater(0), 3, 1);
        const parts = [
          tf.where(a, b, c),
          a.logicalXor(b),
          a.equal(c),
          a.lessEqual(b),
          a.pad([
            [0, 0],
            [1, 0],
          ]),
        ];
        return tf.concat([...parts, a.any(1, true), a.all(1, true)], 1).toFloat();
      },
      reductions: (x) => ({ prod: x.div(3).prod(1), min: x.min(1), first: x.argMin(1), most: whole(x).max(1) }),
      slices: (x) => tf.concat([x.reverse(1), tf.stridedSlice(x, [0, 4], [0, 0], [1, -2], 1, 1), x.cumsum(1)], 1),
      mirrorPad: (x) =>
        tf.mirrorPad(
          x,
          [
            [0, 0],
            [2, 3],
          ],
          'reflect',
        ),
      'a gather along an axis': (x) => x.gather([5, 0, 0], 1),
      'a gather within each row': (x) => tf.gather(x, x.argMax(1).expandDims(1), 1, 1),
      'inverse trigonometry': (x) => tf.concat([x.atan(), x.div(3).asin(), x.div(3).acos(), tf.atan2(x, x.cos())], 1),
      topk: (x) => tf.topk(x, 3),
      'topk of masked values': (x) => tf.topk(tf.where(x.greater(1), x, tf.fill(x.shape, -Infinity)), 4).indices,
      'topk of integers': (x) => tf.topk(whole(x), 5),
      'argMax among NaNs': (x) => x.sqrt().argMax(1),
      'a scatter update': (x) =>
        tf.tensorScatterUpdate(x.transpose(), [[4], [1]], x.transpose().slice(2, 2)).transpose(),
      'a flip': (x) => tf.image.flipLeftRight(x.reshape([-1, 2, 3, 1])),
      oneHot: (x) => tf.oneHot(x.argMax(1), 6),
      einsum: (x) => tf.einsum('bi,bj->bij', x, x),
      'a segment sum': (x) => tf.unsortedSegmentSum(x.transpose(), [0, 2, 0, 1, 2, 2], 3).transpose(),
      'parts stacked along the batch axis': (x) => tf.sub(...tf.split(tf.concat([x, x.square()]).tanh(), 2)),
      'the gradient of a depthwise convolution': (x) =>
        tf.grad((image) => tf.depthwiseConv2d(image, noise([2, 1, 2, 2]), 1, 'same').square())(
          x.reshape([-1, 3, 1, 2]),
        ),
      'the step, and a constant': (x) => ({ step: x.add(globalStep().toFloat()), ones: tf.ones([x.shape[0], 2]) }),
    }),
  )('%s', async (_title, predict) => {
    await expectAsPredictor(await exportOf(predict), rows);
  });

  test('a model whose rows cannot be followed runs row by row', async () => {
    const path = await exportOf((x) => x.add(x.reverse(0).sub(x).sub(10).relu()));
    expect((await expectAsPredictor(path, rows)).operators).toContain('Scan');
  });

  test('random numbers differ between rows, and keep their range', async () => {
    const path = await exportOf((x) => x.mul(0).add(random.uniform(x.shape, { minval: 2, maxval: 3 })));
    const drawn = (await runInOnnx(path, [{ features: rows }])).results[0].predictions.flat();
    expect(new Set(drawn).size).toBeGreaterThan(1700);
    expect([Math.floor(Math.min(...drawn)), Math.ceil(Math.max(...drawn))]).toEqual([2, 3]);
  });
});

describe('canned models with feature columns', () => {
  const rows = range(300).map((row) => ({
    age: row % 11 === 0 ? null : 20 + (row % 50),
    price: 1e5 + row / 8,
    point: [Math.sin(row), row % 13 === 0 ? null : (row % 7) / 10],
    city: ['Oslo', 'Zürich', 'Lima', 'unseen', ''][row % 5],
    tags: ['a', 'b', 'a', 'other'].map((tag, index) => (index < row % 5 ? tag : '')),
    shares: [0.5, 2, null, 1],
    floor: [3, 7, -1, 12][row % 4],
    room: [0, 1, 2, null, 99, -5][row % 6],
    zone: ['0', '2', '', '7'][row % 4],
    unused: 1,
  }));
  const tags = columns.vocabulary('tags', { vocabularyList: ['a', 'b'] });
  const categorical = [
    columns.bucketized(columns.numeric('age', { mean: 40, std: 10 }), { boundaries: [-1.1, 0, 0.3] }),
    columns.bucketized(columns.numeric('point', { shape: [2] }), { boundaries: [0.1, 0.3] }),
    columns.vocabulary('city', { vocabularyList: ['Lima', 'Oslo', 'Zürich'], defaultValue: 1 }),
    tags,
    columns.weighted(tags, { weightFeatureKey: 'shares' }),
    columns.vocabulary('floor', { vocabularyList: [7, 3] }),
    columns.identity('room', { numBuckets: 3, defaultValue: 2 }),
    columns.identity('zone', { numBuckets: 3, defaultValue: 1 }),
  ];
  const numeric = [
    columns.numeric('age', { defaultValue: 35, mean: 40, std: 10, clip: [-1.5, 2], flagMissing: true }),
    columns.piecewiseLinear(columns.numeric('age', { defaultValue: 35 }), { boundaries: [20, 30, 55] }),
    columns.periodic(columns.numeric('floor'), { period: 5, harmonics: 2 }),
    columns.numeric('price', { mean: 100_018.1, std: 10 }),
    columns.numeric('point', { shape: [2], defaultValue: 0, normalizerFn: (values) => values.tanh() }),
  ];
  const dense = [
    ...numeric,
    ...categorical.map(columns.indicator),
    ...categorical.map((column, index) =>
      columns.embedding(column, { dimension: 2, combiner: ['mean', 'sum', 'sqrtn'][index % 3], maxNorm: 1 }),
    ),
  ];
  const options = {
    Linear: { featureColumns: [...numeric, ...categorical] },
    DNN: { featureColumns: dense, hiddenUnits: [8, 4], batchNorm: true, dropout: 0.1 },
    DNNLinearCombined: { linearFeatureColumns: categorical, dnnFeatureColumns: dense, dnnHiddenUnits: [4] },
  };
  const heads = {
    Classifier: [
      { nClasses: 3, labelVocabulary: ['low', 'middle', 'high'] },
      (row) => ['low', 'middle', 'high'][row % 3],
    ],
    Regressor: [{ labelScale: { mean: 1, std: 2 } }, (row) => row % 3],
  };

  for (const [body, bodyOptions] of Object.entries(options)) {
    for (const [head, [headOptions, labelOf]] of Object.entries(heads)) {
      test(body + head, async () => {
        const estimator = new CANNED[body + head]({ modelDir: scratchFolder(), ...bodyOptions, ...headOptions });
        const withNaN = (value) => (Array.isArray(value) ? value.map(withNaN) : (value ?? Number.NaN));
        const examples = rows.map((row, index) => ({
          features: Object.fromEntries(Object.entries(row).map(([key, value]) => [key, withNaN(value)])),
          labels: labelOf(index),
        }));
        await estimator.train(Dataset.fromIterable(examples).batch(30, { dtypes: { floor: 'int32' } }));
        const { inputs } = await expectAsPredictor(await estimator.exportModel(scratchFolder()), rows);
        expect(inputs).toMatchObject({ age: ['batch'], tags: ['batch', 4] });
        expect(inputs).not.toHaveProperty('unused');
      });
    }
  }
});

test("the command line's model, with dates, times that float32 would blur, and a code for missing values", async () => {
  const rows = range(300).map((row) => ({
    day: 19_000 + (row * 5) / 24,
    clock: 1_700_000_000 + ((row * 37) % 101) + 0.5,
    size: row % 9 === 0 ? -999 : row % 17,
    shop: ['North', 'South', ''][row % 3],
  }));
  const lines = rows.map(({ day, clock, size, shop }) => {
    const label = Math.sin(2 * Math.PI * day) + (clock % 1000) / 50 + (size > 8 ? 1 : 0) + shop.length / 5;
    return [new Date(Math.round(day * 86_400_000)).toISOString(), clock, size, shop, label];
  });
  const [table, dir] = [join(scratchFolder(), 'sales.csv'), scratchFolder()];
  writeFileSync(table, ['day,clock,size,shop,sales', ...lines].join('\n'));
  await command('train', table, '--label', 'sales', '--missing=-999', '--model-dir', dir, '--max-steps', 300);
  const { stdout } = await command('onnx', dir, join(dir, 'sales.onnx'));
  expect(stdout).toMatch(/clock +float64\[batch\].*Outputs:.*predictions +float32\[batch, 1\]/s);
  await expectAsPredictor(join(dir, 'export/best'), rows);
});
