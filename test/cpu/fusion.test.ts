import fc from 'fast-check';
import { expect, test } from 'vitest';
import { paddedBytes } from '../../src/engines/cpu/allocator.js';
import { planProgram } from '../../src/engines/cpu/plan/plan.js';
import { TARGETS } from '../../src/engines/cpu/target.js';
import { Graph } from '../../src/graph/graph.js';
import { printGraph } from '../../src/graph/print.js';
import { evaluate, expectClose, noise, withEngine } from '../engines/harness.js';
import { bitsOf, PLAIN } from './graphs.js';
import { everyTarget } from './targets.js';

const SIDE = 6;
const SQUARE = { shape: [SIDE, SIDE], dtype: 'float32' } as const;
const NAMES = ['a', 'b', 'c'];

const half = (graph, x, start) =>
  graph.add('slice', [x], { begin: [0, start], strides: [1, 1], shape: [SIDE, SIDE / 2] });
const through = (graph, x, shape, op) => graph.add('reshape', [op(graph.add('reshape', [x], { shape }))], SQUARE);
const folded = (kind, axes) => (graph, x, y) =>
  graph.add('sub', [y, graph.add('tanh', [graph.add('reduce', [x], { kind, axes })])]);

/** Each takes two squares and gives one, so they chain in any order. */
const MOVES = [
  (graph, x, y) => graph.add('add', [x, y]),
  (graph, x, y) => graph.add('mul', [x, graph.add('sigmoid', [y])]),
  (graph, x) => graph.add('max', [x, graph.scalar(0)]),
  (graph, x) => graph.add('transpose', [x], { permutation: [1, 0] }),
  (graph, x) => graph.add('slice', [x], { begin: [SIDE - 1, 0], strides: [-1, 1], shape: x.shape }),
  (graph, x) => through(graph, x, [4, 9], (wide) => graph.add('add', [wide, graph.constant(noise([9], 1))])),
  (graph, x, y) => graph.add('concat', [half(graph, x, 3), graph.add('neg', [half(graph, y, 0)])], { axis: 1 }),
  (graph, x) =>
    graph.add('pad', [graph.add('abs', [half(graph, x, 1)])], {
      padding: [
        [0, 0],
        [1, 2],
      ],
    }),
  (graph, x, y) => graph.add('matMul', [x, graph.add('mul', [graph.add('tanh', [y]), graph.scalar(0.2)])], PLAIN),
  (graph, x, y) =>
    graph.add('sub', [
      x,
      graph.add('mul', [graph.add('matMul', [x, y], { ...PLAIN, transposeA: true }), graph.scalar(0.01)]),
    ]),
  folded('sum', [0]),
  folded('sum', [1]),
  folded('max', [0, 1]),
];

const program = fc.record({
  moves: fc.array(fc.tuple(fc.constantFrom(...MOVES), fc.nat(3), fc.nat(6)), { minLength: 3, maxLength: 14 }),
  assigned: fc.tuple(fc.nat(2), fc.nat(4), fc.nat(20)),
  observed: fc.array(fc.nat(), { minLength: 1, maxLength: 5 }),
});

/** The variables after two runs. */
function train(choice, outputs) {
  return withEngine(choice, async (engine) => {
    for (const [seed, name] of NAMES.entries()) engine.write(name, noise(SQUARE.shape, seed));
    const compiled = await engine.compile(outputs);
    compiled.run([]);
    compiled.run([]);
    return NAMES.map((name) => engine.read(name));
  });
}

test('updates agree with the reference, and extra fetches change no bit of them', () =>
  fc.assert(
    fc.asyncProperty(program, async ({ moves, assigned, observed }) => {
      const graph = new Graph();
      const squares = NAMES.map((name) => graph.variable(name, SQUARE));
      const recent = (back) => squares.at(-1 - (back % squares.length));
      for (const [move, first, second] of moves) squares.push(move(graph, recent(first), recent(second)));
      const updates = NAMES.map((name, index) => graph.add('assign', [recent(assigned[index])], { name }));
      const step = graph.add('after', [graph.scalar(0), ...updates]);

      const [plain, expected] = [await train(everyTarget, [step]), await train('tfjs', [step])];
      for (const [index, each] of expected.entries()) expectClose(plain[index], each, printGraph([step]), 1e-3);
      const watched = await train(everyTarget, [
        step,
        ...observed.map((index) => graph.nodes[index % graph.nodes.length]),
      ]);
      expect(watched.map(bitsOf)).toEqual(plain.map(bitsOf));
    }),
    { numRuns: 50 },
  ));

test('an update of two variables is one loop, which needs no scratch space', () => {
  const graph = new Graph();
  const [x, weights, velocity] = NAMES.map((name) => graph.variable(name, SQUARE));
  const y = graph.add('max', [
    graph.add('add', [graph.add('matMul', [x, weights], PLAIN), graph.scalar(1)]),
    graph.scalar(0),
  ]);
  const faster = graph.add('add', [graph.add('sqrt', [velocity]), y]);
  const updates = [
    graph.add('assign', [faster], { name: 'c' }),
    graph.add('assign', [graph.add('sub', [weights, faster])], { name: 'b' }),
  ];
  const plan = planProgram([graph.add('after', [graph.scalar(0), ...updates])], () => SQUARE, {
    target: TARGETS.wasm,
    threads: 1,
  });

  expect(plan.steps.map(({ name }) => name)).toEqual(['matMul [6, 6]', 'add+max+sqrt+sub [6, 6]']);
  expect(plan.scratchOffsets.size).toBe(1);
});

test('a cheap op on a large tensor is computed again by each reader, to the same bits as when it is stored', async () => {
  const x = noise([200, 100], 1);
  const centredAndSums = (graph, feed) => {
    const centred = graph.add('sub', [feed(x), feed(noise([100], 2))]);
    const sums = [[0], [1]].map((axes) => graph.add('reduce', [centred], { kind: 'sum', axes }));
    return [centred, ...sums];
  };
  const graph = new Graph();
  const [, ...sums] = centredAndSums(graph, (given) => graph.input(`input${graph.nodes.length}`, given));
  const { steps } = planProgram(sums, () => SQUARE, { target: TARGETS.wasm, threads: 1 });
  expect(steps.map(({ name }) => name)).toEqual(['sub+reduce [200, 100]', 'sub+reduce [200, 100]']);

  const [, ...stored] = await evaluate(everyTarget, centredAndSums);
  expect(await evaluate(everyTarget, (...tools) => centredAndSums(...tools).slice(1))).toEqual(stored);
});

test('a long recurrence shares its kernels and reuses its memory', () => {
  const graph = new Graph();
  let state = graph.variable('a', SQUARE);
  for (let time = 0; time < 500; time++)
    state = graph.add('tanh', [graph.add('matMul', [state, graph.variable('b', SQUARE)], PLAIN)]);
  const { steps, scratchBytes } = planProgram([state], () => SQUARE, { target: TARGETS.wasm, threads: 1 });

  expect(new Set(steps.map(({ kernel }) => JSON.stringify(kernel.spec))).size).toBe(2);
  expect(scratchBytes).toBe(2 * paddedBytes(SIDE * SIDE * 4));
});
