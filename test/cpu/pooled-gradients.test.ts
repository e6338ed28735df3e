// A convolution's gradients when it feeds a max pool, which look up only the pixels that gave a maximum.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { compile, evaluate, expectClose, length, noise, seed, value, whole, withEngine } from '../engines/harness.js';
import { bitsOf, windowOf } from './graphs.js';
import { everyTarget } from './targets.js';

/** The gradients of the input and of the filter, and then the convolution's `dy`. */
const gradients =
  ({ images, filterShape, window, pool, seed = 1, fill = whole }) =>
  (graph, feed) => {
    const [x, filter] = [feed(fill(images, seed)), feed(fill(filterShape, seed + 1))];
    // Few different values, so that many windows have a tie.
    const y = graph.add('sign', [graph.add('conv', [x, filter], window)]);
    const dy = graph.add('maxPoolGrad', [y, feed(fill(graph.add('maxPool', [y], pool).shape, seed + 2))], pool);
    return [
      graph.add('convInputGrad', [dy, filter], { ...window, shape: images }),
      graph.add('convFilterGrad', [x, dy], { ...window, shape: filterShape }),
      dy,
    ];
  };

async function expectExact(options) {
  const [actual, expected] = [
    await evaluate(everyTarget, gradients(options)),
    await evaluate('tfjs', gradients(options)),
  ];
  for (const [index, each] of expected.entries()) expectClose(actual[index], each, `output ${index}`, 0);
}

const TILES = { ...windowOf(2), size: [2, 2] };
const pairOf = (min, max) => fc.tuple(fc.integer({ min, max }), fc.integer({ min, max }));

test('they are those of the reference, for any window, pool and ties', () =>
  fc.assert(
    fc.asyncProperty(
      fc.record({
        batch: fc.integer({ min: 1, max: 3 }),
        size: pairOf(14, 19),
        taps: pairOf(1, 3),
        channels: fc.tuple(length, length),
        window: fc.record({
          strides: pairOf(1, 2),
          dilations: fc.constantFrom([1, 1], [1, 1], [2, 1], [1, 2]),
          padding: fc.tuple(pairOf(0, 2), pairOf(0, 2)),
        }),
        pool: fc.record({
          size: pairOf(1, 3),
          strides: pairOf(2, 3),
          dilations: pairOf(1, 2),
          padding: fc.constant(TILES.padding),
        }),
        seed,
      }),
      ({ batch, size, taps, channels, ...rest }) =>
        expectExact({ images: [batch, ...size, channels[0]], filterShape: [...taps, ...channels], ...rest }),
    ),
    { numRuns: 40 },
  ));

test.each([
  [
    [3, 29, 31, 1],
    [5, 5, 1, 6],
  ],
  [
    [2, 8, 8, 70],
    [3, 3, 70, 5],
  ],
  [
    [67, 4, 4, 4],
    [1, 1, 4, 3],
  ],
])('images of %j and a filter of %j take several blocks, tiles or groups', (images, filterShape) =>
  expectExact({ images, filterShape, window: windowOf(1, 1), pool: TILES }),
);

test('a padded pool, whose windows cover padding, is correct too', () =>
  expectExact({
    images: [2, 9, 9, 4],
    filterShape: [3, 3, 4, 5],
    window: windowOf(),
    pool: { ...windowOf(2, 1), size: [3, 3] },
  }));

const ROUNDED = { images: [4, 20, 20, 8], filterShape: [3, 3, 8, 16], window: windowOf(), pool: TILES, fill: noise };

test("the pool's own gradient is never written out for them", () =>
  withEngine(everyTarget, async (engine) => {
    const { program } = await compile(engine, (...given) => gradients(ROUNDED)(...given).slice(0, 2));
    const feeds = program.inputs.map(({ shape }) => noise(shape, 1));
    const names = program.profile(feeds).map(({ name }) => name);
    expect(names.join()).toContain('convFilterGrad');
    expect(names.join()).not.toContain('maxPoolGrad');
  }));

test('fetching that gradient changes none of their bits', async () => {
  const alone = await evaluate(everyTarget, (...given) => gradients(ROUNDED)(...given).slice(0, 2));
  const watched = await evaluate(everyTarget, gradients(ROUNDED));
  expect(watched.slice(0, 2).map(bitsOf)).toEqual(alone.map(bitsOf));
});

test("a NaN in the pool's dy reaches both", async () => {
  const fill = (shape, seed) =>
    seed === 3 ? value(noise(shape, 3).data.with(0, Number.NaN), shape) : noise(shape, seed);
  const [dx, dFilter] = await evaluate(everyTarget, gradients({ ...ROUNDED, fill }));
  // One window of the input, and one channel of the filter.
  expect([dx, dFilter].map((each) => each.filter(Number.isNaN).length)).toEqual([3 * 3 * 8, 3 * 3 * 8]);
});
