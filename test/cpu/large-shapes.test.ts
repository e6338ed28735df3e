// The paths that only large or lopsided shapes take: packing, blocking, swapped products and sums cut into pieces.
import { expect, test } from 'vitest';
import { evaluate, expectClose, integers, value, whole } from '../engines/harness.js';
import { PLAIN, windowOf } from './graphs.js';
import { everyTarget } from './targets.js';

async function expectAsReference(build) {
  const [actual, expected] = [await evaluate(everyTarget, build), await evaluate('tfjs', build)];
  for (const [index, each] of expected.entries()) expectClose(actual[index], each, `output ${index}`, 0);
}

test.each([
  [1, 70, 131],
  [2, 70, 131],
  [7, 33, 50],
  [37, 67, 45],
  [131, 40, 1],
  [131, 40, 2],
  [13, 700, 101],
  [5, 2053, 9],
  [1, 4096, 1],
  [50, 1, 50],
  [6, 1100, 20],
])('a product of %i × %i × %i, in all four transposes, alone and stacked', (rows, depth, columns) =>
  expectAsReference((graph, feed) =>
    [[], [2]].flatMap((stack) =>
      [0, 1, 2, 3].map((flags) => {
        const [transposeA, transposeB] = [flags % 2 === 1, flags > 1];
        const a = feed(whole([...stack, ...(transposeA ? [depth, rows] : [rows, depth])], 1));
        const b = feed(whole([...stack, ...(transposeB ? [columns, depth] : [depth, columns])], 2));
        return graph.add('add', [graph.add('matMul', [a, b], { transposeA, transposeB }), feed(whole([columns], 3))]);
      }),
    ),
  ),
);

test('a product whose rows are cut into bands', () =>
  expectAsReference((graph, feed) =>
    graph.add('matMul', [feed(whole([258, 120], 1)), feed(whole([120, 290], 2))], PLAIN),
  ));

test.each([[[]], [[2]]])('a product whose transposed operand is packed, in a stack of %j', async (stack) => {
  const [a, b] = [whole([...stack, 130, 1024], 1), whole([...stack, 130, 131], 2)];
  const [packed, plain] = await evaluate(everyTarget, (graph, feed) => {
    const [left, right] = [feed(a), feed(b)];
    const permutation = stack.length > 0 ? [0, 2, 1] : [1, 0];
    // Rounding whole numbers changes nothing, but lays them out by rows.
    const byRows = graph.add('round', [graph.add('transpose', [left], { permutation })]);
    return [
      graph.add('matMul', [left, right], { ...PLAIN, transposeA: true }),
      graph.add('matMul', [byRows, right], PLAIN),
    ];
  });
  expectClose(packed, plain, 'the product', 0);
});

test('a product of operands that are reversed, repeated or one and the same', () =>
  expectAsReference((graph, feed) => {
    const square = feed(whole([50, 50], 1));
    const reversed = graph.add('slice', [square], { begin: [49, 49], strides: [-1, -1], shape: [50, 50] });
    const rows = graph.add('broadcast', [feed(whole([50], 2))], { shape: [50, 50] });
    const columns = graph.add('broadcast', [feed(whole([50, 1], 3))], { shape: [50, 50] });
    const filled = graph.add('broadcast', [graph.scalar(2)], { shape: [50, 50] });
    const operands = [square, reversed, rows, columns, filled];
    return operands.flatMap((a) => operands.map((b) => graph.add('matMul', [a, b], PLAIN)));
  }));

test.each([
  [[17, 12, 12, 3], [3, 3, 3, 40], windowOf(1, 1)],
  [[2, 49, 47, 2], [3, 2, 2, 3], windowOf(1, 1)],
  [[1, 47, 53, 2], [2, 3, 2, 5], windowOf()],
  [[2, 9, 9, 240], [3, 3, 240, 7], windowOf(2, 1)],
])('a convolution of %j with %j, and its gradients', (images, filterShape, window) =>
  expectAsReference((graph, feed) => {
    const [x, filter] = [feed(whole(images, 1)), feed(whole(filterShape, 2))];
    const y = graph.add('conv', [x, filter], window);
    const dy = feed(whole(y.shape, 3));
    return [
      y,
      graph.add('convInputGrad', [dy, filter], { ...window, shape: images }),
      graph.add('convFilterGrad', [x, dy], { ...window, shape: filterShape }),
    ];
  }),
);

test.each([
  [[20_011], [0]],
  [[1031, 5], [0]],
  [[3, 17_000], [1]],
  [[3, 1100, 2], [1]],
  [
    [37, 3, 601],
    [0, 2],
  ],
])('sums and maxima of %j along %j', (shape, axes) =>
  expectAsReference((graph, feed) =>
    ['sum', 'max'].map((kind) => graph.add('reduce', [feed(whole(shape, 1))], { kind, axes })),
  ),
);

test('a long sum does not drift', async () => {
  const count = 2_000_003;
  const tenths = value(new Float32Array(count).fill(0.1));
  const [sum] = await evaluate(everyTarget, (graph, feed) =>
    graph.add('reduce', [feed(tenths)], { kind: 'sum', axes: [0] }),
  );
  expect(sum[0] / count).toBeCloseTo(0.1, 5);
});

test.each([3, 1_000_000])(
  'a long sum at one id of %i does not drift, and an infinite one stays so',
  async (rowCount) => {
    const count = 500_000;
    const ids = integers(new Int32Array(count).fill(2).fill(0, 0, 10));
    const tenths = value(new Float32Array(count).fill(0.1).fill(Infinity, 5, 6));
    const [sums] = await evaluate(everyTarget, (graph, feed) =>
      graph.add('scatterAdd', [feed(ids), feed(tenths)], { rowCount }),
    );
    expect([...sums.subarray(0, 3)]).toEqual([Infinity, 0, expect.closeTo((count - 10) / 10, 1)]);
  },
);

test('duplicates are summed among many ids that collide', () =>
  expectAsReference((graph, feed) => {
    const ids = integers(Array.from({ length: 700 }, (_, index) => ((index * index) % 311) * 4096));
    return graph.add('sumDuplicates', [feed(ids), feed(whole([700, 37], 1))]);
  }));
