import { expect, test } from 'vitest';
import { Graph } from '../../src/graph/graph.js';
import { simplify } from '../../src/graph/passes/simplify.js';
import { expectAsReference, noise } from '../engines/harness.js';

const IMAGES = [2, 7, 6, 5];
const TILES = {
  size: [2, 2],
  strides: [2, 2],
  dilations: [1, 1],
  padding: [
    [0, 0],
    [0, 0],
  ],
};
const OVERLAPPING = {
  ...TILES,
  size: [3, 3],
  padding: [
    [1, 1],
    [0, 1],
  ],
};

const reluSlope = (graph, y) => graph.add('select', [graph.add('less', [graph.scalar(0), y]), graph.scalar(1), y]);

/** The gradients of a relu's input and of its bias, when the relu feeds a pool. */
function gradients(graph, feed, window, slopeOf = reluSlope) {
  const y = graph.add('max', [feed(noise(IMAGES, 1)), graph.scalar(0)]);
  const dy = feed(noise(graph.add('maxPool', [y], window).shape, 2));
  const dx = graph.add('mul', [graph.add('maxPoolGrad', [y, dy], window), slopeOf(graph, y)]);
  return [dx, graph.add('reduce', [dx], { kind: 'sum', axes: [0, 1, 2] })];
}

function simplified(slopeOf?) {
  const graph = new Graph();
  const outputs = gradients(graph, (given) => graph.input(`input${graph.nodes.length}`, given), TILES, slopeOf);
  const counterparts = simplify(outputs);
  return outputs.map((node) => counterparts.get(node));
}

test.each([TILES, OVERLAPPING])('the gradients keep their values', (window) =>
  expectAsReference('wasm', (graph, feed) => gradients(graph, feed, window)),
);

test("an activation's slope and a bias's sum are taken on the pooled tensor", () => {
  const [dx, dBias] = simplified();
  expect(dx.op).toBe('maxPoolGrad');
  expect(dBias.inputs[0].shape).toEqual([2, 3, 3, 5]);
});

test('a factor that depends on another tensor is not moved before the gradient', () => {
  const [dx] = simplified((graph, y) => graph.add('add', [y, graph.input('other', y)]));
  expect(dx.op).toBe('mul');
});
