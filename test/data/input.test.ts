import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import * as tf from '@tensorflow/tfjs';
import fc from 'fast-check';
import { Dataset } from 'hookstep';
import { describe, expect, test } from 'vitest';
import { toInput } from '../../src/data/input.js';
import { scratchFolder } from '../support/folders.js';

const range = (count) => Array.from({ length: count }, (_, index) => index);
const rows = (count) => range(count).map((x) => ({ x }));

async function read(cursor, most) {
  const batches = [];
  while (batches.length < most) {
    const batch = await cursor.next();
    if (!batch) break;
    batches.push([...batch.x.data]);
  }
  return batches;
}

describe('positions', () => {
  const count = (max) => fc.integer({ min: 1, max });
  const stage = fc.oneof(
    fc.tuple(
      fc.constant('shuffle'),
      fc.record({ seed: count(3), bufferSize: fc.option(count(6), { nil: undefined }) }),
    ),
    fc.tuple(fc.constantFrom('repeat', 'prefetch', 'skip'), count(3)),
    fc.tuple(fc.constant('take'), count(40)),
    fc.constant(['shard', 2, 1]),
    fc.constant(['filter', ({ x }) => (x.data?.[0] ?? x) % 3 !== 0]),
    fc.constant(['map', async (element) => element]),
    fc.constant(['map', ({ x }, { index, random }) => ({ x: x.data ? x : x + index + Math.floor(9 * random()) })]),
  );
  const stages = fc.array(stage, { maxLength: 3 });
  const withStages = (dataset, list) =>
    list.reduce((result, [name, ...settings]) => result[name](...settings), dataset);

  test('any pipeline, reopened after any batch, gives what would have followed', async () => {
    const folder = scratchFolder();
    const csv = `\uFEFFx,é\r\n${range(13)
      .map((x) => `${x},"é\r\n"`)
      .join('\r\n')}`;
    const file = (name, contents, options) => {
      writeFileSync(join(folder, name), contents);
      return Dataset.fromCsv(join(folder, name), options);
    };
    const sources = [
      Dataset.fromArrays({ x: range(13) }),
      Dataset.fromIterable(rows(13)),
      Dataset.fromIterable(() => rows(13).values()),
      file('plain.csv', csv),
      file('packed.csv.gz', gzipSync(csv)),
      file('wide.csv', Buffer.from(csv, 'utf16le'), { encoding: 'utf-16le' }),
      file(
        'lines.jsonl',
        range(13)
          .map((x) => `{"x":${x},"é":"é"}\r\n`)
          .join(''),
      ),
    ];
    await fc.assert(
      fc.asyncProperty(
        fc.constantFrom(...sources),
        stages,
        count(4),
        stages,
        fc.array(fc.nat(6), { maxLength: 4 }),
        async (source, before, size, after, stops) => {
          const input = toInput(withStages(withStages(source, before).batch(size), after));
          const unbroken = input.open();
          const expected = await read(unbroken, 40);
          await unbroken.close();

          const pieces = [];
          let position;
          for (const length of [...stops, 40]) {
            const cursor = input.open(position);
            pieces.push(...(await read(cursor, length)));
            position = JSON.parse(JSON.stringify({ saved: cursor.position() })).saved;
            await cursor.close();
          }
          expect(pieces.slice(0, 40)).toEqual(expected);
        },
      ),
      { numRuns: 250 },
    );
  });

  test('resuming arrays in the middle of an epoch replays nothing, and waits for nothing', async () => {
    let calls = 0;
    const counted = Dataset.fromArrays({ x: range(1000) }).map((row) => ({ x: row.x + 0 * calls++ }));
    const input = toInput(counted.shuffle().batch(10).repeat());
    const cursor = input.open();
    await read(cursor, 250);
    expect(JSON.stringify(cursor.position()).length).toBeLessThan(50);
    calls = 0;
    const batch = input.open(cursor.position()).next();
    expect(calls).toBe(10);
    expect(batch.x.data).toEqual(cursor.next().x.data);
  });
});

describe('fingerprints', () => {
  const of = (dataset) => toInput(dataset).fingerprint;
  const make = ({ x = [1, 2, 3], seed = 0, size = 2, keep = (row) => row.x > 0 } = {}) =>
    Dataset.fromArrays({ x }).filter(keep).shuffle({ seed }).batch(size);

  test('tell apart data, settings and functions', () => {
    expect(of(make())).toBe(of(make()));
    const others = [{ x: [1, 2, 4] }, { x: ['1', '2', '3'] }, { seed: 1 }, { size: 3 }, { keep: (row) => row.x > 1 }];
    expect(new Set([{}, ...others].map((change) => of(make(change)))).size).toBe(6);
  });

  test('follow the contents of a file, not its path', () => {
    const [a, b, c] = ['x\n1\n', 'x\n1\n', 'x\n2\n'].map((text) => {
      const path = join(scratchFolder(), 'table.csv');
      writeFileSync(path, text);
      return of(Dataset.fromCsv(path));
    });
    expect(a).toBe(b);
    expect(a).not.toBe(c);
  });

  test('an iterable has none until it is given an id, and says why it may not resume exactly', () => {
    const generated = Dataset.fromIterable(() => rows(3).values());
    expect(of(generated.batch(2))).toBeUndefined();
    expect(of(generated.withId('a').batch(2))).toBe(of(generated.withId('a').batch(2)));
    expect(of(generated.withId('a').batch(2))).not.toBe(of(generated.withId('b').batch(2)));
    expect(toInput(generated).inexactBecause).toMatch(/cannot seek/);
    expect(toInput(make()).inexactBecause).toBeUndefined();
  });
});

test('a tf.data.Dataset of xs and ys becomes features and labels, and leaks nothing', async () => {
  const before = tf.memory().numTensors;
  const source = tf.data.array(range(3).map((x) => ({ xs: { 'km/h': x }, ys: [x, 1] }))).batch(2);
  const batch = await toInput(source, { supervised: true }).open().next();
  expect(Object.entries(batch).map(([path, { shape }]) => [path, shape])).toEqual([
    ['features/km/h', [2]],
    ['labels', [2, 2]],
  ]);
  expect(tf.memory().numTensors).toBe(before);
  expect(toInput(source.repeat()).endless).toBe(true);
});

test.each([3, 100])('rows of %i numbers are copied straight to their target', (width) => {
  const x = range(5).map((row) => range(width).map((column) => row * width + column));
  const batch = toInput(Dataset.fromArrays({ x }).shard(2, 0).batch(3)).open().next();
  const target = new Float32Array(3 * width);
  batch.x.copyTo(target);
  expect([...target]).toEqual([x[0], x[2], x[4]].flat());
});
