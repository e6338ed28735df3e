import * as tf from '@tensorflow/tfjs';
import { describe, expect, test } from 'vitest';
import { printGraph } from '../../src/graph/print.js';
import { assignAdd, globalStep, named, variable } from '../../src/trace/index.js';
import { floats, gradientsOf, start, traceOnce, valueFrom } from './harness.js';

/** Resolves what `fn` held on its first run in a trace for `size` rows, and prints it beside what it held there. */
function followed(fn, size = 5) {
  const held = [];
  const { traced } = traceOnce(({ x }) => fn(x, (handle) => held.push(handle) && handle));
  const later = traced.trace({ x: floats(size, 3) });
  return [held[0], held.at(-1)].map((handle) => printGraph([later.resolve(handle).node]));
}

describe('a handle is found in a later trace', () => {
  const byRows = (x) => tf.addN(tf.unstack(x));

  test.each([
    ['by its name', (x, hold) => void named('total', hold(byRows(x)))],
    ['by its path', (x, hold) => ({ nested: [{ total: hold(byRows(x)) }] })],
    ['by its position', (x, hold) => void [x.mul(2), hold(x.mul(3)), x.mul(4)]],
    ['by its position, with a constant that follows the batch', (x, hold) => void hold(x.sum().div(x.shape[0]))],
    ['by its position, as an update op', (_, hold) => void hold(assignAdd(globalStep(), 1))],
    [
      'by its position, as a gradient',
      (x, hold) => void hold(gradientsOf(tf.layers.dense({ units: 2 }).apply(x).mean())['dense/bias']),
    ],
  ])('%s', (_, fn) => {
    for (const size of [1, 5]) {
      const [found, own] = followed(fn, size);
      expect(found).toBe(own);
    }
  });

  test.each([
    ['other ops lead to it', (x, hold) => void hold(byRows(x))],
    ['a look-alike comes and goes', (x, hold) => void [x.shape[0] > 2 && x.mul(2), hold(x.mul(3))]],
    [
      'a loop goes on for longer',
      (x, hold) => void hold(Array.from({ length: x.shape[0] }).reduce((y) => y.tanh(), x)),
    ],
  ])('but never by a guess, when %s', (_, fn) => {
    expect(() => followed(fn)).toThrow(/named\('someName', tensor\)/);
  });

  test('as a variable, whether it was built inside or outside', () => {
    const outside = tf.variable(tf.scalar(1), true, 'scale_from_outside');
    const { traced, trace } = traceOnce(({ x }) => {
      const layer = tf.layers.dense({ units: 1 });
      layer.apply(x.mul(outside));
      return [layer.weights[0], layer.getWeights()[1], globalStep()];
    });
    const later = traced.trace({ x: floats(5, 3) });
    expect([...trace.outputs, outside].map((handle) => later.resolve(handle).variable)).toEqual([
      'dense/kernel',
      'dense/bias',
      'global_step',
      'scale_from_outside',
    ]);
  });

  test('but not if it belongs to another graph, or to none', () => {
    const [ours, theirs] = [1, 2].map(() => traceOnce(({ x }) => [x.sum(), variable('w', () => tf.scalar(1))]).trace);
    expect(() => ours.resolve(theirs.outputs[0])).toThrow(/belongs to another graph/);
    expect(() => ours.resolve(theirs.outputs[1])).toThrow(/"w" cannot be fetched/);
    expect(() => ours.resolve(tf.scalar(1))).toThrow(/not made by the graph/);
  });
});

describe('an extension', () => {
  const fn = ({ x }) => {
    const hidden = named('hidden', x.mul(variable('w', () => tf.scalar(2))));
    return { loss: hidden.square().sum() };
  };

  test('gets the inputs, the outputs and what was named, runs once, and can differentiate', async () => {
    const { trace, run } = await start(fn, { x: valueFrom([1, 3]) });
    const extension = ({ x, hidden, loss }) => ({ sum: hidden.add(x), gradient: gradientsOf(loss).w });
    const added = trace.extend(extension);
    expect(trace.extend(extension)).toBe(added);
    expect([await run(added.sum), await run(added.gradient)]).toEqual([[3, 9], 40]);
  });

  test('runs on a later trace when one of its handles is wanted there, and may keep state', () => {
    const { traced, trace, variables } = traceOnce(fn);
    const added = trace.extend(({ hidden }) => hidden.add(variable('offset', () => tf.randomNormal([]))));
    expect(traced.trace({ x: floats(7, 3) }).resolve(added).node.shape).toEqual([7, 3]);
    const [zero, one] = [0, 1].map((seed) => variables.get('offset').initialValue(seed).data[0]);
    expect(one).not.toBe(zero);
  });

  test('may not use a tensor that it was not given', () => {
    let hidden;
    const { trace } = traceOnce(({ x }) => {
      hidden ??= x.tanh();
    });
    expect(() => trace.extend(() => hidden.sum())).toThrow(/use only the tensors that it gives you/);
  });
});
