// An estimator follows what is changed between its calls and during them.
import * as tf from '@tensorflow/tfjs';
import { Dataset, defineHook, Estimator, loadPredictor, optimizers, trainAndEvaluate } from 'hookstep';
import { LambdaCallback } from 'hookstep/keras';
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
