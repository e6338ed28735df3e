// hookstep's optimizers under `fit`, over several calls.
import * as tf from '@tensorflow/tfjs';
import { defineHook, optimizers } from 'hookstep';
import { evaluate, fit, ReduceLROnPlateau } from 'hookstep/keras';
import { describe, expect, test } from 'vitest';
import { scratchFolder } from '../support/folders.js';
import { compiled, expectClose, noise, smallData, smallModel, weightsOf } from './support.js';

const { accumulateGradients, adam, averageWeights, chain, cosineDecay, sgd, warmUp } = optimizers;
const plain = { batchSize: 4, shuffle: false, verbose: 0 };
const [x, y] = smallData(8);

async function trained(args, model = smallModel()) {
  await fit(model, x, y, { ...plain, ...args });
  return model;
}

describe('a new optimizer', () => {
  const decaying = (initialLearningRate) => adam({ learningRate: cosineDecay({ initialLearningRate, decaySteps: 6 }) });

  test.each(['no folder', 'a new folder', 'the same folder'])(
    'starts its schedule and its state afresh, with %s',
    async (where) => {
      const modelDir = where === 'no folder' ? undefined : scratchFolder();
      const [model, fresh] = [await trained({ epochs: 3, optimizer: decaying(0.1), modelDir }), smallModel()];
      fresh.setWeights(model.getWeights());
      const second = { initialEpoch: 3, epochs: 6, modelDir: where === 'a new folder' ? scratchFolder() : modelDir };
      await trained({ ...second, optimizer: decaying(0.01) }, model);
      expect(weightsOf(model)).toEqual(weightsOf(await trained({ epochs: 3, optimizer: decaying(0.01) }, fresh)));
    },
  );

  test.each([
    ['cosineDecay', { initialLearningRate: 0.1, decaySteps: 6 }],
    ['polynomialDecay', { initialLearningRate: 0.1, decaySteps: 6 }],
    ['oneCycle', { maxLearningRate: 0.1, steps: 6 }],
  ])('with the same settings starts afresh once its %s is over', async (schedule, options) => {
    const optimizer = () => adam({ learningRate: optimizers[schedule](options) });
    const [model, fresh] = [await trained({ epochs: 3, optimizer: optimizer() }), smallModel()];
    fresh.setWeights(model.getWeights());
    for (const each of [model, fresh]) await trained({ optimizer: optimizer() }, each);
    expect(weightsOf(model)).toEqual(weightsOf(fresh));
  });

  test('leaves the state of the one before it, which goes on when it is used again', async () => {
    const [model, optimizer] = [smallModel(), decaying(0.1)];
    for (const each of [optimizer, adam({ learningRate: 0 }), optimizer]) await trained({ optimizer: each }, model);
    expect(weightsOf(model)).toEqual(weightsOf(await trained({ epochs: 2, optimizer: decaying(0.1) })));
  });
});

test('an average is not dominated by the initial weights', async () => {
  const model = compiled(
    tf.sequential({ layers: [tf.layers.dense({ units: 1, inputShape: [1], kernelInitializer: 'zeros' })] }),
  );
  const line = [
    [[0], [1], [2]],
    [[1], [3], [5]],
  ];
  await fit(model, ...line, {
    ...plain,
    epochs: 300,
    optimizer: chain(sgd({ learningRate: 0.1 }), averageWeights({ decay: 0.999 })),
  });
  expect((await evaluate(model, ...line)).loss).toBeLessThan(1e-4);
});

describe.each([
  ['averaging', () => chain(sgd({ learningRate: 0.05 }), averageWeights({ decay: 0.9 }))],
  ['accumulation', () => chain(accumulateGradients(3), adam())],
])('with %s, one long fit equals', (_, make) => {
  const whole = async () => weightsOf(await trained({ epochs: 5, optimizer: make() }));

  test('a loop of one-epoch fits', async () => {
    const [model, optimizer] = [smallModel(), make()];
    for (let epoch = 0; epoch < 5; epoch++) await trained({ optimizer }, model);
    expect(weightsOf(model)).toEqual(await whole());
  });

  test('a run whose epochs are raised, and the same call once more', async () => {
    const modelDir = scratchFolder();
    await trained({ epochs: 2, optimizer: make(), modelDir });
    for (const _ of [0, 1])
      expect(weightsOf(await trained({ epochs: 5, optimizer: make(), modelDir }))).toEqual(await whole());
  });
});

test('weights that are set between two fits with averaging are the ones that train on', async () => {
  const [model, optimizer] = [smallModel(), chain(sgd({ learningRate: 0 }), averageWeights())];
  await trained({ optimizer }, model);
  model.setWeights(model.getWeights().map((weight) => weight.add(1)));
  const set = weightsOf(model);
  expectClose(weightsOf(await trained({ optimizer }, model)), set, 1e-6);
});

test('a last, partial window of accumulated gradients is applied', async () => {
  const accumulated = await trained({ optimizer: chain(accumulateGradients(4), sgd({ learningRate: 0.1 })) });
  expectClose(weightsOf(accumulated), weightsOf(await trained({ batchSize: 8 })), 1e-6);
});

test('ReduceLROnPlateau scales a schedule, also through a resume', async () => {
  const modelDir = scratchFolder();
  const ratesOf = async (epochs) => {
    const callbacks = [
      { onEpochEnd: (epoch, logs) => Object.assign(logs, { score: epoch < 2 ? 1 : 1 / epoch }) },
      new ReduceLROnPlateau({ monitor: 'score', mode: 'min', factor: 0.5, patience: 1 }),
    ];
    const optimizer = sgd({ learningRate: warmUp({ steps: 10, learningRate: 0.1 }) });
    return (await fit(smallModel(), x, y, { ...plain, epochs, optimizer, callbacks, modelDir })).history.learning_rate;
  };
  await ratesOf(3);
  expectClose(await ratesOf(6), [0.03, 0.05, 0.035, 0.045, 0.05, 0.05], 1e-6);
});

test('the shuffle moves on with initialEpoch, also across compile', async () => {
  const model = smallModel();
  const orders = new Set();
  for (let stage = 0; stage < 4; stage++) {
    const hook = defineHook({ fetches: 'labels', afterRun: (_, { results }) => void orders.add(String(results.data)) });
    const args = { verbose: 0, initialEpoch: stage, epochs: stage + 1, hooks: [hook] };
    await fit(compiled(model), noise([20, 3]), tf.range(0, 20).reshape([20, 1]), args);
  }
  expect(orders.size).toBe(4);
});
