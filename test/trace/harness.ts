// Runs a trace on the reference engine, with no session in between.
import { readFileSync } from 'node:fs';
import * as tf from '@tensorflow/tfjs';
import { expect } from 'vitest';
import { createEngine } from '../../src/engines/create-engine.js';
import { RANDOM_KEY_INPUT, randomKey } from '../../src/graph/random.js';
import { Value } from '../../src/runtime/value.js';
import { currentTrace } from '../../src/trace/current-trace.js';
import { TracedFunction } from '../../src/trace/traced-function.js';

export const floats = (...shape) => ({ shape, dtype: 'float32' });

export function valueFrom(nested, dtype = 'float32') {
  const tensor = tf.tensor(nested, undefined, dtype);
  const value = new Value(tensor.shape, dtype, tensor.dataSync());
  tensor.dispose();
  return value;
}

export const namesIn = ({ variables }) => variables.list().flatMap(({ name }) => (name === 'global_step' ? [] : name));

export function traceOnce(fn, types = { x: floats(2, 3) }, options = {}) {
  const traced = new TracedFunction(fn, options);
  return { traced, variables: traced.variables, trace: traced.trace(types) };
}

/** The gradients as tensors, by variable name. */
export function gradientsOf(loss, variables?) {
  const context = currentTrace('gradientsOf');
  const gradients = [...context.gradients(loss, variables)];
  return Object.fromEntries(gradients.map(([name, node]) => [name, context.tensorOf(node)]));
}

/** Traces `fn` for these inputs. `run(handle)` is one step, and gives nested numbers. */
export async function start(fn, batch = {}, { seed = 0, ...options } = {}) {
  const { traced, variables, trace } = traceOnce(fn, batch, options);
  const engine = await createEngine('tfjs', {});
  for (const variable of variables.list()) engine.write(variable.name, variable.initialValue(seed));
  let step = 0;
  const read = (name) => new Value(variables.get(name).shape, 'float32', engine.read(name)).toArray();
  const run = async (handle, feeds = {}) => {
    const { node, variable } = trace.resolve(handle);
    if (variable) return read(variable);
    const program = await engine.compile([node]);
    const key = new Value([2], 'int32', randomKey(seed, step++));
    const all = { ...Object.fromEntries(trace.feedables), ...batch, ...feeds, [RANDOM_KEY_INPUT]: key };
    program.run(program.inputs.map(({ attrs }) => all[attrs.name]));
    return new Value(node.shape, node.dtype, program.read(node)).toArray();
  };
  return { traced, variables, trace, outputs: trace.outputs, run, read };
}

export function closeTo(expected, digits = 4) {
  const nested = expected instanceof tf.Tensor ? expected.arraySync() : expected;
  return Array.isArray(nested) ? nested.map((each) => closeTo(each, digits)) : expect.closeTo(nested, digits);
}

/** The error of tracing `fn`, and the text of the line of the calling file that it names. */
export function failureOf(fn, types?) {
  try {
    traceOnce(fn, types);
  } catch (error) {
    const [, file, line] = /\(at (?:file:\/\/)?(.+):(\d+):\d+\)$/.exec(error.message) ?? [];
    return { name: error.name, message: error.message, line: file && readFileSync(file, 'utf8').split('\n')[line - 1] };
  }
  throw new Error('The function was traced without an error.');
}
