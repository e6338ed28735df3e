import { expect, test } from 'vitest';
import { Graph, prune } from '../../src/graph/graph.js';
import { simplify } from '../../src/graph/passes/simplify.js';
import { expectAsReference, whole } from '../engines/harness.js';

/** The gradient of a weight that is used at `steps` time steps, on batches of `rows`. */
const gradient = (steps, rows) => (graph, feed) =>
  Array.from({ length: steps }, (_, step) =>
    graph.add('matMul', [feed(whole([rows, 5], step)), feed(whole([rows, 7], 100 + step))], {
      transposeA: true,
      transposeB: false,
    }),
  ).reduce((sum, term, step) => graph.add('add', step % 2 ? [sum, term] : [term, sum]));

function productDepths(build) {
  const graph = new Graph();
  const sum = build(graph, (value) => graph.input(`input${graph.nodes.length}`, value));
  return prune([simplify([sum]).get(sum)]).flatMap(({ op, inputs }) => (op === 'matMul' ? inputs[0].shape[0] : []));
}

test('shallow products in a sum are stacked into deep ones, and the rest stay', async () => {
  expect(productDepths(gradient(18, 64)).sort()).toEqual([512, 512, 64, 64]);
  await expectAsReference('cpu', gradient(18, 64));
});

test('products that are deep already are left alone', () => {
  expect(productDepths(gradient(3, 300))).toEqual([300, 300, 300]);
});
