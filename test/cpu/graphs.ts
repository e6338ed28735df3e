// Graphs for the tests of the cpu engine.

import { createCpuEngine } from '../../src/engines/cpu/cpu-engine.js';
import { Graph } from '../../src/graph/graph.js';
import { uniformAt } from '../../src/graph/random.js';
import { Value } from '../../src/runtime/value.js';

export const PLAIN = { transposeA: false, transposeB: false };
export const windowOf = (stride = 1, pad = 0) => ({
  strides: [stride, stride],
  dilations: [1, 1],
  padding: [
    [pad, pad],
    [pad, pad],
  ],
});

export const bitsOf = (data) => Buffer.from(data.buffer, data.byteOffset, data.byteLength).toString('base64');

/** A training step in which every kind of kernel is large enough to be shared between threads. */
export async function busyStep(threads) {
  const engine = await createCpuEngine({ threads });
  const graph = new Graph();
  const variable = (name, shape) => {
    const initial = Value.zeros({ shape, dtype: 'float32' });
    initial.data.set(initial.data.map((_, index) => uniformAt([0, 0], name.length, index) - 0.5));
    engine.write(name, initial);
    return graph.variable(name, initial);
  };
  const op = (name, inputs, attrs?) => graph.add(name, inputs, attrs);
  const [x, filter, table] = [
    variable('x', [10, 22, 22, 6]),
    variable('filter', [3, 3, 6, 18]),
    variable('table', [50, 1089]),
  ];
  const spatial = variable('spatial', [3, 3, 18, 1]);
  const window = windowOf(1, 1);
  const pool = { ...windowOf(2, 1), size: [3, 3] };

  const y = op('tanh', [op('depthwiseConv', [op('conv', [x, filter], window), spatial], window)]);
  const pooled = op('maxPool', [y], pool);
  const flat = op('reshape', [pooled], { shape: [20, 1089] });
  const rows = op('gather', [
    table,
    graph.constant({ shape: [200], dtype: 'int32', data: Int32Array.from({ length: 200 }, (_, id) => id % 50) }),
  ]);
  const scores = op('matMul', [flat, rows], { ...PLAIN, transposeB: true });
  const back = op('reshape', [op('matMul', [op('sin', [scores]), rows], PLAIN)], { shape: pooled.shape });
  const dy = op('depthwiseConvInputGrad', [op('maxPoolGrad', [y, back], pool), spatial], { ...window, shape: y.shape });
  const nudge = (old, gradient) =>
    op('assign', [op('add', [old, op('mul', [op('tanh', [gradient]), graph.scalar(0.01)])])], old.attrs);
  const total = op('reduce', [op('pow', [op('abs', [dy]), graph.scalar(0.3)])], { kind: 'sum', axes: [0, 1, 2, 3] });
  const tiles = { ...windowOf(2), size: [2, 2] };
  const sparse = op('maxPoolGrad', [y, op('maxPool', [dy], tiles)], tiles);
  const gradientOf = (name, operandsWith, { shape }) =>
    op(
      'add',
      [dy, sparse].map((each) => op(name, operandsWith(each), { ...window, shape })),
    );
  const wide = variable('wide', [3, 3, 18, 18]);
  const mixed = op('conv', [dy, wide], window);
  const step = op('after', [
    total,
    nudge(wide, op('convFilterGrad', [y, mixed], { ...window, shape: wide.shape })),
    nudge(
      x,
      gradientOf('convInputGrad', (each) => [each, filter], x),
    ),
    nudge(
      filter,
      gradientOf('convFilterGrad', (each) => [x, each], filter),
    ),
  ]);
  return { engine, step, total };
}
