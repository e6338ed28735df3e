import { expect, test } from 'vitest';
import { Graph, prune } from '../../src/graph/graph.js';
import { printGraph } from '../../src/graph/print.js';
import { randomKey, uniformAt } from '../../src/graph/random.js';

const matrix = (...shape) => ({ shape, dtype: 'float32' });

test('a printed graph has only the nodes that its outputs need', () => {
  const graph = new Graph();
  const x = graph.input('x', matrix(8, 3));
  graph.add('exp', [x]);
  const product = graph.add('matMul', [x, graph.variable('w', matrix(1, 3))], { transposeA: false, transposeB: true });
  expect(printGraph([graph.add('max', [product, graph.scalar(0.1)])])).toMatchInlineSnapshot(`
    "%0: float32[8, 3] = input name="x"
    %1: float32[1, 3] = variable name="w"
    %2: float32[8, 1] = matMul %0 %1 transposeB
    %3: float32[] = constant 0.1
    %4: float32[8, 1] = max %2 %3
    return %4"
  `);
});

test('adding the same node twice gives one node, and 0 and -0 stay distinct', () => {
  const graph = new Graph();
  const twice = () => graph.add('neg', [graph.scalar(0)]);
  expect(twice()).toBe(twice());
  expect(graph.scalar(-0)).not.toBe(graph.scalar(0));
});

test.each([
  ['add', [matrix(2, 3), matrix(2)], undefined],
  ['exp', [{ shape: [2], dtype: 'int32' }], undefined],
  ['matMul', [matrix(2, 3), matrix(2, 3)], { transposeA: false, transposeB: false }],
  ['slice', [matrix(4)], { begin: [2], strides: [2], shape: [2] }],
  ['reshape', [matrix(4)], { shape: [3] }],
  ['gather', [matrix(4, 2), matrix(3)], undefined],
])('%s refuses operands that do not fit', (op, types, attrs) => {
  const graph = new Graph();
  const operands = types.map((type, index) => graph.input(`x${index}`, type));
  expect(() => graph.add(op, operands, attrs)).toThrow(new RegExp(`^${op} .*cannot take`));
});

test('a chain far deeper than the stack can be pruned', () => {
  const graph = new Graph();
  let node = graph.scalar(1);
  for (let depth = 0; depth < 50_000; depth++) node = graph.add('neg', [node]);
  expect(prune([node])).toHaveLength(50_001);
});

test('random numbers are uniform, and uncorrelated between neighbouring indices, sites, steps and seeds', () => {
  const count = 20_000;
  const stream = (key, site, offset = 0) =>
    Array.from({ length: count }, (_, at) => uniformAt(key, site, at + offset) - 0.5);
  const meanOf = (values) => values.reduce((sum, value) => sum + value) / count;
  const base = stream(randomKey(0, 0), 0);
  expect(Math.abs(meanOf(base))).toBeLessThan(0.01);
  expect(meanOf(base.map((value) => value ** 2))).toBeCloseTo(1 / 12, 2);
  const keys = [randomKey(0, 1), randomKey(1, 0), randomKey(0, 2 ** 32)];
  for (const other of [
    stream(randomKey(0, 0), 0, 1),
    stream(randomKey(0, 0), 1),
    ...keys.map((key) => stream(key, 0)),
  ]) {
    expect(Math.abs(12 * meanOf(base.map((value, at) => value * other[at])))).toBeLessThan(0.03);
  }
});
