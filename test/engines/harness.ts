// Builds small graphs, runs them on an engine, and compares what comes out.
import fc from 'fast-check';
import { expect } from 'vitest';
import { createEngine } from '../../src/engines/create-engine.js';
import { Graph } from '../../src/graph/graph.js';
import { printGraph } from '../../src/graph/print.js';
import { uniformAt } from '../../src/graph/random.js';
import { ARRAY_OF, sizeOf, Value } from '../../src/runtime/value.js';

export const value = (elements, shape = [elements.length], dtype = 'float32') =>
  new Value(shape, dtype, ARRAY_OF[dtype].from(elements));

export const integers = (elements, shape?) => value(elements, shape, 'int32');

/** Floats in [-2, 2), integers in [-8, 8) or truth values. `seed` picks which. */
export function noise(shape, seed, dtype = 'float32') {
  const spread = { float32: (u) => 4 * u - 2, int32: (u) => Math.floor(16 * u) - 8, bool: Math.round }[dtype];
  const elements = Array.from({ length: sizeOf(shape) }, (_, index) => spread(uniformAt([seed, 0], 0, index)));
  return value(elements, shape, dtype);
}

/** Small whole numbers, so that every order of summing gives the same, exact result. */
export const whole = (shape, seed) => value(noise(shape, seed, 'int32').data, shape);

/** Lengths on both sides of a SIMD register's. */
export const length = fc.constantFrom(1, 2, 3, 4, 5, 7, 8, 9, 13);
export const shapes = (minLength = 0, maxLength = 3) => fc.array(length, { minLength, maxLength });
export const seed = fc.nat(2 ** 30);

/** A shape that broadcasts to `shape`. */
export const broadcastable = (shape) =>
  fc
    .tuple(fc.nat(shape.length), fc.tuple(...shape.map((full) => fc.constantFrom(full, full, 1))))
    .map(([dropped, lengths]) => lengths.slice(dropped));

export async function withEngine(choice, body) {
  const engine = await createEngine(choice);
  try {
    return await body(engine);
  } finally {
    engine.dispose();
  }
}

/** `build(graph, feed)` gives the outputs, and `feed(value)` makes an input that will hold the value. */
function define(build) {
  const graph = new Graph();
  const feeds = new Map();
  const feed = (given) => {
    const node = graph.input(`input${feeds.size}`, given);
    feeds.set(node, given);
    return node;
  };
  return { outputs: [build(graph, feed)].flat(), feeds };
}

/** Compiles the graph. `run` gives each output's elements. */
export async function compile(engine, build) {
  const { outputs, feeds } = define(build);
  const program = await engine.compile(outputs);
  const run = (given = program.inputs.map((input) => feeds.get(input))) => {
    program.run(given);
    return outputs.map((output) => program.read(output));
  };
  return { program, outputs, run };
}

export const evaluate = (choice, build) => withEngine(choice, async (engine) => (await compile(engine, build)).run());

/** NaN and the infinities must match exactly. The tolerance is relative above 1, and absolute below. */
export function expectClose(actual, expected, label = '', tolerance = 2e-5) {
  expect(actual.length, label).toBe(expected.length);
  const differs = (wanted, index) =>
    Number.isFinite(wanted)
      ? !(Math.abs(actual[index] - wanted) <= tolerance * Math.max(1, Math.abs(wanted)))
      : !Object.is(actual[index], wanted);
  const wrong = Array.from(expected).findIndex(differs);
  if (wrong >= 0) expect.fail(`Element ${wrong} is ${actual[wrong]}, not ${expected[wrong]}.\n${label}`);
}

/** Compares the engine with the reference engine. */
export async function expectAsReference(choice, build) {
  const [actual, expected] = [await evaluate(choice, build), await evaluate('tfjs', build)];
  for (const [index, output] of define(build).outputs.entries()) {
    expect(actual[index]).toBeInstanceOf(ARRAY_OF[output.dtype]);
    expectClose(actual[index], expected[index], printGraph([output]), output.dtype === 'float32' ? undefined : 0);
  }
}
