import * as tf from '@tensorflow/tfjs';
import { describe, expect, test } from 'vitest';
import { currentTrace } from '../../src/trace/current-trace.js';
import { random, variable } from '../../src/trace/index.js';
import { namesIn, traceOnce } from './harness.js';

const initialOf = (fn, name, seed) => traceOnce(fn).variables.get(name).initialValue(seed).toArray();

describe('initial values', () => {
  const dense = () => tf.layers.dense({ units: 2 });

  test.each([
    ['dense/kernel', ({ x }) => dense().apply(x)],
    ['lstm/recurrent_kernel', ({ x }) => tf.layers.lstm({ units: 2 }).apply(x.expandDims(2))],
    ['w', () => variable('w', () => tf.randomNormal([3]))],
    ['w', () => variable('w', () => random.truncatedNormal([3]))],
    ['w', () => variable('w', () => tf.scalar(Math.random()))],
    ['variable', () => tf.variable(tf.randomUniform([3]).mul(0.1))],
    [
      'dense/kernel',
      ({ x }) => tf.layers.dense({ units: 1, useBias: false, weights: [tf.randomNormal([3, 1])] }).apply(x),
    ],
  ])('of %s depend on the seed alone: %s', (name, fn) => {
    const [zero, zeroAgain, one, oneAgain] = [0, 0, 1, 1].map((seed) => initialOf(fn, name, seed));
    expect([zeroAgain, oneAgain]).toEqual([zero, one]);
    expect(one).not.toEqual(zero);
  });

  test('differ between layers, and do not depend on what else is built', () => {
    const head = ({ x }) => tf.layers.dense({ units: 2, name: 'head' }).apply(x);
    const both = (inputs) => [dense().apply(inputs.x), head(inputs)];
    expect(initialOf(both, 'head/kernel', 3)).toEqual(initialOf(head, 'head/kernel', 3));
    expect(initialOf(both, 'dense/kernel', 3)).not.toEqual(initialOf(both, 'head/kernel', 3));
  });

  test("are not computed for a layer until they are asked for, and keep an initializer's own seed", () => {
    const seeded = tf.initializers.randomNormal({ seed: 9 });
    let runs = 0;
    const counting = Object.assign(Object.create(seeded), {
      apply: (...args) => ++runs && seeded.apply(...args),
    });
    const { variables } = traceOnce(({ x }) => tf.layers.dense({ units: 1, kernelInitializer: counting }).apply(x));
    expect(runs).toBe(0);
    expect(variables.get('dense/kernel').initialValue(4).toArray()).toEqual(seeded.apply([3, 1]).arraySync());
  });

  test('see what their closure held when the variable was made', () => {
    const fn = () => {
      let mean = 0;
      for (const name of ['a', 'b']) {
        variable(name, () => tf.randomNormal([], mean, 0.01));
        mean += 100;
      }
    };
    expect(['a', 'b'].map((name) => initialOf(fn, name, 5))).toEqual([expect.closeTo(0, 0), expect.closeTo(100, 0)]);
  });

  test('may copy another variable', () => {
    const fn = () => {
      const w = variable('w', () => tf.randomNormal([2]));
      variable('shadow', () => w.clone(), { trainable: false });
      const info = { name: 'slot', shape: [2], dtype: 'float32', role: 'optimizer', trainable: false };
      currentTrace('test').stateVariable(info, { copyOf: 'w' });
      currentTrace('test').stateVariable({ ...info, name: 'filled' }, 0.5);
    };
    const [w, ...others] = ['w', 'shadow', 'slot', 'filled'].map((name) => initialOf(fn, name, 7));
    expect(others).toEqual([w, w, [0.5, 0.5]]);
  });

  test('tf.variable may repeat its name in a later trace, and unnamed ones are numbered if they are used', () => {
    const outside = tf.variable(tf.scalar(1));
    const fn = () => {
      tf.train.adam();
      return outside.add(tf.variable(tf.scalar(2))).add(tf.variable(tf.scalar(3), true, 'given'));
    };
    expect(namesIn(traceOnce(fn))).toEqual(['variable', 'variable_1', 'given']);
  });
});

describe('a live variable', () => {
  function owning(value) {
    const owner = {
      version: 0,
      reads: 0,
      value,
      read: () => ++owner.reads && Float32Array.of(owner.value),
      write: (_name, data) => owner.step(data[0]),
      step: (next) => Object.assign(owner, { value: next, version: owner.version + 1 }),
    };
    return owner;
  }
  function outsideLayer() {
    const layer = tf.layers.dense({ units: 1, useBias: false });
    const { variables } = traceOnce(({ x }) => layer.apply(x.sum(1, true)));
    const shown = () => tf.tidy(() => layer.apply(tf.ones([1, 1])).dataSync()[0]);
    return { layer, shown, kernel: variables.get('dense/kernel') };
  }

  test('is fetched only when it is read, and leaks nothing', () => {
    const { kernel, shown } = outsideLayer();
    const owner = owning(1);
    kernel.live.bind(owner);
    const before = tf.memory();
    for (const value of [2, 3, 4]) owner.step(value);
    expect([owner.reads, shown(), shown(), owner.reads]).toEqual([0, 4, 4, 1]);
    owner.step(5);
    expect([shown(), tf.memory()]).toEqual([5, before]);
  });

  test('passes an assignment on, and leaves an earlier copy alone', () => {
    const { layer, kernel, shown } = outsideLayer();
    const owner = owning(1);
    kernel.live.bind(owner);
    const copy = layer.getWeights()[0].clone();
    layer.setWeights([tf.tensor([[7]])]);
    expect([owner.value, shown(), copy.arraySync()]).toEqual([7, 7, [[1]]]);
  });

  test('holds the last value after release, and starts the next session from it', () => {
    const { kernel, shown } = outsideLayer();
    const owner = owning(1);
    const binding = kernel.live.bind(owner);
    owner.step(2);
    binding.release();
    owner.step(3);
    binding.release();
    expect([shown(), kernel.initialValue(9).toArray()]).toEqual([2, [[2]]]);
  });

  test('shows its newest owner, and hands on what that one trained', () => {
    const { kernel, shown } = outsideLayer();
    const [first, onlooker, trainer] = [owning(1), owning(2), owning(3)];
    kernel.live.bind(first);
    const looking = kernel.live.bind(onlooker);
    expect(shown()).toBe(2);
    looking.release();
    expect([shown(), first.value]).toEqual([1, 1]);
    const training = kernel.live.bind(trainer);
    trainer.step(4);
    training.release();
    expect([shown(), first.value]).toEqual([4, 4]);
  });

  test('that a trace built takes its initial value from the seed, unless it was read first', () => {
    const [unseen, seen] = [outsideLayer(), outsideLayer()];
    const shown = seen.shown();
    expect(unseen.kernel.initialValue(1).data[0]).not.toBe(shown);
    expect([unseen.kernel.initialValue(0).data[0], seen.kernel.initialValue(1).data[0]]).toEqual([shown, shown]);
  });

  test('can be disposed while it is bound', () => {
    const { numTensors } = tf.memory();
    const { layer, kernel } = outsideLayer();
    const binding = kernel.live.bind(owning(1));
    layer.dispose();
    binding.release();
    expect(tf.memory().numTensors).toBe(numTensors);
    expect(() => kernel.initialValue(0)).toThrow(/has been disposed/);
  });
});
