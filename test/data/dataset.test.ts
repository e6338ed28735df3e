import * as tf from '@tensorflow/tfjs';
import { DataError, Dataset, InvalidArgumentError } from 'hookstep';
import { describe, expect, test } from 'vitest';

const range = (count) => Array.from({ length: count }, (_, index) => index);
const sorted = (numbers) => numbers.toSorted((a, b) => a - b);
const plain = (batch) =>
  batch.toArray ? batch.toArray() : Object.fromEntries(Object.entries(batch).map(([key, part]) => [key, plain(part)]));
const batchesOf = async (dataset) => (await dataset.toArray()).map(plain);

const origins = {
  arrays: (count) => Dataset.fromArrays(range(count)),
  'a list': (count) => Dataset.fromIterable(range(count)),
  'a generator': (count) => Dataset.fromIterable(() => range(count).values()),
  'an async generator': (count) =>
    Dataset.fromIterable(async function* () {
      yield* range(count);
    }),
};

describe.each(Object.entries(origins))('stages over %s', (_name, numbers) => {
  test('map, filter, take, skip, shard and prefetch give the expected elements', async () => {
    const picked = numbers(30)
      .skip(3)
      .shard(2, 1)
      .filter(async (number) => number % 3 !== 0)
      .map((number) => number * 10)
      .prefetch(3)
      .take(4);
    expect(await picked.toArray()).toEqual([40, 80, 100, 140]);
  });

  test('the last batch is short unless it is dropped, and batches span repeats', async () => {
    expect(await batchesOf(numbers(3).batch(2).repeat(2))).toEqual([[0, 1], [2], [0, 1], [2]]);
    expect(await batchesOf(numbers(3).batch(2, { dropRemainder: true }))).toEqual([[0, 1]]);
    expect((await batchesOf(numbers(3).repeat(2).batch(4))).join('|')).toBe('0,1,2,0|1,2');
  });

  test('each repetition of a shuffle has every element once, in a new order', async () => {
    const all = await numbers(20).shuffle().repeat(2).repeat(2).toArray();
    const epochs = range(4).map((epoch) => all.slice(20 * epoch, 20 * epoch + 20));
    for (const epoch of epochs) expect(sorted(epoch)).toEqual(range(20));
    expect(new Set([range(20), ...epochs].map(String)).size).toBe(5);
  });

  test('the seed alone fixes the order, wherever the elements come from', async () => {
    const order = await numbers(20).shuffle({ seed: 3, bufferSize: 8 }).toArray();
    expect(order).toEqual(await origins.arrays(20).shuffle({ seed: 3, bufferSize: 8 }).toArray());
    expect(order).not.toEqual(await numbers(20).shuffle({ seed: 4, bufferSize: 8 }).toArray());
    expect(sorted(order.slice(8, 16))).toEqual(range(16).slice(8));
  });

  test('repeating an empty dataset forever ends', async () => {
    expect(await numbers(0).repeat().take(5).toArray()).toEqual([]);
    const nothing = numbers(4).filter(() => false);
    expect(await nothing.repeat().take(5).toArray()).toEqual([]);
  });
});

test('a shuffle makes every order about equally likely', async () => {
  const counts = new Map();
  for await (const order of Dataset.fromArrays(range(4)).shuffle().batch(4).repeat(12_000)) {
    counts.set(String(order.data), (counts.get(String(order.data)) ?? 0) + 1);
  }
  expect(counts.size).toBe(24);
  for (const count of counts.values()) expect(Math.abs(count - 500)).toBeLessThan(90);
});

test('size is known where it can be', () => {
  const ten = Dataset.fromArrays(range(10));
  expect(
    [ten.batch(4), ten.shard(3, 1), ten.repeat(), ten.repeat().take(25), ten.filter(Boolean)].map(({ size }) => size),
  ).toEqual([3, 3, Infinity, 25, undefined]);
});

describe('columns', () => {
  test('plain numbers become float32, and whatever has a type keeps it', async () => {
    const matrix = tf.tensor2d([1, 2, 3, 4], [2, 2], 'int32');
    const dataset = Dataset.fromArrays({
      features: { plain: [0.5, 1], ids: Int32Array.of(16_777_217, 2), flags: [true, false], words: ['a', 'b'], matrix },
      labels: [Float32Array.of(1, 2), Float32Array.of(3, 4)],
    });
    matrix.dispose();
    const [{ features, labels }] = await dataset
      .filter(() => true)
      .batch(2)
      .toArray();
    expect(Object.values(features).map(({ dtype }) => dtype)).toEqual(['float32', 'int32', 'bool', 'string', 'int32']);
    expect(plain(features)).toMatchObject({
      ids: [16_777_217, 2],
      words: ['a', 'b'],
      matrix: [
        [1, 2],
        [3, 4],
      ],
    });
    expect(labels.shape).toEqual([2, 2]);
  });

  test.each([
    ['arrays', Dataset.fromArrays({ id: [16_777_217, 16_777_216], half: [0.5, 1] })],
    [
      'rows',
      Dataset.fromIterable([
        { id: 16_777_217, half: 0.5 },
        { id: 16_777_216, half: 1 },
      ]),
    ],
  ])('dtypes keeps large ids of %s apart, and refuses what does not fit', async (_name, dataset) => {
    expect((await batchesOf(dataset.batch(2, { dtypes: { id: 'int32' } })))[0].id).toEqual([16_777_217, 16_777_216]);
    const read = async (dtypes) => dataset.batch(2, { dtypes }).toArray();
    await expect(read({ half: 'int32' })).rejects.toThrow(/"half" holds 0.5, but int32 takes only whole numbers/);
    await expect(read({ ID: 'int32' })).rejects.toThrow(/"ID", which is not a column. Did you mean "id"/);
  });

  test('lists in a cell are padded on request', async () => {
    const dataset = Dataset.fromArrays({ features: { tags: [['a'], [], ['b', 'c']], ids: [[1, 2], [3], []] } });
    const options = { pad: { tags: {}, ids: { shape: [3], value: -1 } }, dtypes: { 'features/ids': 'int32' } };
    expect(await batchesOf(dataset.batch(2, options))).toEqual([
      {
        features: {
          tags: [['a'], ['']],
          ids: [
            [1, 2, -1],
            [3, -1, -1],
          ],
        },
      },
      { features: { tags: [['b', 'c']], ids: [[-1, -1, -1]] } },
    ]);
    await expect(dataset.batch(2).toArray()).rejects.toThrow(/"features\/tags" is ragged.*"pad"/);
    const tooShort = dataset.batch(2, { pad: { tags: {}, ids: { shape: [1] } } });
    await expect(tooShort.toArray()).rejects.toThrow(/as large as \[2\], which cannot be padded to \[1\]/);
  });

  test('null is a missing value', async () => {
    const rows = [
      { x: null, word: null },
      { x: 1, word: 'a' },
    ];
    expect(await batchesOf(Dataset.fromIterable(rows).batch(2))).toEqual([{ x: [Number.NaN, 1], word: ['', 'a'] }]);
  });

  test('changing a batch leaves the arrays alone', async () => {
    const x = Float32Array.of(1, 2);
    const doubled = Dataset.fromArrays({ x })
      .batch(2)
      .map((batch) => {
        batch.x.data[0] *= 2;
        return batch;
      });
    expect(await batchesOf(doubled.repeat(2))).toEqual([{ x: [2, 2] }, { x: [2, 2] }]);
  });

  test('the tensors that map makes do not leak', async () => {
    const before = tf.memory().numTensors;
    const scaled = Dataset.fromArrays([[1], [2]]).map((row) => ({ x: tf.tensor(row).mul(3) }));
    expect(await batchesOf(scaled.batch(2))).toEqual([{ x: [[3], [6]] }]);
    expect(tf.memory().numTensors).toBe(before);
  });
});

describe('mistakes give clear errors', () => {
  test.each([
    [
      () => Dataset.fromArrays({ features: [1, 2], labels: [1] }),
      DataError,
      /"labels" has 1 rows, but "features" has 2/,
    ],
    [() => Dataset.fromArrays({ x: [1, 'a'] }), DataError, /"x" mixes strings with numbers/],
    [() => Dataset.fromArrays({ x: 3 }), DataError, /"x" is one value/],
    [() => Dataset.fromArrays([{ x: 3 }]), DataError, /fromIterable/],
    [() => Dataset.fromArrays([1]).shuffle({ buffer_size: 2 }), InvalidArgumentError, /Did you mean "bufferSize"/],
    [() => Dataset.fromArrays([1]).batch(0), InvalidArgumentError, /1 or more/],
    [() => Dataset.fromArrays([1]).shard(2, 2), InvalidArgumentError, /indices 0 to 1/],
  ])('an invalid call throws $2', (attempt, kind, message) => {
    expect(attempt).toThrow(kind);
    expect(attempt).toThrow(message);
  });

  test('repeating a generator is an error', async () => {
    await expect(Dataset.fromIterable(range(2).values()).repeat(2).toArray()).rejects.toThrow(/Give a function/);
  });

  test('a map that returns nothing is an error', async () => {
    await expect(
      Dataset.fromArrays([1])
        .map(() => undefined)
        .toArray(),
    ).rejects.toThrow(/gave undefined/);
  });
});

test('prefetch reads ahead, delivers an error in order, and closes its source', async () => {
  const events = [];
  const source = Dataset.fromIterable(function* () {
    try {
      for (const number of range(3)) {
        events.push(`read ${number}`);
        yield number;
      }
      throw new Error('broken');
    } finally {
      events.push('closed');
    }
  }).prefetch(1);
  const readAll = async () => {
    for await (const number of source) events.push(`got ${number}`);
  };
  await expect(readAll()).rejects.toThrow('broken');
  expect(events.splice(0)).toEqual(['read 0', 'read 1', 'got 0', 'read 2', 'got 1', 'closed', 'got 2']);
  await source.take(1).toArray();
  expect(events.at(-1)).toBe('closed');
});

test('the error for an invalid count says that the count may be infinite', () => {
  expect(() => Dataset.fromArrays([1]).take(-1)).toThrow('0 or more, or Infinity, but got -1');
});
