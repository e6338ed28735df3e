// Each family of primitives on random shapes and attributes, against the reference engine.
import fc from 'fast-check';
import { describe, test } from 'vitest';
import { BINARY_OPS, COMPARISON_OPS } from '../../src/graph/ops.js';
import { broadcastable, expectAsReference, integers, length, noise, seed, shapes } from './harness.js';

const anyDType = fc.constantFrom('float32', 'int32', 'bool');
const numberDType = fc.constantFrom('float32', 'float32', 'int32');
const axesOf = (shape) => shape.map((_, axis) => axis);
const between = (min, max) => fc.integer({ min, max });

/** One axis of a window, on an input that it fits. Every window sees some of the input. */
const windowAxis = fc
  .record({
    size: between(1, 3),
    stride: between(1, 3),
    dilation: between(1, 2),
    extra: between(0, 5),
    pads: fc.tuple(fc.nat(), fc.nat()),
  })
  .map(({ size, stride, dilation, extra, pads }) => {
    const span = (size - 1) * dilation + 1;
    return { size, stride, dilation, length: span + extra, padding: pads.map((pad) => pad % span) };
  });

function drawWindow(draw) {
  const axes = [draw(windowAxis), draw(windowAxis)];
  const each = (key) => axes.map((axis) => axis[key]);
  const window = { strides: each('stride'), dilations: each('dilation'), padding: each('padding') };
  return { window, size: each('size'), images: [draw(between(1, 3)), ...each('length'), draw(length)] };
}

const convolution = (op) => (graph, input, draw) => {
  const { window, size, images } = drawWindow(draw);
  const [x, filter] = [input(images), input([...size, images[3], draw(op === 'conv' ? length : between(1, 3))])];
  const y = graph.add(op, [x, filter], window);
  const dy = input(y.shape);
  return [
    y,
    graph.add(`${op}InputGrad`, [dy, filter], { ...window, shape: x.shape }),
    graph.add(`${op}FilterGrad`, [x, dy], { ...window, shape: filter.shape }),
  ];
};

/** Each builds outputs from `input(shape, dtype?)`, which makes noise, and from `draw(arbitrary)`. */
const FAMILIES = {
  'broadcast arithmetic'(graph, input, draw) {
    const [shape, dtype] = [draw(shapes(0, 4)), draw(numberDType)];
    const [a, b] = [input(draw(broadcastable(shape)), dtype), input(draw(broadcastable(shape)), dtype)];
    const ops = [...BINARY_OPS, ...COMPARISON_OPS].filter((op) => op !== 'pow');
    const chosen = graph.add('select', [input(draw(broadcastable(shape)), 'bool'), a, b]);
    return [chosen, ...ops.map((op) => graph.add(op, [a, b]))];
  },
  reductions(graph, input, draw) {
    const x = input(draw(shapes(1, 4)), draw(numberDType));
    const axes = draw(fc.subarray(axesOf(x.shape), { minLength: 1 }));
    const factors = graph.add(x.dtype === 'int32' ? 'sign' : 'tanh', [x]);
    return [
      ...['max', 'min'].map((kind) => graph.add('reduce', [x], { kind, axes })),
      graph.add('reduce', [graph.add('abs', [x])], { kind: 'sum', axes }),
      graph.add('reduce', [factors], { kind: 'prod', axes }),
      graph.add('argMax', [x], { axis: axes[0] }),
    ];
  },
  layout(graph, input, draw) {
    const x = input(draw(shapes(1, 4)), draw(anyDType));
    const axes = axesOf(x.shape);
    const begin = x.shape.map((full) => draw(fc.nat(full - 1)));
    const strides = axes.map(() => draw(fc.constantFrom(1, 1, 2, 3, -1, -2)));
    const room = axes.map((axis) => (strides[axis] > 0 ? x.shape[axis] - 1 - begin[axis] : begin[axis]));
    const shape = axes.map((axis) => 1 + Math.floor(room[axis] / Math.abs(strides[axis])));
    const axis = draw(fc.constantFrom(...axes));
    return [
      graph.add('transpose', [x], { permutation: draw(fc.shuffledSubarray(axes, { minLength: axes.length })) }),
      graph.add('slice', [x], { begin, strides, shape }),
      graph.add('pad', [x], { padding: axes.map(() => [draw(fc.nat(2)), draw(fc.nat(2))]) }),
      graph.add('concat', [x, input(x.shape.with(axis, draw(length)), x.dtype), x], { axis }),
      graph.add('broadcast', [input(draw(broadcastable(x.shape)), x.dtype)], { shape: x.shape }),
    ];
  },
  rows(graph, input, draw) {
    const [rowCount, row] = [draw(length), draw(shapes(0, 2))];
    const ids = input(integers(draw(fc.array(fc.nat(rowCount - 1), { minLength: 1, maxLength: 12 }))));
    return [
      graph.add('gather', [input([rowCount, ...row], draw(anyDType)), ids]),
      graph.add('scatterAdd', [ids, input([...ids.shape, ...row], draw(numberDType))], { rowCount }),
      graph.add('sumDuplicates', [ids, input([...ids.shape, ...row])]),
    ];
  },
  'matrix products'(graph, input, draw) {
    const [rows, depth, columns] = [1, 2, 3].map(() => draw(fc.oneof(length, between(14, 40))));
    const [stack, transposeA, transposeB] = [draw(shapes(0, 1)), draw(fc.boolean()), draw(fc.boolean())];
    const a = input([...stack, ...(transposeA ? [depth, rows] : [rows, depth])]);
    const b = input([...stack, ...(transposeB ? [columns, depth] : [depth, columns])]);
    const product = graph.add('matMul', [a, b], { transposeA, transposeB });
    return draw(fc.boolean())
      ? product
      : graph.add('max', [graph.add('add', [product, input([columns])]), graph.scalar(0)]);
  },
  convolutions: convolution('conv'),
  'depthwise convolutions': convolution('depthwiseConv'),
  pools(graph, input, draw) {
    const { window, size, images } = drawWindow(draw);
    const attrs = { ...window, size };
    // Whole numbers make ties likely.
    const x = graph.add('round', [input(images)]);
    const y = graph.add('maxPool', [x], attrs);
    const dy = input(y.shape);
    return [
      y,
      graph.add('maxPoolGrad', [x, dy], attrs),
      graph.add('avgPool', [x], attrs),
      graph.add('avgPoolGrad', [dy], { ...attrs, shape: images }),
    ];
  },
};

export function describeRandomShapes(engine) {
  describe('random shapes, against the reference', () => {
    test.each(Object.entries(FAMILIES))('%s', (_, family) =>
      fc.assert(
        fc.asyncProperty(fc.noShrink(seed), (start) =>
          expectAsReference(engine, (graph, feed) => {
            let draws = start;
            const draw = (arbitrary) => fc.sample(arbitrary, { seed: draws++, numRuns: 1, unbiased: true })[0];
            const input = (shape, dtype?) => feed(Array.isArray(shape) ? noise(shape, draws++, dtype) : shape);
            return family(graph, input, draw);
          }),
        ),
        { numRuns: 20, unbiased: true },
      ),
    );
  });
}
