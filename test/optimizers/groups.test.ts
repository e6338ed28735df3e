import * as tf from '@tensorflow/tfjs';
import { defineGraph, MonitoredSession, optimizers, trainableVariables, variable } from 'hookstep';
import { fit } from 'hookstep/keras';
import { describe, expect, test } from 'vitest';

const { chain, clipByGlobalNorm, groups } = optimizers;
const sgd = (learningRate) => optimizers.sgd({ learningRate });
const closeTo = (values) => values.map((value) => expect.closeTo(value, 6));

/** Trains `body` and `head` from 1, with the gradients 3 and 4. Gives how far each moved in each step. */
function moves(optimizer, beforeSteps = [() => {}]) {
  const graph = defineGraph({}, () => {
    const [body, head] = [variable('body', () => tf.ones([1])), variable('head', () => tf.scalar(1))];
    return optimizer.minimize(body.mul(3).add(head.mul(4)).sum());
  });
  return MonitoredSession.use({ graph, threads: 1 }, async (session) => {
    const { rawSession } = session;
    const read = () => [rawSession.getVariable('body').data[0], rawSession.getVariable('head')];
    const moved = [];
    for (const prepare of beforeSteps) {
      prepare(rawSession);
      const before = read();
      await session.run(graph.outputs);
      moved.push(read().map((value, index) => before[index] - value));
    }
    return moved;
  });
}
const two = (first, second, match = /^body/) => groups([{ match, optimizer: first }, { optimizer: second }]);
const plainStep = () => {};
const setRate = (rate) => (session) => session.setLearningRate(rate);

describe('optimizers.groups', () => {
  test.each([/^body/g, ({ name }) => name === 'body', ({ shape }) => shape.length > 0])(
    'a global clip spans the groups that %s makes',
    async (match) => {
      expect(await moves(chain(clipByGlobalNorm(1), two(sgd(0.1), sgd(1), match)))).toEqual([closeTo([0.06, 0.8])]);
    },
  );

  test('each group follows its own rule and clip, as it would alone', async () => {
    const decayed = optimizers.adamw({ learningRate: 0.1, weightDecay: 0.5 });
    const clipped = chain(optimizers.clipByNorm(2), optimizers.momentum({ learningRate: 0.1 }));
    const steps = [plainStep, plainStep, plainStep];
    const [bodies, heads] = [await moves(decayed, steps), await moves(clipped, steps)];
    expect(await moves(two(decayed, clipped), steps)).toEqual(bodies.map(([body], step) => [body, heads[step][1]]));
    expect(bodies[0][0]).toBeCloseTo(0.1 + 0.1 * 0.5, 5);
  });

  test('the first matching group wins, wherever the catch-all group is listed', async () => {
    const list = [{ optimizer: sgd(9) }, { match: /body/, optimizer: sgd(0.1) }, { match: /d/, optimizer: sgd(0.01) }];
    expect(await moves(groups(list))).toEqual([closeTo([0.3, 0.04])]);
  });

  test("a rate that is set is the first group's, and the others keep their ratio", async () => {
    expect(await moves(two(sgd(0.1), sgd(1)), [setRate(0.005)])).toEqual([closeTo([0.015, 0.2])]);
    expect(await moves(two(sgd(0), sgd(0.1)), [setRate(0.01)])).toEqual([closeTo([0.03, 0.4])]);
    // The first schedule goes on towards 0, which must not make the ratio grow.
    const decay = optimizers.piecewiseConstant({ boundaries: [0], values: [0.1, 1e-9] });
    const [, ...later] = await moves(two(sgd(decay), sgd(0.2)), [plainStep, setRate(0.01), plainStep]);
    expect(later).toEqual([closeTo([0.03, 0.08]), closeTo([0.03, 0.08])]);
  });

  test('it works in fit, also while a whole group is frozen', async () => {
    const layer = (name, more) =>
      tf.layers.dense({ name, units: 1, useBias: false, kernelInitializer: 'ones', ...more });
    const train = async (trainable) => {
      const model = tf.sequential({ layers: [layer('body', { inputShape: [1], trainable }), layer('head')] });
      model.compile({ optimizer: 'sgd', loss: 'meanSquaredError' });
      await fit(model, [[1]], [[0]], { optimizer: two(sgd(0.01), sgd(0.1)), verbose: 0, threads: 1 });
      return model.layers.map((each) => each.getWeights()[0].dataSync()[0]);
    };
    expect([await train(true), await train(false)]).toEqual([closeTo([0.98, 0.8]), closeTo([1, 0.8])]);
  });

  test('its settings show every group', () => {
    const variants = [
      two(sgd(1), sgd(2)),
      two(sgd(1), sgd(3)),
      two(sgd(1), sgd(2), /b/),
      two(sgd(1), optimizers.adam({ learningRate: 2 })),
    ];
    expect(new Set(variants.map(({ settings }) => JSON.stringify(settings))).size).toBe(4);
  });

  test.each([
    [() => two(sgd(1), sgd(1), /^tail/), /\/\^tail\/ matches no variable. The variables are "body".*"head"/],
    [() => groups([{ match: /body/, optimizer: sgd(1) }]), /no group matches "head"/],
    [() => groups([{ optimizer: sgd(1) }, { optimizer: sgd(1) }]), /only one group/],
    [() => two(sgd(1), sgd(1), 'body'), /"match" must be a regular expression/],
    [() => two(sgd(1), chain(sgd(1), optimizers.averageWeights())), /group 2 has averageWeights/],
  ])('a mistake gives a clear error: %s', async (make, message) => {
    await expect((async () => moves(make()))()).rejects.toThrow(message);
  });
});

test('trainableVariables lists what is not frozen, under stable names', () => {
  let names;
  defineGraph({}, () => {
    const hidden = tf.layers.dense({ units: 1, trainable: false }).apply(tf.ones([1, 1]));
    const loss = tf.layers.dense({ units: 1 }).apply(hidden).sum();
    const trainOp = sgd(1).minimize(loss, { variables: trainableVariables(/bias/) });
    names = [trainableVariables().map(({ name }) => name), Object.keys(trainOp.gradients)];
    return trainOp;
  }).outputs;
  expect(names).toEqual([['dense_1/kernel', 'dense_1/bias'], ['dense_1/bias']]);
});

test("oneCycle gives the rates of PyTorch's OneCycleLR, and then stays at the end rate", () => {
  const anneal = (from, to, share) => to + ((from - to) * (1 + Math.cos(Math.PI * Math.min(share, 1)))) / 2;
  const schedule = optimizers.oneCycle({ maxLearningRate: 1, steps: 20 });
  for (let step = 0; step < 23; step++) {
    const expected = step <= 5 ? anneal(0.04, 1, step / 5) : anneal(1, 4e-6, (step - 5) / 14);
    expect(tf.tidy(() => schedule(tf.scalar(step)).arraySync()) / expected).toBeCloseTo(1, 4);
  }
});
