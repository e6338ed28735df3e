// Random graphs over tensors on both sides of every vector's length, empty ones included. The engine that runs them
// compares the targets bit for bit.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { BINARY_OPS, COMPARISON_OPS, UNARY_OPS } from '../../src/graph/ops.js';
import { InvalidArgumentError } from '../../src/runtime/errors.js';
import { sizeOf } from '../../src/runtime/value.js';
import { evaluate, integers, noise, seed } from '../engines/harness.js';
import { windowOf } from './graphs.js';
import { everyTarget } from './targets.js';

const MOST_ELEMENTS = 40_000;
const OPS_IN_GRAPH = 14;
const GRAPHS = Number(process.env.HOOKSTEP_RANDOM_GRAPHS ?? 40);

const LENGTHS = [0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 33, 48, 65, 130];
const EDGES = [0, -0, Number.NaN, Infinity, -Infinity, 1e-41, 3e9, -3e9, 0.5, -2.5];
const axesOf = ({ shape }) => shape.map((_, axis) => axis);

/** Each adds an op on `x`, and may draw an op that does not take it. */
const MOVES = {
  unary: ({ add, pick }, x) => add(pick(UNARY_OPS), [x]),
  binary: ({ add, pick, like }, x) => add(pick(BINARY_OPS), [x, like(x)]),
  select: ({ add, pick, like }, x) => add('select', [add(pick(COMPARISON_OPS), [x, like(x)]), x, like(x)]),
  cast: ({ add, pick }, x) => add('cast', [x], { dtype: pick(['float32', 'int32', 'bool']) }),
  random: ({ add, feed }, x) => add('random', [feed(integers([1, 2]))], { site: 3, shape: x.shape }),
  reduce: ({ add, pick }, x) =>
    add('reduce', [x], {
      kind: pick(['sum', 'sum', 'max', 'min', 'prod']),
      axes: axesOf(x).filter(() => pick([0, 1])),
    }),
  argMax: ({ add, pick }, x) => add('argMax', [x], { axis: pick([0, x.shape.length - 1]) }),
  transpose: ({ add, draw }, x) =>
    add('transpose', [x], { permutation: draw(fc.shuffledSubarray(axesOf(x), { minLength: x.shape.length })) }),
  slice({ add, pick }, x) {
    const strides = x.shape.map(() => pick([1, 1, 2, -1]));
    const begin = x.shape.map((length, axis) => (strides[axis] < 0 ? length - 1 : 0));
    const shape = x.shape.map((length, axis) => Math.ceil(length / Math.abs(strides[axis])));
    return add('slice', [x], { begin, strides, shape });
  },
  pad: ({ add, pick }, x) => add('pad', [x], { padding: x.shape.map(() => [pick([0, 1]), pick([0, 3])]) }),
  concat: ({ add, pick }, x) => add('concat', [x, x], { axis: pick([0, x.shape.length - 1]) }),
  rows({ add, feed, pick }, x) {
    const ids = feed(integers(Array.from({ length: x.shape[0] ?? 0 }, (_, index) => (index * index) % x.shape[0])));
    const op = pick(['gather', 'scatterAdd', 'sumDuplicates']);
    return op === 'gather' ? add(op, [x, ids]) : add(op, [ids, x], { rowCount: x.shape[0] });
  },
  matMul({ add, pick, input }, x) {
    const [transposeA, transposeB] = [pick([false, true]), pick([false, true])];
    const sides = [x.shape.at(transposeA ? -2 : -1) ?? 1, pick(LENGTHS)];
    const other = input([...x.shape.slice(0, -2), ...(transposeB ? sides.reverse() : sides)]);
    return add('matMul', [x, other], { transposeA, transposeB });
  },
  convolution({ add, pick, input }) {
    const [op, size, window] = [
      pick(['conv', 'conv', 'depthwiseConv']),
      pick([1, 2, 3, 3]),
      windowOf(pick([1, 1, 2]), pick([0, 1])),
    ];
    const x = input([pick([0, 1, 5]), pick([4, 12]), pick([5, 13]), pick([0, 1, 3, 9, 17, 33])]);
    const filter = input([size, size, x.shape[3], op === 'conv' ? pick([0, 2, 8, 19, 40]) : pick([1, 2])]);
    const y = add(op, [x, filter], window);
    const pool = { ...windowOf(pick([1, 2, 2])), size: [2, 2] };
    const dy = pick([() => y, () => add('maxPoolGrad', [y, add(pick(['maxPool', 'avgPool']), [y], pool)], pool)])();
    add(`${op}FilterGrad`, [x, dy], { ...window, shape: filter.shape });
    return add(`${op}InputGrad`, [dy, filter], { ...window, shape: x.shape });
  },
};

function randomGraph(start, graph, feed) {
  let draws = start;
  const draw = (arbitrary) => fc.sample(arbitrary, { seed: draws++, numRuns: 1, unbiased: true })[0];
  const pick = (choices) => draw(fc.constantFrom(...choices));
  function input(shape, dtype = 'float32') {
    const value = noise(shape, draws++, dtype);
    if (pick([true, false, false])) for (const edge of EDGES) value.data[draw(fc.nat(value.data.length))] = edge;
    return feed(value);
  }
  function freshInput() {
    const shape = Array.from({ length: pick([1, 2, 2, 3]) }, () => pick(LENGTHS));
    return sizeOf(shape) > MOST_ELEMENTS ? freshInput() : input(shape, pick(['float32', 'float32', 'int32']));
  }
  const like = ({ shape, dtype }) =>
    input(
      shape.map((length) => pick([length, length, 1])),
      dtype,
    );
  const tools = { add: graph.add.bind(graph), draw, pick, feed, input, like };

  const made = [freshInput()];
  while (made.length <= OPS_IN_GRAPH) {
    const x = pick([() => made.at(-1), () => made.at(-1), () => pick(made), freshInput])();
    try {
      if (sizeOf(x.shape) <= MOST_ELEMENTS) made.push(pick(Object.values(MOVES))(tools, x));
    } catch (error) {
      if (!(error instanceof InvalidArgumentError)) throw error;
    }
  }
  // Only what nothing reads is fetched, which leaves the rest free to fuse.
  const read = new Set(graph.nodes.flatMap(({ inputs }) => inputs));
  return graph.nodes.filter((node) => !read.has(node));
}

test('every target gives the same bits on random graphs', () =>
  fc.assert(
    fc.asyncProperty(fc.noShrink(seed), async (start) => {
      let outputs;
      const results = await evaluate(everyTarget, (graph, feed) => {
        outputs = randomGraph(start, graph, feed);
        return outputs;
      });
      expect(results.map(({ length }) => length)).toEqual(outputs.map(({ shape }) => sizeOf(shape)));
    }),
    { numRuns: GRAPHS, unbiased: true },
  ));
