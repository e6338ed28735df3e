// Loops that are not plain supervised learning.
import * as tf from '@tensorflow/tfjs';
import {
  assign,
  defineGraph,
  defineHook,
  FeedFnHook,
  feedable,
  group,
  MonitoredSession,
  optimizers,
  placeholder,
  random,
  stopGradient,
  variable,
} from 'hookstep';
import { expect, test } from 'vitest';

const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

test('a GAN with two optimizers moves its samples to the real mean, one global step to a run', async () => {
  const graph = defineGraph({}, () => {
    const shift = variable('generator/shift', () => tf.scalar(0));
    const critic = tf.layers.dense({ units: 1, name: 'critic' });
    const fake = random.normal([64, 1]).add(shift);
    const [onReal, onFake] = [critic.apply(random.normal([64, 1]).add(3)), critic.apply(fake)];
    const costOf = (logits, label) => tf.losses.sigmoidCrossEntropy(tf.fill(logits.shape, label), logits);
    const trainCritic = optimizers
      .sgd({ learningRate: 0.2 })
      .minimize(costOf(onReal, 1).add(costOf(onFake, 0)), { variables: critic.weights });
    const trainGenerator = optimizers.sgd({ learningRate: 0.05 }).minimize(costOf(onFake, 1), { variables: [shift] });
    return { trainCritic, trainGenerator };
  });

  await MonitoredSession.use({ graph }, async (session) => {
    await session.run(graph.outputs.trainCritic);
    expect(await session.run('generator/shift')).toBe(0);
    for (let step = 1; step < 1500; step++) await session.run(graph.outputs);
    expect(session.globalStep).toBe(1500);
    expect(Math.abs((await session.run('generator/shift')) - 3)).toBeLessThan(0.2);
  });
});

test('a VAE samples afresh inside each step, repeats with its seed, and learns', async () => {
  const x = Array.from({ length: 32 }, (_, row) => [3, -2, 1, 2].map((scale) => scale * Math.sin(row)));
  const graph = defineGraph({ x: placeholder([null, 4]) }, ({ x }) => {
    const [centre, logVariance] = tf.split(tf.layers.dense({ units: 4 }).apply(x), 2, 1);
    const noise = random.normal(centre.shape);
    const rebuilt = tf.layers.dense({ units: 4 }).apply(centre.add(noise.mul(logVariance.mul(0.5).exp())));
    const divergence = centre.square().add(logVariance.exp()).sub(logVariance).sub(1).sum(1).mean().mul(0.5);
    const loss = rebuilt
      .sub(x)
      .square()
      .sum(1)
      .mean()
      .add(divergence.mul(feedable('beta', tf.scalar(1))));
    return { noise, loss, train: optimizers.adam({ learningRate: 0.03 }).minimize(loss) };
  });
  const warmUp = new FeedFnHook({ feedFn: ({ globalStep }) => ({ beta: Math.min(1, globalStep / 50) }) });
  const stepsWith = (seed, count) =>
    MonitoredSession.use({ graph, seed, hooks: [warmUp] }, async (session) => {
      const steps = [];
      while (steps.length < count) steps.push(await session.run(graph.outputs, { x }));
      return steps;
    });

  const steps = await stepsWith(1, 300);
  expect(new Set(steps.map(({ noise }) => noise.data[0])).size).toBe(300);
  expect(mean(steps.slice(-20).map(({ loss }) => loss))).toBeLessThan(steps[0].loss / 3);
  expect(await stepsWith(1, 3)).toEqual(steps.slice(0, 3));
  expect((await stepsWith(2, 1))[0].noise).not.toEqual(steps[0].noise);
});

test('a hook copies the online network into the target network, and values follow the Bellman equation', async () => {
  // Three states in a chain, with a reward of 1 on leaving the last. The next state of the last is all zeros.
  const states = tf.eye(3).arraySync();
  const feeds = { state: states, next: [states[1], states[2], [0, 0, 0]], reward: [[0], [0], [1]] };
  const inputs = { state: placeholder([3, 3]), next: placeholder([3, 3]), reward: placeholder([3, 1]) };
  const graph = defineGraph(inputs, ({ state, next, reward }) => {
    const online = variable('online', () => tf.zeros([3, 1]));
    const target = variable('target', () => tf.zeros([3, 1]), { trainable: false });
    const wanted = stopGradient(reward.add(next.matMul(target).mul(0.5)));
    const train = optimizers.sgd({ learningRate: 0.25 }).minimize(state.matMul(online).sub(wanted).square().sum());
    return { train, synchronise: group(assign(target, online)) };
  });
  const targets = [];
  const copier = defineHook({
    every: { steps: 20 },
    async betweenRuns({ session }) {
      await session.run(graph.outputs.synchronise);
      expect(session.getVariable('target')).toEqual(session.getVariable('online'));
      targets.push([...session.getVariable('target').data].map((value) => Number(value.toFixed(3))));
    },
  });

  await MonitoredSession.use({ graph, hooks: [copier] }, async (session) => {
    while (session.globalStep < 60) await session.run(graph.outputs.train, feeds);
  });
  // The reward travels back one state with each copy, and not between copies.
  expect(targets).toEqual([
    [0, 0, 1],
    [0, 0.5, 1],
    [0.25, 0.5, 1],
  ]);
});
