import { expect, test } from 'vitest';
import { compile, evaluate, value, withEngine } from '../engines/harness.js';
import { everyTarget } from './targets.js';

const COUNT = 4000;
const evenly = (low, high) => Array.from({ length: COUNT }, (_, index) => low + ((high - low) * index) / (COUNT - 1));
const powers = (low, high) => evenly(low, high).map((exponent) => 10 ** exponent);
const bothSigns = (xs) => xs.flatMap((x) => [x, -x]);
const apply = async (op, xs) => (await evaluate(everyTarget, (graph, feed) => graph.add(op, [feed(value(xs))])))[0];

/** Its Taylor series converges everywhere, and float64 has digits to spare. */
function erf(x) {
  let sum = 0;
  for (let n = 0, term = x; n < 80; n++, term *= (-x * x) / n) sum += term / (2 * n + 1);
  return (2 * sum) / Math.sqrt(Math.PI);
}

test.each([
  ['exp', Math.exp, evenly(-87, 88.7), 3e-7],
  ['expm1', Math.expm1, bothSigns(powers(-30, 1.9)), 4e-7],
  ['log', Math.log, [...powers(-44, 38), ...evenly(0.5, 2)], 3e-7],
  ['log1p', Math.log1p, [...powers(-30, 38), ...evenly(-0.999, 1)], 4e-7],
  ['tanh', Math.tanh, bothSigns(powers(-30, 3)), 4e-7],
  ['sigmoid', (x) => 1 / (1 + Math.exp(-x)), evenly(-15, 100), 1e-6],
  ['erf', erf, bothSigns(powers(-30, 0.6)), 1e-6],
  ['sin', Math.sin, bothSigns(powers(-30, 5)), 4e-7],
  ['cos', Math.cos, bothSigns(powers(-3, 5)), 4e-7],
])('%s keeps its relative accuracy over its range', async (op, exact, given, tolerance) => {
  const xs = given.map(Math.fround);
  const actual = await apply(op, xs);
  const errors = xs.map((x, index) => (actual[index] === exact(x) ? 0 : Math.abs(actual[index] / exact(x) - 1)));
  expect(Math.max(...errors)).toBeLessThan(tolerance);
});

test('functions reach their limits exactly', async () => {
  expect([...(await apply('exp', [0, 88.8, -200, -103]))]).toEqual([1, Infinity, 0, Math.fround(Math.exp(-103))]);
  expect([...(await apply('tanh', [0, 10, -10, Infinity, -Infinity]))]).toEqual([0, 1, -1, 1, -1]);
  expect([...(await apply('sigmoid', [0, 20, -90, Infinity, -Infinity]))]).toEqual([0.5, 1, 0, 1, 0]);
  expect([...(await apply('erf', [0, 4, -4, 30, -Infinity, NaN]))]).toEqual([0, 1, -1, 1, -1, NaN]);
  expect([...(await apply('cos', [0, Math.PI, Infinity]))]).toEqual([1, -1, NaN]);
});

test('a moving average decays to 0, and not into the subnormal numbers', () =>
  withEngine(everyTarget, async (engine) => {
    const average = value([1e-36, -1e-36, 1e-30, NaN]);
    engine.write('average', average);
    const { run } = await compile(engine, (graph, feed) => {
      const decayed = graph.add('mul', [graph.variable('average', average), graph.scalar(0.9)]);
      return graph.add('assign', [graph.add('add', [decayed, feed(value([0]))])], { name: 'average' });
    });
    for (let step = 0; step < 60; step++) run();
    expect([...engine.read('average')].map(Math.sign)).toEqual([0, 0, 1, NaN]);
  }));
