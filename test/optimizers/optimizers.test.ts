import * as tf from '@tensorflow/tfjs';
import { defineGraph, feedable, MonitoredSession, optimizers, placeholder, variable } from 'hookstep';
import { describe, expect, test } from 'vitest';

const { accumulateGradients, adam, averageWeights, chain, sgd } = optimizers;
const closeTo = (values) => values.map((value) => expect.closeTo(value, 5));

/** Trains `w`, from zeros, on a loss whose gradient is whatever is fed. Gives `read` after each step. */
function descend(optimizer, gradients, read = 'w') {
  const graph = defineGraph({ g: placeholder([2]) }, ({ g }) =>
    optimizer.minimize(
      variable('w', () => tf.zeros([2]))
        .mul(g)
        .sum(),
    ),
  );
  return MonitoredSession.use({ graph }, async (session) => {
    const seen = [];
    for (const g of gradients) {
      await session.run(graph.outputs, { g });
      seen.push(session.rawSession.getVariable(read).toArray());
    }
    return seen;
  });
}

describe('parts', () => {
  const plain = sgd({ learningRate: 1 });
  test.each([
    ['clipByGlobalNorm', [-0.6, -0.8]],
    ['clipByNorm', [-0.6, -0.8]],
    ['clipByValue', [-1, -1]],
  ])('%s limits a large gradient and leaves a small one', async (part, expected) => {
    const clipped = chain(optimizers[part](1), plain);
    expect(await descend(clipped, [[3, 4]])).toEqual([closeTo(expected)]);
    expect(await descend(clipped, [[0.25, 0]])).toEqual([closeTo([-0.25, 0])]);
  });

  test('accumulation equals a step on the mean gradient, slots and counters included', async () => {
    const accumulated = await descend(chain(accumulateGradients(2), adam()), [
      [1, 2],
      [3, -4],
      [5, 0],
      [-1, 8],
    ]);
    const [first, second] = await descend(adam(), [
      [2, -1],
      [2, 4],
    ]);
    expect(accumulated).toEqual([[0, 0], first, first, second]);
  });

  test('averaging starts from the first update, and its decay warms up', async () => {
    const averages = await descend(
      chain(plain, averageWeights({ decay: 0.28 })),
      [
        [4, 0],
        [4, 8],
        [0, 0],
      ],
      'w/average',
    );
    expect(averages).toEqual([closeTo([-4, 0]), closeTo([-7, -6]), closeTo([-7.72, -7.44])]);
  });

  test('flushing applies a partial window once, and takes no step', async () => {
    const learningRate = optimizers.polynomialDecay({ initialLearningRate: 1, decaySteps: 2, endLearningRate: 0 });
    const graph = defineGraph({ g: placeholder([2]) }, ({ g }) =>
      chain(accumulateGradients(4), sgd({ learningRate })).minimize(
        variable('w', () => tf.zeros([2]))
          .mul(g)
          .sum(),
      ),
    );
    await MonitoredSession.use({ graph }, async (session) => {
      const flushed = async () => (await session.run('sgd/flush').then(() => session.run('w'))).toArray();
      expect(await flushed()).toEqual([0, 0]);
      await session.run(graph.outputs, { g: [2, 0] });
      await session.run(graph.outputs, { g: [6, 4] });
      // The mean gradient, at the rate of the second step.
      expect(await flushed()).toEqual([-2, -1]);
      expect([await flushed(), session.globalStep]).toEqual([[-2, -1], 2]);
    });
  });

  test('settings name the rule, its rate and its parts, with defaults filled in', () => {
    const learningRate = optimizers.warmUp({ steps: 5, learningRate: 0.1 });
    expect(chain(accumulateGradients(2), sgd({ learningRate }), averageWeights()).settings).toEqual({
      optimizer: 'sgd',
      learningRate: 'warmUp({ steps: 5, learningRate: 0.1 })',
      momentum: 0,
      nesterov: false,
      lazy: false,
      parts: 'accumulateGradients(2), averageWeights(0.99)',
    });
  });

  test('a chain has one optimizer, and each part must be on the correct side of it', () => {
    expect(() => chain(averageWeights())).toThrow(/exactly one optimizer/);
    expect(() => chain(plain, optimizers.clipByNorm(1))).toThrow(/clipByNorm belongs before the optimizer/);
    expect(() => adam({ learning_rate: 1 })).toThrow(/Did you mean "learningRate"/);
  });
});

describe('embeddings', () => {
  /** The table after two batches with repeated ids, looked up by `gather` or by a product with one-hot rows. */
  async function tableAfter(optimizer, isSparse, read = 'table') {
    const graph = defineGraph({ ids: placeholder([3], { dtype: 'int32' }) }, ({ ids }) => {
      const table = variable('table', () => tf.range(1, 11).reshape([5, 2]));
      const lookUp = (some) => (isSparse ? tf.gather(table, some) : tf.oneHot(some, 5).toFloat().matMul(table));
      return optimizer.minimize(
        lookUp(ids)
          .square()
          .sum()
          .add(lookUp(ids.slice(0, 1)).sum()),
      );
    });
    return MonitoredSession.use({ graph }, async (session) => {
      for (const ids of [
        [0, 0, 1],
        [1, 3, 1],
      ])
        await session.run(graph.outputs, { ids });
      return [...session.rawSession.getVariable(read).data];
    });
  }

  test.each([
    ['sgd', sgd()],
    ['adagrad', optimizers.adagrad({ learningRate: 0.1 })],
    ['adam', adam({ learningRate: 0.1 })],
    ['clipped sgd', chain(optimizers.clipByGlobalNorm(1), sgd({ learningRate: 1 }))],
    ['averaged sgd', chain(sgd(), averageWeights({ decay: 0.5 })), 'table/average'],
  ])('%s gives a row-sparse gradient the result of the dense one', async (_, optimizer, read) => {
    expect(await tableAfter(optimizer, true, read)).toEqual(closeTo(await tableAfter(optimizer, false, read)));
  });

  test('lazy Adam leaves a row where its last batch left it', async () => {
    const [lazy] = await tableAfter(optimizers.lazyAdam({ learningRate: 0.1 }), true);
    const [eager] = await tableAfter(adam({ learningRate: 0.1 }), true);
    expect(lazy).toBeCloseTo(0.9, 5);
    expect(eager).toBeLessThan(0.85);
  });
});

describe('the learning rate', () => {
  function ratesAt(learningRate, steps, act = () => {}) {
    const graph = defineGraph({}, () =>
      sgd({ learningRate: learningRate() }).minimize(variable('w', () => tf.scalar(1)).square()),
    );
    return MonitoredSession.use({ graph }, async ({ rawSession }) => {
      const rates = [];
      for (const step of steps) {
        rawSession.setVariable('global_step', step);
        rates.push(await rawSession.run(graph.outputs.learningRate, act(rawSession, step)));
      }
      return rates;
    });
  }
  const decay = { initialLearningRate: 1, decaySteps: 10 };

  test.each([
    ['exponentialDecay', { ...decay, decayRate: 0.25 }, [1, 0.5, 0.25, 0.0625]],
    ['exponentialDecay', { ...decay, decayRate: 0.25, staircase: true }, [1, 1, 0.25, 0.0625]],
    ['cosineDecay', { ...decay, alpha: 0.2 }, [1, 0.6, 0.2, 0.2]],
    ['polynomialDecay', { ...decay, endLearningRate: 0.2, power: 2 }, [1, 0.4, 0.2, 0.2]],
    ['piecewiseConstant', { boundaries: [5, 10], values: [1, 0.5, 0.1] }, [1, 1, 0.5, 0.1]],
    ['warmUp', { steps: 10, learningRate: optimizers.cosineDecay({ ...decay, decaySteps: 20 }) }, [0.1, 0.6, 1, 0.5]],
  ])('%s %j', async (name, options, expected) => {
    expect(await ratesAt(() => optimizers[name](options), [0, 5, 10, 20])).toEqual(closeTo(expected));
  });

  test('a schedule sees steps past 2³¹', async () => {
    const schedule = optimizers.piecewiseConstant({ boundaries: [2 ** 31], values: [1, 0.5] });
    expect(await ratesAt(() => schedule, [2 ** 32 + 1])).toEqual([0.5]);
  });

  test('a schedule counts from its start, and a stored factor scales it', async () => {
    const act = (session, step) => {
      session.setVariable('sgd/schedule_start', 100);
      if (step === 105) session.setVariable('sgd/learning_rate', -0.5);
    };
    expect(await ratesAt(() => optimizers.cosineDecay(decay), [100, 105], act)).toEqual(closeTo([1, 0.25]));
  });

  test('can be fed, and set permanently', async () => {
    const act = (session, step) => (step === 1 ? { rate: 0.25 } : step === 2 ? session.setLearningRate(0) : undefined);
    expect(await ratesAt(() => feedable('rate', 0.5), [0, 1, 2, 3], act)).toEqual([0.5, 0.25, 0, 0]);
  });
});

test('two optimizers in one run advance the step once, and advanceStep: false not at all', async () => {
  const graph = defineGraph({}, () => {
    const lossOf = (name) => variable(name, () => tf.scalar(1)).square();
    return [
      sgd().minimize(lossOf('a')),
      sgd().minimize(lossOf('b')),
      sgd().minimize(lossOf('c'), { advanceStep: false }),
    ];
  });
  await MonitoredSession.use({ graph }, async (session) => {
    await session.run(graph.outputs);
    await session.run(graph.outputs[2]);
    expect(session.globalStep).toBe(1);
    expect(await session.run(['a', 'b', 'c'])).toEqual(closeTo([0.98, 0.98, 0.9604]));
  });
});

test('a loss that is not a scalar is refused with its shape', () => {
  expect(() => defineGraph({}, () => sgd().minimize(variable('w', () => tf.ones([3]))))).toThrow(/scalar loss.*\[3\]/);
});

test('a loss may be any tensor of one element', async () => {
  const graph = defineGraph({}, () =>
    optimizers.sgd({ learningRate: 0.25 }).minimize(variable('w', () => tf.ones([1])).square()),
  );
  const weight = await MonitoredSession.use({ graph }, (session) =>
    session.run(graph.outputs).then(() => session.run('w')),
  );
  expect(weight.toArray()).toEqual([0.5]);
});

test('a repeated part, and a schedule that computes in JavaScript, are refused with a remedy', () => {
  const { accumulateGradients, chain, sgd } = optimizers;
  expect(() => chain(accumulateGradients(2), chain(accumulateGradients(2), sgd()))).toThrow(
    /accumulateGradients twice/,
  );
  const optimizer = sgd({ learningRate: (step) => 0.5 ** step });
  expect(() => defineGraph({}, () => optimizer.minimize(variable('w', () => tf.scalar(1)).square()))).toThrow(
    /call session.setLearningRate/,
  );
});
