// Convolutions that are large enough for Winograd's algorithm, and the two ways to an input's gradient.
import { expect, test } from 'vitest';
import { planProgram } from '../../src/engines/cpu/plan/plan.js';
import { TARGETS } from '../../src/engines/cpu/target.js';
import { Graph } from '../../src/graph/graph.js';
import { evaluate, expectClose, whole } from '../engines/harness.js';
import { windowOf } from './graphs.js';
import { everyTarget } from './targets.js';

const withGradients = (images, filterShape, window) => (graph, feed) => {
  const [x, filter] = [feed(whole(images, 1)), feed(whole(filterShape, 2))];
  const y = graph.add('conv', [x, filter], window);
  const dy = feed(whole(y.shape, 3));
  return [
    y,
    graph.add('convInputGrad', [dy, filter], { ...window, shape: images }),
    graph.add('convFilterGrad', [x, dy], { ...window, shape: filterShape }),
  ];
};

function kernelNames(build) {
  const graph = new Graph();
  const outputs = build(graph, (value) => graph.input(`input${graph.nodes.length}`, value));
  const { steps } = planProgram(outputs, () => undefined, { target: TARGETS.wasm, threads: 1 });
  return steps.map(({ kernel }) => kernel.name);
}

/** Whole numbers and their quarters add up exactly, so any order of sums must give the reference's result. */
async function expectExact(build) {
  const [actual, expected] = [await evaluate(everyTarget, build), await evaluate('tfjs', build)];
  for (const [index, each] of expected.entries()) expectClose(actual[index], each, `output ${index}`, 0);
}

test.each([
  [[4, 12, 12, 16], 16, 1],
  [[7, 11, 13, 17], 21, 0],
  [[33, 4, 5, 35], 18, 1],
  [[4, 5, 71, 16], 67, 1],
])("Winograd's algorithm on images of %j, with %i filters and a padding of %i", async (images, filters, padding) => {
  const build = withGradients(images, [3, 3, images[3], filters], windowOf(1, padding));
  expect(kernelNames(build).filter((name) => name === 'winograd').length).toBeGreaterThanOrEqual(3);
  await expectExact(build);
});

test("a NaN reaches only the pixels whose windows hold it, under Winograd's algorithm too", async () => {
  const x = whole([4, 12, 12, 16], 1);
  x.data[(5 * 12 + 6) * 16] = Number.NaN;
  const [y] = await evaluate(everyTarget, (graph, feed) =>
    graph.add('conv', [feed(x), feed(whole([3, 3, 16, 16], 2))], windowOf(1, 1)),
  );
  expect(y.filter(Number.isNaN)).toHaveLength(9 * 16);
});

test.each([
  ['a stride of 2', [2, 9, 10, 8], [3, 3], windowOf(2, 1)],
  ['a stride longer than the filter', [2, 11, 8, 9], [1, 2], windowOf(3)],
  ['strides and dilations', [1, 17, 19, 8], [3, 4], { ...windowOf(2, 3), strides: [2, 3], dilations: [3, 2] }],
  ['more padding than the filter is long', [1, 6, 6, 8], [2, 2], windowOf(1, 3)],
  ['a filter as large as the image', [3, 5, 5, 20], [5, 5], windowOf()],
  ['patches that do not overlap', [2, 16, 16, 8], [8, 8], windowOf(8)],
])("an input's gradient with %s", (_, images, size, window) =>
  expectExact(withGradients(images, [...size, images[3], 5], window)),
);
