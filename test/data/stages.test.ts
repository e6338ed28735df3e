import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { Dataset } from 'hookstep';
import { describe, expect, test } from 'vitest';
import { toInput } from '../../src/data/input.js';
import { PIPELINE } from '../../src/data/pipeline.js';
import { shuffledFile } from '../../src/data/stages/shuffle-file.js';
import { scratchFolder } from '../support/folders.js';
import { captureLogs } from '../support/logs.js';

const range = (count) => Array.from({ length: count }, (_, index) => index);
const sorted = (numbers) => numbers.toSorted((a, b) => a - b);
const mean = (numbers) => numbers.reduce((a, b) => a + b) / numbers.length;
const sourceOf = (dataset) => dataset[PIPELINE].source;

/** Reads up to `most` elements, and gives them with the position after them as a checkpoint would keep it. */
async function read(source, { most = Infinity, pass = 0, position = undefined } = {}) {
  const cursor = source.open(pass, position);
  const elements = [];
  while (elements.length < most) {
    const element = await cursor.next();
    if (element === undefined) break;
    elements.push(element);
  }
  const { saved } = JSON.parse(JSON.stringify({ saved: cursor.position() }));
  await cursor.close();
  return { elements, position: saved };
}

async function readInPieces(source, lengths) {
  const all = [];
  let position;
  for (const most of [...lengths, Infinity]) {
    const piece = await read(source, { most, position });
    all.push(...piece.elements);
    position = piece.position;
  }
  return all;
}

function countingFile(count) {
  const path = join(scratchFolder(), 'rows.jsonl');
  writeFileSync(
    path,
    range(count)
      .map((x) => `{"x":${x}}\n`)
      .join(''),
  );
  return Dataset.fromCsv(path, { inferRows: 100 });
}

describe('map', () => {
  const draw = (_, { index, random }) => [index, random(), random()];
  const origins = { arrays: Dataset.fromArrays(range(3)), stream: Dataset.fromIterable(() => range(3).values()) };

  test.each(Object.entries(origins))('over %s counts across earlier repeats, and draws anew', async (_, three) => {
    const drawn = await three.repeat(200).map(draw).toArray();
    expect(drawn.map(([index]) => index)).toEqual(range(600));
    const numbers = drawn.flatMap((each) => each.slice(1));
    expect(new Set(numbers).size).toBe(1200);
    expect(numbers.every((number) => number >= 0 && number < 1)).toBe(true);
    expect(mean(numbers)).toBeCloseTo(0.5, 1);
    expect(await origins.arrays.map(draw).toArray()).toEqual(drawn.slice(0, 3));
  });

  test('another seed, a second map and a later repeat each draw other numbers', async () => {
    const one = origins.arrays.take(1);
    const pipelines = [one.map(draw).repeat(2), one.map(draw, { seed: 1 }), one.map(draw).map(draw)];
    const drawn = (await Promise.all(pipelines.map((each) => each.toArray()))).flat();
    expect(new Set(drawn.map(String)).size).toBe(4);
    expect(toInput(one.map(draw)).fingerprint).not.toBe(toInput(one.map(draw, { seed: 1 })).fingerprint);
  });

  test('opens a position that release 0.1.0 saved', async () => {
    expect((await read(sourceOf(origins.stream.map((x) => x)), { position: 2 })).elements).toEqual([2]);
  });
});

describe('bucketByLength', () => {
  const examples = (lengths) =>
    lengths.map((length, labels) => ({ features: range(length).map((x) => x + 1), labels }));
  const plain = (batches) => batches.map(({ features, labels }) => [features.toArray(), labels.toArray()]);
  const options = { boundaries: [2, 4], batchSize: 2 };

  test('pads to the first boundary that fits, and gives the partial buckets at the end', async () => {
    const rows = examples([3, 1, 2, 4, 3, 0]);
    const columns = { features: rows.map(({ features }) => features), labels: Int32Array.from(range(6)) };
    for (const dataset of [Dataset.fromIterable(rows), Dataset.fromArrays(columns)]) {
      expect(plain(await dataset.bucketByLength(options).toArray()).map((batch) => JSON.stringify(batch))).toEqual([
        '[[[1,0],[1,2]],[1,2]]',
        '[[[1,2,3,0],[1,2,3,4]],[0,3]]',
        '[[[0,0]],[5]]',
        '[[[1,2,3,0]],[4]]',
      ]);
      expect(await dataset.bucketByLength({ ...options, dropRemainder: true }).toArray()).toHaveLength(2);
    }
  });

  test('pads the columns that "pad" names, lists of vectors included', async () => {
    const rows = Dataset.fromIterable([{ features: [[1, 2]], labels: [7, 8, 9] }]);
    const batches = await rows.bucketByLength({ ...options, pad: { features: {}, labels: { value: -1 } } }).toArray();
    expect(batches[0].features.shape).toEqual([1, 4, 2]);
    expect(batches[0].labels.toArray()).toEqual([[7, 8, 9, -1]]);
  });

  test('names the cause of each error', async () => {
    const bucket = async (rows, more) =>
      Dataset.fromIterable(rows)
        .bucketByLength({ ...options, ...more })
        .toArray();
    await expect(bucket(examples([5]))).rejects.toThrow(/"features" has a list of 5 items.*last boundary.* is 4/);
    await expect(bucket([{ a: [1], b: [2] }])).rejects.toThrow(/"a".*"b".*pad:/);
    await expect(bucket([{ tokens: [1] }], { pad: { token: {} } })).rejects.toThrow(/Did you mean "tokens"/);
    await expect(bucket([], { boundaries: [4, 2] })).rejects.toThrow(/"boundaries" must be .* that rise/);
  });

  test('every setting shows in the fingerprint', () => {
    const changes = [{}, { boundaries: [3] }, { batchSize: 3 }, { dropRemainder: true }, { pad: { features: {} } }];
    const rows = Dataset.fromIterable(examples([1]));
    const prints = changes.map((change) => toInput(rows.bucketByLength({ ...options, ...change })).fingerprint);
    expect(new Set(prints).size).toBe(changes.length);
  });

  test('resumes exactly after any batch', async () => {
    const property = fc.asyncProperty(
      fc.array(fc.nat(6), { maxLength: 30, size: 'max' }),
      fc.array(fc.nat(4), { maxLength: 6 }),
      fc.boolean(),
      async (lengths, stops, isAsync) => {
        const rows = Dataset.fromIterable(examples(lengths)).shuffle();
        const input = isAsync ? rows.map(async (row) => row).prefetch() : rows;
        const source = sourceOf(input.bucketByLength({ boundaries: [1, 3, 6], batchSize: 3 }).repeat(2));
        const unbroken = plain((await read(source)).elements);
        expect(unbroken.flatMap(([, labels]) => labels)).toHaveLength(2 * lengths.length);
        expect(plain(await readInPieces(source, stops))).toEqual(unbroken);
      },
    );
    await fc.assert(property, { numRuns: 150 });
  });
});

describe('a plain shuffle of a file', () => {
  const xs = (rows) => rows.map(({ x }) => x);

  test('mixes more than 100,000 sorted rows, and restarts the pass of a 0.1.0 run', async () => {
    const source = sourceOf(countingFile(120_000).shuffle());
    const logs = captureLogs();
    const { elements } = await read(source, { most: 2000, position: { block: 1, handedOut: 5 } });
    expect(mean(xs(elements)) / 120_000).toBeCloseTo(0.5, 1);
    expect(xs(elements)).toEqual(await Dataset.fromArrays(range(120_000)).shuffle().take(2000).toArray());
    expect(logs.warn).toEqual([expect.stringMatching(/starts again/)]);
  });

  test('resumes a 0.1.0 run exactly when the file was one block', async () => {
    const rows = countingFile(50);
    const blockwise = sourceOf(rows.shuffle({ bufferSize: 100_000 }));
    const { position } = await read(blockwise, { most: 20 });
    const logs = captureLogs();
    const [now, then] = [await read(sourceOf(rows.shuffle()), { position }), await read(blockwise, { position })];
    expect(now.elements).toEqual(then.elements);
    expect(logs.warn).toEqual([]);
  });

  test.each([true, false])('draws from all over a file that does not fit (fixed: %s)', async (hasFixedElements) => {
    const noisy = countingFile(600).map(({ x }, { index, random }) => ({ x, index, noise: random() }));
    const rows = hasFixedElements ? noisy : noisy.filter(({ noise }) => noise < 0.9);
    const make = () =>
      shuffledFile(sourceOf(rows), { seed: 0, hasFixedElements, windowBytes: 8000, chunksPerWindow: 20 });
    const source = make();
    const [first, second] = [(await read(source)).elements, (await read(source, { pass: 1 })).elements];
    expect(second.toSorted((a, b) => a.x - b.x)).toEqual((await read(sourceOf(rows), { pass: 1 })).elements);
    expect(sorted(xs(first.slice(0, 50)))).not.toEqual(sorted(xs(second.slice(0, 50))));
    for (const start of [0, 200, 400])
      expect(Math.abs(mean(xs(first.slice(start, start + 90))) - 300)).toBeLessThan(45);
    expect(await readInPieces(make(), [0, 1, 99, 150])).toEqual(first);
    const { position } = await read(source, { pass: 1, most: 333 });
    expect((await read(make(), { pass: 1, position })).elements).toEqual(second.slice(333));
  });
});
