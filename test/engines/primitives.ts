// What graph/ops.ts says of each primitive, with expected values that no engine computed.
import { describe, expect, test } from 'vitest';
import { uniformAt } from '../../src/graph/random.js';
import { evaluate, expectClose, integers, value } from './harness.js';

const [NAN, INF] = [Number.NaN, Number.POSITIVE_INFINITY];
const SPECIAL = [NAN, INF, -INF, 0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 1e-6, -1e-6, 3.7, -3.7, 20, -20, 87, -100, 100];
const bools = (elements, shape?) => value(elements, shape, 'bool');
const count = (shape) =>
  value(
    Array.from({ length: shape.reduce((a, b) => a * b) }, (_, index) => index + 1),
    shape,
  );

/** Integrates by Simpson's rule. */
function erf(x) {
  if (!(Math.abs(x) < 6)) return Math.sign(x);
  const weight = (step) => (step === 0 || step === 400 ? 1 : step % 2 === 1 ? 4 : 2);
  const terms = Array.from({ length: 401 }, (_, step) => weight(step) * Math.exp(-(((step * x) / 400) ** 2)));
  return (terms.reduce((a, b) => a + b) * x) / 600 / Math.sqrt(Math.PI);
}

const UNARY = {
  neg: (x) => -x,
  round: (x) => (Math.abs(x % 1) === 0.5 ? 2 * Math.round(x / 2) : Math.round(x)),
  sigmoid: (x) => 1 / (1 + Math.exp(-x)),
  erf,
  ...Object.fromEntries(
    'abs sign floor ceil sqrt exp expm1 log log1p tanh sin cos'.split(' ').map((name) => [name, Math[name]]),
  ),
};

const BINARY = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => a / b,
  max: Math.max,
  min: Math.min,
  equal: (a, b) => +(a === b),
  less: (a, b) => +(a < b),
  lessEqual: (a, b) => +(a <= b),
};

const WINDOW = {
  strides: [1, 1],
  dilations: [1, 1],
  padding: [
    [0, 0],
    [0, 0],
  ],
};
const PADDED = {
  ...WINDOW,
  size: [1, 2],
  padding: [
    [0, 0],
    [1, 1],
  ],
};
const row = (elements) => value(elements, [1, 1, elements.length, 1]);

// biome-ignore format: a table
const CASES = [
  ['mod takes the sign of the divisor', 'mod', [value([5.5, -5.5, 5.5, -5.5, 4, NAN, 1]), value([2, 2, -2, -2, -2, 2, 0])], {}, [1.5, 0.5, -0.5, -1.5, 0, NAN, NAN]],
  ['pow takes a negative base to a whole power', 'pow', [value([2, -2, -2, -2, 0, 0, 0, 9, NAN, 2]), value([10, 3, 2, 0.5, 0, 2, -1, -0.5, 2, NAN])], {}, [1024, -8, 4, NAN, 1, 0, INF, 1 / 3, NAN, NAN]],
  ['div on integers rounds down, and gives 0 for 0', 'div', [integers([7, -7, 7, -7, 6, 5, 2 ** 30 + 1]), integers([2, 2, -2, -2, -2, 0, 1])], {}, [3, -4, -4, 3, -3, 0, 2 ** 30 + 1]],
  ['mod on integers takes the sign of the divisor', 'mod', [integers([7, -7, 7, -7, 6, 5]), integers([3, 3, -3, -3, -3, 0])], {}, [1, 2, -2, -1, 0, 0]],
  ['add on integers is exact past 2²⁴', 'add', [integers([2 ** 30]), integers([1])], {}, [2 ** 30 + 1]],
  ['abs on integers is exact past 2²⁴', 'abs', [integers([-(2 ** 30) - 1, 3, 0])], {}, [2 ** 30 + 1, 3, 0]],
  ['sign takes integers', 'sign', [integers([-5, 0, 9])], {}, [-1, 0, 1]],
  ['cast to int32 rounds towards 0', 'cast', [value([1.9, -1.9, 0.2, -0.2, 5])], { dtype: 'int32' }, [1, -1, 0, 0, 5]],
  ['cast to bool is "not 0"', 'cast', [value([0, -0, 0.1, -3, NAN, 256])], { dtype: 'bool' }, [0, 0, 1, 1, 1, 1]],
  ['cast from int32 to bool is "not 0"', 'cast', [integers([0, 256, -1])], { dtype: 'bool' }, [0, 1, 1]],
  ['cast from bool gives 0 and 1', 'cast', [bools([1, 0, 1])], { dtype: 'float32' }, [1, 0, 1]],
  ['not', 'not', [bools([1, 0])], {}, [0, 1]],
  ['and', 'and', [bools([1, 0], [2, 1]), bools([1, 0])], {}, [1, 0, 0, 0]],
  ['or', 'or', [bools([1, 0], [2, 1]), bools([1, 0])], {}, [1, 1, 1, 0]],
  ['less takes bools', 'less', [bools([1, 0], [2, 1]), bools([1, 0])], {}, [0, 0, 1, 0]],
  ['select ignores a NaN that it does not choose', 'select', [bools([1, 0]), value([1, NAN]), value([NAN, 2])], {}, [1, 2]],
  ['a maximum propagates NaN', 'reduce', [value([1, NAN, 3, NAN, 5, 6, -7, -8, -9], [3, 3])], { kind: 'max', axes: [1] }, [NAN, NAN, -7]],
  ['a minimum propagates NaN', 'reduce', [value([1, 2, 3, 4, 5, 6, 7, 8, NAN], [3, 3])], { kind: 'min', axes: [0] }, [1, 2, NAN]],
  ['a maximum of -∞ is -∞', 'reduce', [value([-INF, -INF])], { kind: 'max', axes: [0] }, [-INF]],
  ['a sum over axes that are not adjacent', 'reduce', [count([2, 2, 2])], { kind: 'sum', axes: [0, 2] }, [14, 22]],
  ['a sum of nothing is 0', 'reduce', [value([], [2, 0])], { kind: 'sum', axes: [1] }, [0, 0]],
  ['a product of integers', 'reduce', [integers([2, -3, 4])], { kind: 'prod', axes: [0] }, [-24]],
  ['argMax takes the first largest number', 'argMax', [value([1, 3, 3, NAN, 1, 2, 2, NAN, 1, NAN, -INF, -INF], [4, 3])], { axis: 1 }, [1, 2, 0, 1]],
  ['transpose', 'transpose', [count([2, 1, 3])], { permutation: [2, 0, 1] }, [1, 4, 2, 5, 3, 6]],
  ['broadcast', 'broadcast', [count([2, 1])], { shape: [2, 2, 2] }, [1, 1, 2, 2, 1, 1, 2, 2]],
  ['slice goes backwards', 'slice', [count([2, 5])], { begin: [1, 4], strides: [-1, -2], shape: [2, 2] }, [10, 8, 5, 3]],
  ['pad', 'pad', [count([1, 2])], { padding: [[1, 0], [0, 1]] }, [0, 0, 0, 1, 2, 0]],
  ['concat', 'concat', [count([2, 1]), count([2, 2])], { axis: 1 }, [1, 1, 2, 2, 3, 4]],
  ['gather', 'gather', [count([3, 2]), integers([2, 0, 2])], {}, [5, 6, 1, 2, 5, 6]],
  ['scatterAdd adds repeated ids', 'scatterAdd', [integers([2, 0, 2]), count([3, 2])], { rowCount: 4 }, [3, 4, 0, 0, 6, 8, 0, 0]],
  ['sumDuplicates gives each copy the sum', 'sumDuplicates', [integers([900, 0, 900]), count([3, 2])], {}, [6, 8, 3, 4, 6, 8]],
  ['matMul', 'matMul', [count([2, 2]), count([2, 2])], { transposeA: true, transposeB: false }, [10, 14, 14, 20]],
  ['matMul keeps a NaN that meets a 0', 'matMul', [value([0, 1], [1, 2]), value([NAN, 1, 1, 1], [2, 2])], { transposeA: false, transposeB: false }, [NAN, 1]],
  ['conv with a stride and a dilation', 'conv', [row([1, 2, 3, 4, 5]), value([10, 1], [1, 2, 1, 1])], { ...WINDOW, strides: [1, 2], dilations: [1, 2] }, [13, 35]],
  ['conv keeps a NaN that meets a 0', 'conv', [row([NAN, 2, 3]), value([0, 1], [1, 2, 1, 1])], WINDOW, [NAN, 3]],
  ['convInputGrad', 'convInputGrad', [row([1, 2]), value([10, 1], [1, 2, 1, 1])], { ...WINDOW, shape: [1, 1, 3, 1] }, [10, 21, 2]],
  ['convFilterGrad', 'convFilterGrad', [row([1, 2, 3]), row([10, 1])], { ...WINDOW, shape: [1, 2, 1, 1] }, [12, 23]],
  ['depthwiseConv puts the copies of a channel together', 'depthwiseConv', [value([1, 10], [1, 1, 1, 2]), count([1, 1, 2, 2])], WINDOW, [1, 2, 30, 40]],
  ['maxPool leaves padding out, and NaN wins', 'maxPool', [row([-1, -2, NAN, -4])], PADDED, [-1, -1, NAN, NAN, -4]],
  ['a maxPool without padding propagates NaN', 'maxPool', [row([1, NAN, 3, -INF, INF])], { ...WINDOW, size: [1, 2] }, [NAN, NAN, 3, INF]],
  ['a maxPool of many channels propagates NaN', 'maxPool', [value([NAN, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, NAN, 2, 2, 2, 2, 2, 2, 2, NAN], [1, 1, 2, 10])], { ...WINDOW, size: [1, 2] }, [NAN, NAN, 2, 2, 2, 2, 2, 2, 2, NAN]],
  ['maxPoolGrad goes to the first largest element', 'maxPoolGrad', [row([-1, -1, -3]), row([1, 10, 100, 1000])], PADDED, [11, 100, 1000]],
  ['a NaN in avgPool affects only its own windows', 'avgPool', [row([NAN, 2, 4])], { ...WINDOW, size: [1, 2] }, [NAN, 3]],
  ['avgPool does not count padding', 'avgPool', [row([2, 4])], PADDED, [2, 3, 4]],
  ['avgPoolGrad does not count padding', 'avgPoolGrad', [row([1, 10, 100])], { ...PADDED, shape: [1, 1, 2, 1] }, [6, 105]],
  ['allReduce changes nothing in a single process', 'allReduce', [value([1, 2])], {}, [1, 2]],
];

export function describePrimitives(engine) {
  describe('primitives', () => {
    test.each(Object.entries(UNARY))('%s, at its special values too', async (op, formula) => {
      const x = value(SPECIAL);
      const [result] = await evaluate(engine, (graph, feed) => graph.add(op, [feed(x)]));
      expectClose(result, x.data.map(formula), op, 2e-6);
    });

    test.each(['expm1', 'log1p', 'tanh', 'sin'])('%s keeps its precision near 0', async (op) => {
      const [result] = await evaluate(engine, (graph, feed) => graph.add(op, [feed(value([1e-10]))]));
      expect(result[0] / 1e-10).toBeCloseTo(1, 5);
    });

    test.each(Object.entries(BINARY))('%s, on every pair of special values', async (op, formula) => {
      const [a, b] = [value(SPECIAL, [SPECIAL.length, 1]), value(SPECIAL)];
      const [result] = await evaluate(engine, (graph, feed) => graph.add(op, [feed(a), feed(b)]));
      const expected = [...a.data].flatMap((left) => [...b.data].map((right) => formula(left, right)));
      expectClose(result, Float32Array.from(expected), op, 1e-6);
    });

    test('a relu keeps a NaN, in a long tensor too', async () => {
      const x = value(Array(500).fill(SPECIAL).flat(), [500, SPECIAL.length]);
      const [result] = await evaluate(engine, (graph, feed) => graph.add('max', [feed(x), graph.scalar(0)]));
      expectClose(
        result,
        x.data.map((element) => Math.max(element, 0)),
      );
    });

    test.each(CASES)('%s', async (_, op, operands, attrs, expected) => {
      const [result] = await evaluate(engine, (graph, feed) => graph.add(op, operands.map(feed), attrs));
      expectClose(result, expected, op, result instanceof Float32Array ? 2e-6 : 0);
    });

    test('random gives exactly the bits of its definition', async () => {
      const key = integers([-123456789, 2 ** 31 - 1]);
      const [result] = await evaluate(engine, (graph, feed) =>
        graph.add('random', [feed(key)], { site: 3, shape: [7, 9] }),
      );
      expect(result).toEqual(Float32Array.from({ length: 63 }, (_, index) => uniformAt(key.data, 3, index)));
    });

    test.each([37, -41])('the id %i is an error that names it', async (id) => {
      const ids = integers([0, id]);
      const error = { name: 'InvalidArgumentError', message: expect.stringContaining(`${id}`) };
      const gathered = (graph, feed) => graph.add('gather', [feed(count([3, 2])), feed(ids)]);
      const scattered = (graph, feed) => graph.add('scatterAdd', [feed(ids), feed(count([2, 2]))], { rowCount: 3 });
      await expect(evaluate(engine, gathered)).rejects.toMatchObject(error);
      await expect(evaluate(engine, scattered)).rejects.toMatchObject(error);
    });
  });
}
