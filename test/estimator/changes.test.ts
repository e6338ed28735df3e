// An estimator follows what is changed between its calls and during them.
import * as tf from '@tensorflow/tfjs';
import { Dataset, defineHook, Estimator, loadPredictor, optimizers, trainAndEvaluate } from 'hookstep';
import { fit, LambdaCallback } from 'hookstep/keras';
import { describe, expect, test } from 'vitest';
import { scratchFolder } from '../support/folders.js';

const line = Dataset.fromArrays({ features: [[1], [2]], labels: [[2], [4]] }).batch(2);
const slopeOf = async (estimator) => (await estimator.getVariableValue('dense/kernel')).data[0];
const dense = (more = {}) => tf.layers.dense({ units: 1, useBias: false, kernelInitializer: 'zeros', ...more });

function estimatorOf(
  predict,
  { optimizer = () => optimizers.sgd({ learningRate: 0.05 }), modelDir = scratchFolder() } = {},
) {
  const modelFn = ({ features, labels, mode }) => {
    const predictions = predict(features);
    if (mode === 'predict') return { predictions };
    const loss = tf.losses.meanSquaredError(labels, predictions);
    return { loss, trainOp: optimizer().minimize(loss) };
  };
  return new Estimator({ modelDir, modelFn });
}

describe('a value that the model function reads', () => {
  const shifted = (state, options?) => estimatorOf((x) => dense().apply(x).add(state.shift), options);

  /** Three calls of two steps, with the shift raised after each. */
  async function slopeInCalls() {
    const state = { shift: 0 };
    const estimator = shifted(state);
    for (; state.shift < 3; state.shift++) await estimator.train(line.repeat(), { steps: 2 });
    return slopeOf(estimator);
  }

  test('takes effect in the next call of each kind', async () => {
    const state = { shift: 0 };
    const estimator = shifted(state, { optimizer: () => optimizers.sgd({ learningRate: 0 }) });
    for (state.shift of [0, 1]) {
      const loss = state.shift ? 5 : 10;
      expect((await estimator.train(line.repeat(), { steps: 1 })).loss).toBe(loss);
      expect((await estimator.evaluate(line)).loss).toBe(loss);
      expect((await estimator.predict(line).next()).value).toEqual([state.shift]);
      const predictor = await loadPredictor(await estimator.exportModel(scratchFolder()));
      expect(await predictor.predict([[1]])).toEqual([[state.shift]]);
    }
  });

  test('takes effect after an evaluation', async () => {
    const state = { shift: 0 };
    const estimator = shifted(state);
    const hooks = [defineHook({ afterEvaluation: () => state.shift++ })];
    await trainAndEvaluate(estimator, {
      train: { input: line.repeat(), maxSteps: 6, hooks },
      eval: { input: line, everySteps: 2 },
    });
    expect(await slopeOf(estimator)).toBe(await slopeInCalls());
  });

  test("takes effect after the epoch of a callback's hook", async () => {
    const state = { shift: 0 };
    const estimator = shifted(state);
    const hooks = [new LambdaCallback({ onEpochEnd: () => state.shift++ }).toHook({ stepsPerEpoch: 2 })];
    await estimator.train(line.repeat(), { steps: 6, hooks });
    expect(await slopeOf(estimator)).toBe(await slopeInCalls());
  });

  test('takes effect on the batch that a generator gives after changing it', async () => {
    const state = { shift: 0 };
    function* batches() {
      for (state.shift of [0, 1, 2, 0, 1, 2]) yield { features: [[1], [2]], labels: [[2], [4]] };
    }
    const losses = [];
    const hooks = [defineHook({ fetches: 'loss', afterRun: (_, { results }) => losses.push(results) })];
    await shifted(state, { optimizer: () => optimizers.sgd({ learningRate: 0 }) }).train(batches(), { hooks });
    expect(losses).toEqual([10, 5, 2, 10, 5, 2]);
  });

  test('ends the run if it changes unnoticed', async () => {
    const state = { shift: 0 };
    const hooks = [defineHook({ every: { steps: 30 }, afterRun: () => state.shift++ })];
    await expect(shifted(state).train(line.repeat(), { steps: 40, hooks })).rejects.toThrow(
      /changes\.test\.ts:\d+.*feedable/s,
    );
  });
});

test('a layer that a hook freezes stops at once, and stays frozen when the run resumes', async () => {
  const modelDir = scratchFolder();
  const train = async (maxSteps) => {
    const [first, second] = [dense(), dense({ kernelInitializer: 'ones' })];
    const hooks = [
      defineHook({
        afterRun: ({ globalStep }) => void (globalStep === 9 && Object.assign(first, { trainable: false })),
      }),
    ];
    const estimator = estimatorOf((x) => second.apply(first.apply(x)), { modelDir });
    await estimator.train(line.repeat(), { maxSteps, hooks });
    return slopeOf(estimator);
  };
  const frozenAt = await train(9);
  expect([await train(10), await train(14)]).toEqual([frozenAt, frozenAt]);
});

test('a hook that holds the gradient of a layer gets zeros once the layer is frozen', async () => {
  const [layer, seen] = [dense(), []];
  const modelFn = ({ features, labels }) => {
    const loss = tf.losses.meanSquaredError(labels, dense({ kernelInitializer: 'ones' }).apply(layer.apply(features)));
    const trainOp = optimizers.sgd().minimize(loss);
    const afterRun = (_, { results }) => seen.push(results?.data[0]) && Object.assign(layer, { trainable: false });
    return {
      loss,
      trainOp,
      trainingHooks: [defineHook({ fetches: trainOp.gradients['dense/kernel'] ?? loss, afterRun })],
    };
  };
  await new Estimator({ modelDir: scratchFolder(), modelFn }).train(line.repeat(), { steps: 2 });
  expect(seen).toEqual([-10, 0]);
});

describe('weights that are set between calls', () => {
  async function withSolutionSet(options?) {
    const layer = dense();
    const estimator = estimatorOf((x) => layer.apply(x), options);
    await estimator.train(line.repeat(), { maxSteps: 3 });
    layer.setWeights([tf.tensor([[2]])]);
    return { layer, estimator };
  }

  test('are evaluated, in place of their averages too, and trained on', async () => {
    const { layer, estimator } = await withSolutionSet({
      optimizer: () => optimizers.chain(optimizers.sgd(), optimizers.averageWeights()),
    });
    expect((await estimator.evaluate(line)).loss).toBe(0);
    expect((await estimator.train(line.repeat(), { steps: 1 })).loss).toBe(0);
    expect([(await estimator.evaluate(line)).loss, layer.getWeights()[0].dataSync()[0]]).toEqual([0, 2]);
  });

  test('are not set again over the result when the script is run again', async () => {
    const modelDir = scratchFolder();
    const steeper = Dataset.fromArrays({ features: [[1]], labels: [[3]] }).batch(1);
    const script = async () => {
      const { estimator } = await withSolutionSet({ modelDir });
      await estimator.train(steeper.repeat(), { maxSteps: 5 });
      return slopeOf(estimator);
    };
    expect([await script(), await script()]).toEqual([expect.closeTo(2.19, 5), expect.closeTo(2.19, 5)]);
  });
});

test('a partial window of accumulated gradients is applied in the result, and filled by the next call', async () => {
  const optimizer = () =>
    optimizers.chain(optimizers.accumulateGradients(4), optimizers.momentum({ learningRate: 0.05 }));
  const [inParts, whole] = [0, 1].map(() => estimatorOf((x) => dense().apply(x), { optimizer }));
  const { metrics } = await trainAndEvaluate(inParts, {
    train: { input: line.repeat(), maxSteps: 2 },
    eval: { input: line },
  });
  expect([await slopeOf(inParts), metrics.loss]).toEqual([0.5, 5.625]);
  for (const steps of [1, 6]) await inParts.train(line.repeat(), { steps });
  await whole.train(line.repeat(), { steps: 9 });
  expect(await slopeOf(inParts)).toBe(await slopeOf(whole));
});

test('predict draws fresh numbers in each call, unless it has a seed', async () => {
  const estimator = estimatorOf((x) =>
    tf
      .dropout(
        dense()
          .apply(x)
          .add(tf.ones([64])),
        0.5,
      )
      .mean(1, true)
      .add(tf.multinomial(tf.zeros([2, 1000]), 1)),
  );
  await estimator.train(line);
  const draw = async (seed?) =>
    String((await estimator.predict(line, { seed, yieldSingleExamples: false }).next()).value);
  expect(new Set([await draw(), await draw(), await draw(1), await draw(2)]).size).toBe(4);
  expect(await draw(1)).toBe(await draw(1));
});

test('weights that fit has trained between two calls are used', async () => {
  const model = tf.sequential({ layers: [dense({ inputShape: [1] })] });
  model.compile({ optimizer: tf.train.sgd(0.1), loss: 'meanSquaredError' });
  const estimator = estimatorOf((x) => model.apply(x));
  await estimator.train(line);
  await fit(model, [[1], [2]], [[2], [4]], { epochs: 50, verbose: 0 });
  expect((await estimator.evaluate(line)).loss).toBeCloseTo(0, 6);
  await estimator.train(line);
  expect(await slopeOf(estimator)).toBeCloseTo(2, 4);
});

test.each([
  ['starts at its own step 0 if it would already be over', 4, 0.2],
  ["continues from the run's step if it is stretched to the new limit", 8, 0.1],
])('an edited schedule %s', async (_, decaySteps, fifthRate) => {
  const [modelDir, rates] = [scratchFolder(), []];
  const hooks = [defineHook({ fetches: 'learning_rate', afterRun: (_, { results }) => rates.push(results) })];
  function train(maxSteps, schedule) {
    const optimizer = () => optimizers.sgd({ learningRate: optimizers.cosineDecay(schedule) });
    return estimatorOf((x) => dense().apply(x), { modelDir, optimizer }).train(line.repeat(), { maxSteps, hooks });
  }
  await train(4, { initialLearningRate: 0.1, decaySteps: 4 });
  await train(8, { initialLearningRate: 0.2, decaySteps });
  expect(rates[4]).toBeCloseTo(fifthRate, 6);
});

test('a script that is run again leaves the weights of each finished call in its own layers', async () => {
  const modelDir = scratchFolder();
  async function script() {
    const model = tf.sequential({ layers: [dense({ inputShape: [1] })] });
    const slopes = [];
    for (const [maxSteps, learningRate] of [
      [2, 0.05],
      [4, 0.1],
    ]) {
      const optimizer = () => optimizers.sgd({ learningRate });
      await estimatorOf((x) => model.apply(x), { modelDir, optimizer }).train(line.repeat(), { maxSteps });
      slopes.push(model.getWeights()[0].dataSync()[0]);
    }
    return slopes;
  }
  const first = await script();
  expect(first[0]).toBeCloseTo(0.875, 6);
  expect(await script()).toEqual(first);
});

test("a raised limit undoes a hook's edit of a layer at the last evaluation, which was off the schedule", async () => {
  async function alphaAfter(maxSteps, modelDir = scratchFolder()) {
    const leaky = tf.layers.leakyReLU({ alpha: 1 });
    const estimator = estimatorOf((x) => leaky.apply(dense().apply(x)), { modelDir });
    const hooks = [defineHook({ afterEvaluation: () => leaky.alpha++ })];
    await trainAndEvaluate(estimator, {
      train: { input: line.repeat(), maxSteps, hooks },
      eval: { input: line, everySteps: 3 },
    });
    return leaky.alpha;
  }
  const modelDir = scratchFolder();
  await alphaAfter(7, modelDir);
  expect(await alphaAfter(12, modelDir)).toBe(await alphaAfter(12));
});
