import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import * as farmhash from 'farmhash-modern';
import fc from 'fast-check';
import {
  assignAdd,
  columns,
  DataError,
  DataLossError,
  Dataset,
  Estimator,
  globalStep,
  InvalidArgumentError,
  loadPredictor,
  optimizers,
} from 'hookstep';
import { describe, expect, test } from 'vitest';
import { encoderFromSpec } from '../../src/columns/encoder-from-spec.js';
import { scratchFolder } from '../support/folders.js';

const colour = columns.vocabulary('colour', { vocabularyList: ['red', 'green', 'blue'] });
const tableOf = (rows) => () => tf.tensor2d(rows);

/** An estimator that predicts `layer(features)`, after one step that changes nothing. */
async function estimatorOf(layer, features) {
  const estimator = new Estimator({
    modelDir: scratchFolder(),
    modelFn(args) {
      const predictions = layer(args.features);
      return { predictions, loss: predictions.sum(), trainOp: assignAdd(globalStep(), tf.scalar(1, 'int32')) };
    },
  });
  await estimator.train([{ features }]);
  return estimator;
}

async function predictAll(estimator, features) {
  const rows = [];
  for await (const row of estimator.predict([{ features }])) rows.push(row);
  return rows;
}

const outputOf = async (featureColumns, features) =>
  predictAll(await estimatorOf((given) => columns.inputLayer(given, featureColumns), features), features);

test('fingerprint64 is FarmHash’s, at every length', () => {
  // That package differs from TensorFlow at 128 bytes and at later multiples of 64. The conformance cases cover 128.
  const isComparable = (text) => Buffer.byteLength(text) < 128 || Buffer.byteLength(text) % 64 !== 0;
  const agrees = (text) => !isComparable(text) || columns.fingerprint64(text) === farmhash.fingerprint64(text);
  const examples = Array.from({ length: 260 }, (_, length) => ['hash me, 1 2 3! '.repeat(17).slice(0, length)]);
  fc.assert(fc.property(fc.string({ unit: 'binary', maxLength: 80, size: 'max' }), agrees), { numRuns: 600, examples });
});

describe('columns that expand a number', () => {
  const closeTo = (rows) => rows.map((row) => row.map((value) => expect.closeTo(value, 4)));

  test('a piecewise-linear one rises across each interval, after scaling, and is flat outside them', async () => {
    const x = columns.piecewiseLinear(columns.numeric('x', { std: 10, defaultValue: 10 }), { boundaries: [0, 1, 5] });
    const y = columns.piecewiseLinear(columns.numeric('y'), { boundaries: [0, 4] });
    expect(await outputOf([y, x], { x: [-1e9, 5, Number.NaN, 40, 1e9], y: [0, 1, 2, 3, 4] })).toEqual(
      closeTo([
        [-1, -1, -1],
        [0, -1, -0.5],
        [1, -1, 0],
        [1, 0.5, 0.5],
        [1, 1, 1],
      ]),
    );
  });

  test('a periodic one gives the same inputs in every cycle', async () => {
    const column = columns.periodic(columns.numeric('x'), { period: 4, harmonics: 2, floor: true });
    const atOne = [1, 0, 0, -1];
    expect(await outputOf([column], { x: [0, 1, 1.9, -3, 40_001] })).toEqual(
      closeTo([[0, 0, 1, 1], atOne, atOne, atOne, atOne]),
    );
  });

  test("both see the value after the source's normalizerFn", async () => {
    const doubled = columns.numeric('x', { normalizerFn: (x) => x.mul(2) });
    const both = [columns.periodic(doubled, { period: 4 }), columns.piecewiseLinear(doubled, { boundaries: [0, 4] })];
    expect(await outputOf(both, { x: [0.5, 1] })).toEqual(
      closeTo([
        [1, 0, -0.5],
        [0, -1, 0],
      ]),
    );
  });

  test('boundaries that make no interval, and a source of several numbers, are refused', () => {
    for (const boundaries of [[1], [1, 1 + 1e-12], [0, Infinity]]) {
      expect(() => columns.piecewiseLinear(columns.numeric('x'), { boundaries })).toThrow(/two or more "boundaries"/);
    }
    expect(() => columns.periodic(columns.numeric('x', { shape: [2] }), { period: 1 })).toThrow(/of one number/);
  });
});

describe('a numeric column', () => {
  test('imputes, standardises, clips and flags, in that order', async () => {
    const column = columns.numeric('x', {
      shape: [2],
      defaultValue: 12,
      mean: 10,
      std: 2,
      clip: [-3, 3],
      flagMissing: true,
    });
    expect(
      await outputOf([column], {
        x: [
          [8, null],
          [Infinity, 10],
        ],
      }),
    ).toEqual([
      [-1, 1, 0, 1],
      [3, 0, 0, 0],
    ]);
  });

  test('applies its normalizerFn to the values and not to the flags', async () => {
    const column = columns.numeric('x', { defaultValue: 3, flagMissing: true, normalizerFn: (x) => x.mul(10) });
    expect(await outputOf([column], { x: [1, Number.NaN] })).toEqual([
      [10, 0],
      [30, 1],
    ]);
  });

  test('takes a feature that the model function computed', async () => {
    const layer = ({ x }) =>
      columns.inputLayer({ x, twice: x.mul(2) }, [columns.numeric('x'), columns.numeric('twice')]);
    const features = { x: [1, 2] };
    expect(await predictAll(await estimatorOf(layer, features), features)).toEqual([
      [2, 1],
      [4, 2],
    ]);
  });

  test.each([
    [[1, Number.NaN], 'has a missing value'],
    [[1, -Infinity], 'has the value -Infinity'],
    [['1', '2'], 'holds text'],
    [[[1, 2]], 'has shape [2] for each example'],
  ])('refuses %j by name', async (x, problem) => {
    await expect(outputOf([columns.numeric('x')], { x })).rejects.toThrow(`The feature "x" ${problem}`);
  });
});

describe('ids', () => {
  test('a value that equals a boundary is in the bucket above it, and a missing value is in none', () => {
    const column = columns.bucketized(columns.numeric('x'), { boundaries: [0.1, 0.7] });
    expect(columns.idsOf(column, { x: [0.1, 0.7, null, -Infinity] })).toEqual([[1], [2], [], [0]]);
  });

  test('codes keep their identity as int32 and as text, and are refused where float32 has rounded them', () => {
    const column = columns.vocabulary('code', { vocabularyList: [16777216, 16777217, 12345678901] });
    expect(columns.idsOf(column, { code: Int32Array.of(16777217, 16777216) })).toEqual([[1], [0]]);
    expect(columns.idsOf(column, { code: ['12345678901', '-1'] })).toEqual([[2], []]);
    expect(() => columns.idsOf(column, { code: [16777217] })).toThrow(`dtypes: { "code": 'int32' }`);
    expect(columns.idsOf(columns.vocabulary('zip', { vocabularyList: ['501', '00501'] }), { zip: ['00501'] })).toEqual([
      [1],
    ]);
  });

  test('a batch in which a text column has only missing values is accepted', () => {
    expect(columns.idsOf(colour, { colour: [null, null] })).toEqual([[], []]);
  });

  test('a huge code does not wrap round into a bucket', async () => {
    const column = columns.indicator(columns.identity('n', { numBuckets: 2 }));
    expect(await outputOf([column], { n: [String(2 ** 32 + 1), '1'] })).toEqual([
      [0, 0],
      [0, 1],
    ]);
  });

  test('whole numbers that come as text can be crossed as numbers, past 2³¹ too', () => {
    const options = { hashBucketSize: 1_000_003 };
    const plain = columns.crossed(['code', colour], options);
    const numbers = columns.crossed(['code', colour], { ...options, integerKeys: ['code'] });
    const idsOf = (column, ...code) => columns.idsOf(column, { code, colour: code.map(() => 'red') });
    expect(idsOf(numbers, '7', '-3')).toEqual(idsOf(plain, 7, -3));
    // A text is crossed as its fingerprint, which is a number of 64 bits.
    expect(idsOf(numbers, String(BigInt.asIntN(64, columns.fingerprint64('x'))))).toEqual(idsOf(plain, 'x'));
    expect(() => idsOf(numbers, 'x')).toThrow(/"code" is among a cross's "integerKeys", but has "x"/);
  });

  test('a cross of crosses is the cross of their parts', () => {
    const features = { a: [['x', 'y']], b: [[1, 2]], colour: ['red'] };
    const options = { hashBucketSize: 1000 };
    const nested = columns.crossed([columns.crossed(['a', colour], options), 'b'], options);
    expect(nested.name).toBe('a_X_b_X_colour');
    expect(columns.idsOf(nested, features)).toEqual(
      columns.idsOf(columns.crossed(['a', colour, 'b'], options), features),
    );
    expect(new Set(columns.idsOf(nested, features)[0]).size).toBe(4);
  });
});

test('maxNorm scales down only the rows that are longer', async () => {
  const initializer = tableOf([
    [6, 8],
    [0.5, 0],
    [0, 0],
  ]);
  const column = columns.embedding(colour, { dimension: 2, initializer, maxNorm: 5 });
  expect(await outputOf([column], { colour: ['red', 'green', 'blue'] })).toEqual([
    [3, 4],
    [0.5, 0],
    [0, 0],
  ]);
});

test('lists that are all empty embed as zeros', async () => {
  expect(await outputOf([columns.embedding(colour, { dimension: 2 })], { colour: [[], []] })).toEqual([
    [0, 0],
    [0, 0],
  ]);
});

test('a name replaces the key in the order of columns and in their initial weights', async () => {
  const model = (size, shade) => [
    columns.numeric(size, { name: 'size' }),
    columns.embedding(columns.hashBucket(shade, { name: 'shade', hashBucketSize: 5 }), { dimension: 2 }),
  ];
  expect(await outputOf(model('A $/😀', 'Z'), { 'A $/😀': [7], Z: ['dark'] })).toEqual(
    await outputOf(model('size', 'shade'), { size: [7], shade: ['dark'] }),
  );
});

test('an update touches only the rows that the batch looks up, padding or not', async () => {
  const estimator = new Estimator({
    modelDir: scratchFolder(),
    modelFn({ features }) {
      const loss = columns.linearModel(features, [colour]).sub(1).square().mean();
      return { loss, trainOp: optimizers.lazyAdam().minimize(loss) };
    },
  });
  const weightsAfter = async (colours) => {
    await estimator.train([{ features: { colour: colours } }], { resumeInput: false });
    return [...(await estimator.getVariableValue('linear_model/colour/weights')).data];
  };
  const [red] = await weightsAfter([['red', 'red']]);
  expect(red).toBeGreaterThan(0);
  // Red has momentum now, so it would move if it were looked up for the missing or the unseen value.
  expect(
    await weightsAfter([
      ['', 'blue'],
      ['teal', ''],
    ]),
  ).toEqual([red, 0, expect.toSatisfy((blue) => blue > 0)]);
});

test('an export carries every kind of column, and takes unseen categories and missing values', async () => {
  const age = columns.numeric('age', { defaultValue: 30, mean: 30, std: 10, flagMissing: true, clip: [-Infinity, 2] });
  const ageGroup = columns.bucketized(columns.numeric('age'), { boundaries: [20, 40] });
  const tags = columns.weighted(columns.hashBucket('tags', { hashBucketSize: 7 }), { weightFeatureKey: 'strengths' });
  const all = [
    age,
    ageGroup,
    columns.numeric('rooms', { name: 'log_rooms', normalizerFn: (x) => x.log1p() }),
    columns.indicator(colour),
    columns.indicator(columns.identity('rooms', { numBuckets: 3, defaultValue: 2 })),
    columns.indicator(tags),
    columns.embedding(tags, { dimension: 2, combiner: 'sqrtn' }),
    columns.embedding(columns.crossed([ageGroup, colour, 'rooms'], { hashBucketSize: 11, hashKey: 5 }), {
      dimension: 2,
    }),
  ];
  const rows = [
    { age: 25, colour: 'red', rooms: 1, tags: ['a', 'b'], strengths: [1, 0.5] },
    { age: null, colour: 'teal', rooms: 9, tags: ['c'], strengths: [2] },
    { age: 90, colour: null, rooms: 0, tags: [], strengths: [] },
  ];
  const batches = Dataset.fromIterable(rows).batch(3, { pad: { tags: {}, strengths: {} } });
  for await (const features of batches) {
    const estimator = await estimatorOf((given) => columns.inputLayer(given, all), features);
    const predictor = await loadPredictor(await estimator.exportModel(join(estimator.modelDir, 'export')));
    const expected = (await predictAll(estimator, features)).map((row) => row.map((x) => expect.closeTo(x, 6)));
    expect(await predictor.predict(rows)).toEqual(expected);
    await expect(predictor.predict([{ age: 1 }])).rejects.toThrow(DataError);
    predictor.dispose();
  }
  expect.assertions(2);
});

test.each([
  { kind: 'dense', columns: [{ type: 'constructor', of: 'x' }], paths: {} },
  { kind: 'dense', columns: [{ type: 'numeric', of: 'x', options: { std: 0 } }], paths: {} },
  { kind: 'ids', columns: [{ type: 'numeric', of: 'x' }], paths: {} },
  null,
])('a stored encoder that no column could have made is refused: %j', (spec) => {
  expect(() => encoderFromSpec(spec)).toThrow(DataLossError);
});

describe('mistakes give clear errors', () => {
  const x = columns.numeric('x');
  test.each([
    [() => columns.numeric('x', { means: 1 }), 'Did you mean "mean"?'],
    [() => columns.numeric('x', { flagMissing: true }), 'needs a "defaultValue"'],
    [() => columns.bucketized(x, { boundaries: [2, 1] }), 'numbers that ascend'],
    [() => columns.bucketized(columns.numeric('x', { normalizerFn: tf.log }), { boundaries: [1] }), 'own units'],
    [() => columns.vocabulary('x', { vocabularyList: ['a', 'b', 'a'] }), 'lists "a" twice'],
    [() => columns.vocabulary('x', { vocabularyList: ['a'], defaultValue: 0, numOovBuckets: 1 }), 'takes only one of'],
    [() => columns.identity('x', { numBuckets: 2, defaultValue: 2 }), 'from 0 to 1'],
    [
      () => columns.crossed(['x', columns.hashBucket('y', { hashBucketSize: 2 })], { hashBucketSize: 2 }),
      'give its key',
    ],
    [() => columns.embedding(x, { dimension: 2 }), 'a categorical column'],
  ])('creating a column throws $1', (make, message) => {
    expect(make).toThrow(InvalidArgumentError);
    expect(make).toThrow(message);
  });

  test.each([
    [[x, x], { x: [1] }, 'the name "x" twice'],
    [[colour], { colour: ['red'] }, 'Wrap it in columns.indicator or columns.embedding'],
    [[columns.indicator(colour)], { color: ['red'] }, 'Did you mean "color"?'],
    [[x], [[1]], 'an object of named columns'],
    [
      [columns.indicator(columns.weighted(colour, { weightFeatureKey: 'w' }))],
      { colour: [['red', '']], w: [1] },
      'Pad both',
    ],
    [[columns.indicator(colour)], { colour: [0.5] }, 'Try columns.bucketized'],
  ])('using a column throws $2', async (featureColumns, features, message) => {
    await expect(outputOf(featureColumns, features)).rejects.toThrow(message);
  });
});
