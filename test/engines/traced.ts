// Runs a function of tensors both ways: traced and compiled, and as plain eager TF.js.
import * as tf from '@tensorflow/tfjs';
import { expect } from 'vitest';
import { toTensor, toValue } from '../../src/engines/tfjs/operations.js';
import { prune } from '../../src/graph/graph.js';
import { RANDOM_KEY_INPUT, randomKey } from '../../src/graph/random.js';
import { Value } from '../../src/runtime/value.js';
import { TracedFunction } from '../../src/trace/traced-function.js';
import { expectClose, integers, noise, withEngine } from './harness.js';

/** `fn` takes a tensor for each of `inputs`, and gives a tensor or a list of them. */
export function traceNodes(fn, inputs) {
  const traced = new TracedFunction((named) => [fn(...inputs.map((_, index) => named[`input${index}`]))].flat());
  const trace = traced.trace(
    Object.fromEntries(inputs.map(({ shape, dtype }, index) => [`input${index}`, { shape, dtype }])),
  );
  return { outputs: trace.outputs.map((handle) => trace.resolve(handle).node), variables: traced.variables };
}

export const hostCallsOf = (outputs) => [
  ...new Set(prune(outputs).flatMap(({ op, attrs }) => (op === 'hostCall' ? [attrs.kernel] : []))),
];

export function runCompiled(choice, fn, inputs) {
  const { outputs, variables } = traceNodes(fn, inputs);
  const feedFor = ({ attrs: { name } }) =>
    name === RANDOM_KEY_INPUT ? integers(randomKey(0)) : inputs[name.replace('input', '')];
  return withEngine(choice, async (engine) => {
    for (const variable of variables.list()) engine.write(variable.name, variable.initialValue(0));
    const program = await engine.compile(outputs);
    program.run(program.inputs.map(feedFor));
    return outputs.map((output) => new Value(output.shape, output.dtype, program.read(output)));
  });
}

export function runEagerly(fn, inputs) {
  let results = [];
  // Under test, TF.js mistakes the tensors that its own custom gradients save for a leak.
  tf.env().set('IS_TEST', false);
  try {
    tf.tidy(() => {
      results = [fn(...inputs.map(toTensor))].flat().map(toValue);
    });
  } finally {
    tf.env().set('IS_TEST', true);
  }
  return results;
}

export function expectSameValues(actual, expected, tolerance = 1e-4) {
  const types = (values) => values.map(({ shape, dtype }) => ({ shape, dtype }));
  expect(types(actual)).toEqual(types(expected));
  for (const [index, { data }] of expected.entries())
    expectClose(actual[index].data, data, `Result ${index}`, tolerance);
}

/** A scalar that depends on every element of every result, each with a different weight. */
export const scoreOf =
  (fn) =>
  (...tensors) =>
    tf.addN(
      [fn(...tensors)]
        .flat()
        .filter(({ dtype }) => dtype === 'float32')
        .map((result, index) => tf.sum(tf.mul(result, toTensor(noise(result.shape, 1000 + index))))),
    );

/** The score's gradient for each float input. */
export const gradientsOf =
  (fn) =>
  (...tensors) =>
    tf.grads(() => scoreOf(fn)(...tensors))(tensors.filter(({ dtype }) => dtype === 'float32'));

/** The same gradients by central differences. */
export function finiteDifferences(fn, inputs, step = 2 ** -7) {
  const scoreAt = (changed, index, shift) => {
    const moved = new Value(changed.shape, changed.dtype, changed.data.with(index, changed.data[index] + shift));
    return runEagerly(
      scoreOf(fn),
      inputs.map((input) => (input === changed ? moved : input)),
    )[0].data[0];
  };
  const slopes = (input) =>
    input.data.map((_, index) => (scoreAt(input, index, step) - scoreAt(input, index, -step)) / (2 * step));
  return inputs
    .filter(({ dtype }) => dtype === 'float32')
    .map((input) => new Value(input.shape, 'float32', slopes(input)));
}
