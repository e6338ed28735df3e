// A step is traced once, and must still follow whatever is changed afterwards.
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import { defineHook, HealthHook, MemorySink, optimizers, stopGradient, UnavailableError } from 'hookstep';
import { EarlyStopping, evaluate, fit, fitDataset, predict, trainOnBatch } from 'hookstep/keras';
import { describe, expect, test, vi } from 'vitest';
import { ProgramCache } from '../../src/session/program-cache.js';
import { scratchFolder } from '../support/folders.js';
import { captureLogs } from '../support/logs.js';
import { compiled, expectClose, noise, smallData, smallModel, weightsOf } from './support.js';

const plain = { batchSize: 4, shuffle: false, verbose: 0 };
const [x, y] = smallData(12);
const theirFit = (model, ...rest) => model.fit(...rest);

/** TF.js's sequential models ignore a `compile` that is made during `fit`. */
function functionalModel(options = {}, ...middle) {
  const { inputs, outputs } = smallModel({}, ...middle);
  return compiled(tf.model({ inputs, outputs }), options);
}

/** Runs the scenario with hookstep's `fit` and with TF.js's, and compares the weights. */
async function expectSameAsTfjs(scenario) {
  expectClose(weightsOf(await scenario(fit)), weightsOf(await scenario(theirFit)));
}

class Scale extends tf.layers.Layer {
  static className = 'Scale';
  factor = 1;
  call(inputs) {
    return [inputs].flat()[0].mul(this.factor);
  }
}

/** A layer of the user's own that computes `call`. */
function wrapping(call, fields = {}) {
  class Wrapper extends tf.layers.Layer {
    static className = 'Wrapper';
    call = (inputs) => call([inputs].flat()[0]);
  }
  return Object.assign(new Wrapper({}), fields);
}

function annealedModel(state) {
  const loss = (labels, predictions) =>
    labels.sub(predictions).square().mean().add(predictions.abs().mean().mul(state.share));
  return smallModel({ loss });
}

const at = (wanted, change) => (index) => void (index === wanted && change());

describe.each(['onEpochEnd', 'onBatchBegin', 'onBatchEnd'])(
  'a change in %s takes effect on the next batch',
  (event) => {
    const changes = {
      freezing: (model) => Object.assign(model.layers.at(-1), { trainable: false }),
      'a built-in field': (model) => Object.assign(model.layers[2], { alpha: 0.9 }),
      "a custom layer's field": (model) => Object.assign(model.layers[3], { factor: 2 }),
      addLoss: ({ layers: [, layer] }) => layer.addLoss(() => layer.weights[0].read().square().sum()),
      "an optimizer's setting": (model) => Object.assign(model.optimizer, { epsilon: 0.1 }),
      'another optimizer of the same kind': (model) => compiled(model, { optimizer: tf.train.adam(0.02) }),
      'another optimizer and loss': (model) =>
        compiled(model, { optimizer: tf.train.rmsprop(0.01), loss: 'meanAbsoluteError' }),
    };
    test.each(Object.keys(changes))('%s', (name) =>
      expectSameAsTfjs(async (train) => {
        const middle = [tf.layers.leakyReLU(), ...(name.includes('custom') ? [new Scale({})] : [])];
        const model = functionalModel({ optimizer: tf.train.adam(0.05) }, ...middle);
        let calls = 0;
        await train(model, x, y, {
          ...plain,
          epochs: 3,
          callbacks: { [event]: () => at(1, () => changes[name](model))(calls++) },
        });
        return model;
      }),
    );
  },
);

describe('a change to a built-in layer takes effect in', () => {
  const padded = () =>
    tf.layers.zeroPadding2d({
      padding: [
        [1, 0],
        [0, 0],
      ],
    });
  const cases = {
    'an option that was unset': [() => tf.layers.reLU(), (layer) => Object.assign(layer, { maxValue: 0.1 })],
    'a list that is replaced': [
      padded,
      (layer) =>
        Object.assign(layer, {
          padding: [
            [0, 1],
            [0, 0],
          ],
        }),
    ],
    'a list that is edited': [padded, (layer) => layer.padding[0].reverse()],
    "a regularizer's flag": [
      () => tf.layers.dense({ units: 2, kernelRegularizer: 'l1l2' }),
      (layer) => Object.assign(layer.kernelRegularizer, { hasL1: false }),
    ],
    'its call method': [() => tf.layers.elu(), (layer) => Object.assign(layer, { call: ([input]) => input.square() })],
  };
  test.each(Object.keys(cases))('%s', (name) =>
    expectSameAsTfjs(async (train) => {
      const [make, change] = cases[name];
      const layer = make();
      const model = smallModel({}, tf.layers.reshape({ targetShape: [2, 2, 1] }), layer, tf.layers.flatten());
      await train(model, x, y, { ...plain, epochs: 2, callbacks: { onBatchEnd: at(1, () => change(layer)) } });
      return model;
    }),
  );
});

describe("one of TF.js's layers that only a closure of the user's layer holds", () => {
  test('may be changed at any step', () =>
    expectSameAsTfjs(async (train) => {
      const leaky = tf.layers.leakyReLU();
      const model = smallModel(
        {},
        wrapping((input) => leaky.apply(input)),
      );
      await train(model, x, y, { ...plain, batchSize: 1, callbacks: { onBatchEnd: at(9, () => (leaky.alpha = 2)) } });
      return model;
    }));

  test('keeps its statistics if that layer is frozen', async () => {
    const norm = tf.layers.batchNormalization();
    norm.apply(tf.zeros([1, 4]));
    const before = weightsOf(norm);
    await fit(
      smallModel(
        {},
        wrapping((input) => norm.apply(input, { training: true }), { trainable: false }),
      ),
      x,
      y,
      plain,
    );
    expect(weightsOf(norm)).toEqual(before);
  });
});

test('each epoch gets its own dropout masks in a loop that compiles before each fit', async () => {
  const build = () => smallModel({}, tf.layers.dropout({ rate: 0.5 }));
  const [looped, unbroken] = [build(), build()];
  for (const epoch of [0, 1, 2])
    await fit(compiled(looped), x, y, { ...plain, initialEpoch: epoch, epochs: epoch + 1 });
  await fit(unbroken, x, y, { ...plain, epochs: 3 });
  expect(weightsOf(looped)).toEqual(weightsOf(unbroken));
});

test('a tf.variable that is assigned between two calls on one folder takes effect', async () => {
  async function weightsWith(modelDir) {
    const state = { share: tf.variable(tf.scalar(0), false) };
    const model = annealedModel(state);
    for (const epoch of [0, 1, 2]) {
      state.share.assign(tf.scalar(epoch));
      await fit(model, x, y, { ...plain, modelDir, initialEpoch: epoch, epochs: epoch + 1 });
    }
    return weightsOf(model);
  }
  expect(await weightsWith(scratchFolder())).toEqual(await weightsWith(undefined));
});

test.each([undefined, 2])(
  "a generator's change to the optimizer takes effect on the batch that it gives, with batchesPerEpoch %s",
  (batchesPerEpoch) =>
    expectSameAsTfjs(async (train) => {
      const model = smallModel();
      let drawn = 0;
      const data = tf.data.generator(function* () {
        for (let batch = 0; batch < (batchesPerEpoch ? 6 : 2); batch++) {
          model.optimizer.setLearningRate(0.2 / ++drawn);
          yield { xs: noise([4, 3], batch + 1), ys: noise([4, 1], batch + 2) };
        }
      });
      const args = { epochs: 3, batchesPerEpoch, verbose: 0 };
      await (train === fit ? fitDataset(model, data, args) : model.fitDataset(data, args));
      return model;
    }),
);

test("a hook's change to the optimizer just before a step takes effect in that step", async () => {
  const model = smallModel();
  const before = weightsOf(model);
  await fit(model, x, y, { ...plain, hooks: [{ beforeRun: () => model.optimizer.setLearningRate(0) }] });
  expect(weightsOf(model)).toEqual(before);
});

test('dropout can be switched off between calls and in a callback', async () => {
  const dropout = tf.layers.dropout({ rate: 0.5 });
  const model = smallModel({ optimizer: tf.train.sgd(0) }, dropout);
  const gaps = async (callbacks) => {
    const { history } = await fit(model, x, y, { ...plain, epochs: 2, validationData: [x, y], callbacks });
    return history.loss.map((loss, epoch) => Math.abs(loss - history.val_loss[epoch]) > 1e-5);
  };
  expect(await gaps({ onEpochEnd: () => Object.assign(dropout, { rate: 0 }) })).toEqual([true, false]);
  dropout.rate = 0.5;
  expect(await gaps([])).toEqual([true, true]);
});

test.each([() => tf.train.adam(0.05), () => tf.train.adagrad(0.1)])(
  'a frozen weight keeps its slots through calls of both kinds: %s',
  (make) =>
    expectSameAsTfjs(async (train) => {
      const model = functionalModel({ optimizer: make() });
      const last = model.layers.at(-1);
      await model.trainOnBatch(x, y);
      last.trainable = false;
      await train(model, x, y, {
        ...plain,
        epochs: 2,
        callbacks: { onEpochEnd: () => Object.assign(last, { trainable: true }) },
      });
      await model.trainOnBatch(x, y);
      return model;
    }),
);

test('a recurrent layer that is frozen in a callback stops moving', async () => {
  const lstm = tf.layers.lstm({ units: 2 });
  const model = smallModel({}, tf.layers.reshape({ targetShape: [2, 2] }), lstm);
  let atSwitch: number[];
  const freeze = () => {
    atSwitch = weightsOf(lstm);
    lstm.trainable = false;
  };
  await fit(model, x, y, { ...plain, epochs: 2, callbacks: { onEpochEnd: at(0, freeze) } });
  expect(weightsOf(lstm)).toEqual(atSwitch);
});

test('hooks that watch gradients go on when layers are frozen and thawed', async () => {
  const model = smallModel();
  const [first, last] = model.layers;
  first.trainable = false;
  compiled(model);
  const swap = () => {
    [first.trainable, last.trainable] = [true, false];
    compiled(model);
  };
  const [sink, gradients] = [new MemorySink(), []];
  const watch = defineHook({
    fetches: 'gradients/dense_1/bias',
    afterRun: (_, { results }) => gradients.push(results.data[0] !== 0),
  });
  const hooks = [new HealthHook({ every: { steps: 1 } }), watch];
  await fit(model, x, y, {
    ...plain,
    batchSize: 8,
    epochs: 2,
    hooks,
    sinks: [sink],
    callbacks: { onEpochEnd: at(0, swap) },
  });
  const stepsOf = (name) =>
    sink.points.filter(({ tag }) => tag === `health/${name}/gradient_norm`).map(({ step }) => step);
  expect([gradients, stepsOf('dense_1/bias'), stepsOf('dense/bias')]).toEqual([
    [true, true, false, false],
    [1, 2],
    [3, 4],
  ]);
});

test('compiling with other metrics changes the logs', async () => {
  const model = smallModel({ metrics: ['mae'] });
  const callbacks = { onEpochEnd: at(0, () => compiled(model, { metrics: ['mse', 'mape'] })) };
  const { history } = await fit(model, x, y, { ...plain, epochs: 2, validationData: [x, y], callbacks });
  expect([history.mae.length, history.mse, history.val_mape.length]).toEqual([
    1,
    [expect.closeTo(history.loss[1], 6)],
    1,
  ]);
  expect(model.optimizer.iterations).toBe(3);
});

test("a callback can roll the weights and the optimizer's state back after a NaN", async () => {
  async function lossesWith(train) {
    const model = smallModel({ optimizer: tf.train.adam(0.05) });
    let [pass, saved] = [0, undefined];
    const data = tf.data.generator(function* () {
      const poison = pass++ === 1 ? Number.NaN : 0;
      for (const seed of [1, 2]) yield { xs: noise([4, 3], seed), ys: noise([4, 1], seed).add(poison) };
    });
    async function onEpochEnd(_, { loss }) {
      if (Number.isNaN(loss))
        return Promise.all([model.setWeights(saved.weights), model.optimizer.setWeights(saved.state)]);
      const state = (await model.optimizer.getWeights()).map(({ name, tensor }) => ({ name, tensor: tensor.clone() }));
      saved = { weights: model.getWeights().map((weight) => weight.clone()), state };
    }
    const { history } = await train(model, data, { epochs: 4, verbose: 0, callbacks: { onEpochEnd } });
    return [...history.loss.slice(2), model.optimizer.iterations];
  }
  expectClose(await lossesWith(fitDataset), await lossesWith((model, ...rest) => model.fitDataset(...rest)));
});

describe("a value that the user's code reads", () => {
  test('takes effect between calls, for every batch shape', async () => {
    const state = { share: 0 };
    class Shift extends tf.layers.Layer {
      static className = 'Shift';
      call = (inputs) => [inputs].flat()[0].add(state.share);
    }
    const model = compiled(tf.sequential({ layers: [new Shift({ inputShape: [1] })] }));
    const zeros = tf.zeros([33, 1]);
    for (const share of [0, 3]) {
      state.share = share;
      expect(new Set((await predict(model, zeros)).dataSync())).toEqual(new Set([share]));
      expect((await evaluate(model, zeros, zeros)).loss).toBe(share ** 2);
    }
  });

  test('takes effect between calls of trainOnBatch', async () => {
    const state = { share: 0 };
    const [ours, theirs] = [annealedModel(state), annealedModel(state)];
    for (state.share of [0, 0, 1, 2])
      expect(await trainOnBatch(ours, x, y)).toBeCloseTo(await theirs.trainOnBatch(x, y), 5);
  });

  test.each(['onEpochBegin', 'onEpochEnd', 'onBatchBegin', 'onBatchEnd'])(
    'takes effect when each %s raises it',
    (event) =>
      expectSameAsTfjs(async (train) => {
        const state = { share: 0 };
        const model = annealedModel(state);
        await train(model, x, y, {
          ...plain,
          epochs: 3,
          callbacks: { [event]: () => Object.assign(state, { share: state.share + 0.1 }) },
        });
        return model;
      }),
  );

  test('takes effect in a custom gradient', () =>
    expectSameAsTfjs(async (train) => {
      let strength = 0;
      class Reverse extends tf.layers.Layer {
        static className = 'Reverse';
        call = (inputs) =>
          tf.customGrad((value) => ({ value: value.clone(), gradFunc: (dy) => dy.mul(-strength) }))([inputs].flat()[0]);
      }
      const model = smallModel({}, new Reverse({}));
      await train(model, x, y, { ...plain, epochs: 3, callbacks: { onEpochEnd: () => strength++ } });
      return model;
    }));

  describe("takes effect where the user's code meets one of TF.js's layers", () => {
    const scenarios = {
      "in a field of a model's layer": () => {
        const leaky = tf.layers.leakyReLU();
        return [smallModel({}, leaky, new Scale({})), () => (leaky.alpha += 0.2)];
      },
      'in a field of a layer that only a closure holds': () => {
        const leaky = tf.layers.leakyReLU();
        return [
          smallModel(
            {},
            wrapping((input) => leaky.apply(input)),
          ),
          () => (leaky.alpha += 0.2),
        ];
      },
      "in a layer's input": () => {
        const [leaky, state] = [tf.layers.leakyReLU(), { shift: 0 }];
        const wrapper = wrapping((input) => leaky.apply(input.sub(state.shift)), { leaky });
        return [smallModel({}, wrapper), () => (state.shift += 0.2)];
      },
      'in a field that it sets for the length of a call': () => {
        const [leaky, state] = [tf.layers.leakyReLU({ alpha: 0 }), { alpha: 0 }];
        function call(input) {
          leaky.alpha = state.alpha;
          const output = leaky.apply(input);
          leaky.alpha = 0;
          return output;
        }
        return [smallModel({}, wrapping(call, { leaky })), () => (state.alpha += 0.2)];
      },
      'in the choice between two layers': () => {
        const parts = [tf.layers.leakyReLU(), tf.layers.elu()];
        let turn = 0;
        return [
          smallModel(
            {},
            wrapping((input) => parts[turn % 2].apply(input), { parts }),
          ),
          () => turn++,
        ];
      },
      "in the options of a layer's call": () => {
        const norm = tf.layers.batchNormalization({ momentum: 1 });
        norm.apply(tf.zeros([1, 4]));
        let training = false;
        const wrapper = wrapping((input) => norm.apply(input, { training }), { norm });
        return [smallModel({}, wrapper), () => (training = !training)];
      },
      'in a penalty on the gradient through a layer': () => {
        const [squash, state] = [tf.layers.activation({ activation: 'softplus' }), { share: 0 }];
        const slopeAt = tf.grad((input) => squash.apply(input).sum());
        const loss = (labels, output) =>
          labels.sub(squash.apply(output)).square().add(slopeAt(output).mul(state.share));
        return [smallModel({ loss }), () => (state.share += 0.2)];
      },
    };
    test.each(Object.keys(scenarios))('%s', (name) =>
      expectSameAsTfjs(async (train) => {
        const [model, change] = scenarios[name]();
        await train(model, x, y, { ...plain, epochs: 3, callbacks: { onEpochEnd: () => void change() } });
        return model;
      }),
    );
  });

  test.each([true, false])('takes effect when it switches stopGradient from %s', async (isDetachedAtFirst) => {
    let isDetached = isDetachedAtFirst;
    const model = smallModel(
      {},
      wrapping((input) => (isDetached ? stopGradient(input) : input)),
    );
    const seen = [String(weightsOf(model.layers[0]))];
    function onEpochEnd() {
      seen.push(String(weightsOf(model.layers[0])));
      isDetached = !isDetached;
    }
    await fit(model, x, y, { ...plain, epochs: 2, callbacks: { onEpochEnd } });
    expect([seen[0] === seen[1], seen[1] === seen[2]]).toEqual([isDetachedAtFirst, !isDetachedAtFirst]);
  });

  test("is looked for without running TF.js's own layers again", async () => {
    const model = annealedModel({ share: 1 });
    const call = vi.spyOn(Object.getPrototypeOf(model.layers[0]), 'call');
    await fit(model, x, y, { ...plain, epochs: 3, callbacks: { onBatchEnd() {}, onEpochEnd() {} } });
    expect(call).toHaveBeenCalledTimes(model.layers.length);
    call.mockRestore();
  });

  test('ends the run, with its line and the remedy, if it changed unnoticed within an epoch', async () => {
    const state = { share: 0 };
    const callbacks = { onBatchEnd: at(9, () => Object.assign(state, { share: 2 })) };
    await expect(fit(annealedModel(state), x, y, { ...plain, batchSize: 1, callbacks })).rejects.toThrow(
      /Multiply\(0\) became Multiply\(2\) at .*changes\.test\.ts:\d+.*tf\.variable/s,
    );
  });

  test('is refused if it is different in every trace', async () => {
    let calls = 0;
    const model = annealedModel({
      get share() {
        return calls++;
      },
    });
    await expect(fit(model, x, y, plain)).rejects.toThrow(/different each time.*changes\.test\.ts/s);
  });

  test('leaves no compiled programs behind as it is annealed', async () => {
    const get = vi.spyOn(ProgramCache.prototype, 'get');
    const state = { share: 0 };
    await fit(annealedModel(state), x, y, { ...plain, epochs: 8, callbacks: { onEpochEnd: () => state.share++ } });
    const programs = await Promise.all(get.mock.results.map(({ value }) => value));
    get.mockRestore();
    expect([programs.length, programs.filter(({ evicted }) => !evicted).length]).toEqual([8, 1]);
  });
});

test('a model of built-in parts is traced once, whatever its callbacks', async () => {
  const model = smallModel(
    { metrics: ['mae'] },
    tf.layers.dense({ units: 2, kernelRegularizer: 'l1l2' }),
    tf.layers.dropout({ rate: 0.1 }),
  );
  const apply = vi.spyOn(tf.LayersModel.prototype, 'call');
  await fit(model, x, y, { ...plain, epochs: 3, callbacks: { onBatchEnd() {}, onEpochEnd() {} } });
  await trainOnBatch(model, x.slice(0, 4), y.slice(0, 4));
  expect(apply).toHaveBeenCalledTimes(1);
  apply.mockRestore();
});

test('a layer that is thawed without compile stays frozen, as in TF.js, and a warning says so', async () => {
  const logs = captureLogs();
  const model = smallModel();
  const [layer] = model.layers;
  layer.trainable = false;
  compiled(model);
  layer.trainable = true;
  const before = weightsOf(layer);
  await fit(model, x, y, plain);
  expect([weightsOf(layer), logs.warn]).toEqual([before, [expect.stringContaining('Call model.compile()')]]);
});

describe('a resumed run', () => {
  const pauseAt = (step) =>
    defineHook({ afterRun: (context) => void (context.globalStep === step && context.requestPause('test')) });

  /** `setUp` gives a new model and its callbacks, as a new process would. */
  async function expectExactResume(setUp, step) {
    const start = async (more) => {
      const { model, callbacks } = setUp();
      await fit(model, x, y, { ...plain, shuffle: true, epochs: 4, callbacks, ...more });
      return [...weightsOf(model), model.optimizer.iterations];
    };
    const modelDir = scratchFolder();
    await start({ modelDir, hooks: [pauseAt(step)] });
    expect(await start({ modelDir })).toEqual(await start({}));
  }

  const lostValues = {
    'two values that have traded places': () => {
      const shares = [0.9, 0.1];
      const loss = (a, b) => a.sub(b).square().mul(shares[0]).add(a.sub(b).abs().mul(shares[1]));
      return { model: smallModel({ loss }), callbacks: { onEpochEnd: at(0, () => shares.reverse()) } };
    },
    'a value that decays as each epoch begins': () => {
      const state = { share: 1 };
      return { model: annealedModel(state), callbacks: { onEpochBegin: () => (state.share *= 0.7) } };
    },
  };
  test.each(Object.keys(lostValues))('is refused if it would lose %s', (name) =>
    expect(expectExactResume(lostValues[name], 6)).rejects.toMatchObject({ name: 'RunMismatchError' }),
  );

  test('is refused if it would lose a value and its first batch is a short one', async () => {
    const modelDir = scratchFolder();
    function start(hooks) {
      let isOn = false;
      const model = smallModel(
        {},
        wrapping((input) => (isOn ? input.tanh() : input.reshape([-1]).reshape(input.shape))),
      );
      const callbacks = { onEpochEnd: () => (isOn = true) };
      return fit(model, x, y, { ...plain, batchSize: 5, epochs: 4, modelDir, hooks, callbacks });
    }
    await start([pauseAt(8)]);
    await expect(start([])).rejects.toMatchObject({ name: 'RunMismatchError' });
  });

  test("keeps a compile with the user's own loss through a recovery", async () => {
    async function weightsWith(failures) {
      const model = smallModel();
      const onEpochEnd = at(0, () => compiled(model, { loss: (a, b) => a.sub(b).abs() }));
      function afterRun({ globalStep }) {
        if (globalStep === 8 && failures-- > 0) throw new UnavailableError('a passing fault');
      }
      const listeners = { callbacks: { onEpochEnd }, hooks: [{ afterRun }] };
      await fit(model, x, y, { ...plain, ...listeners, epochs: 4, modelDir: scratchFolder() });
      return weightsOf(model);
    }
    expect(await weightsWith(1)).toEqual(await weightsWith(0));
  });

  const edits = {
    'a dropout rate': ({ layers }) => Object.assign(layers[1], { rate: 0.1 }),
    freezing: ({ layers }) => Object.assign(layers[0], { trainable: false }),
    "an optimizer's settings": ({ optimizer }) => Object.assign(optimizer, { beta1: 0.5, learningRate: 0.2 }),
    "a compile with TF.js's functions": (model) =>
      compiled(model, { loss: tf.losses.huberLoss, metrics: [tf.metrics.meanAbsoluteError] }),
    'a new compile': (model) => {
      model.layers[2].trainable = true;
      compiled(model, { optimizer: tf.train.momentum(0.01, 0.9), loss: 'meanAbsoluteError', metrics: ['mse'] });
    },
  };
  describe.each([6, 7])('from step %i', (step) => {
    test.each(Object.keys(edits))('keeps %s', (name) =>
      expectExactResume(() => {
        const model = smallModel({}, tf.layers.dropout({ rate: 0.5 }), tf.layers.dense({ units: 3, trainable: false }));
        compiled(model, { optimizer: tf.train.adam(0.05) });
        const thaw = () => Object.assign(model.layers[0], { trainable: true });
        return { model, callbacks: [{ onEpochEnd: at(0, () => edits[name](model)) }, { onEpochEnd: at(2, thaw) }] };
      }, step),
    );

    test('keeps a value that a callback saves', () =>
      expectExactResume(() => {
        const state = { share: 0 };
        const callbacks = {
          onEpochEnd: () => state.share++,
          saveState: () => state,
          restoreState: (saved) => Object.assign(state, saved),
        };
        return { model: annealedModel(state), callbacks };
      }, step));

    test('is refused if a value would be lost', () =>
      expect(
        expectExactResume(() => {
          const state = { share: 0 };
          return { model: annealedModel(state), callbacks: { onEpochEnd: () => state.share++ } };
        }, step),
      ).rejects.toMatchObject({
        name: 'RunMismatchError',
        message: expect.stringMatching(/changes\.test\.ts:\d+.*saveState/s),
      }));
  });

  test('is refused before its folder or its model is changed, if nothing could restore the value', async () => {
    const modelDir = scratchFolder();
    const start = (model, epochs) => {
      const scale = model.layers[1];
      return fit(model, x, y, {
        ...plain,
        epochs,
        modelDir,
        callbacks: [new EarlyStopping({ monitor: 'loss', patience: 9 }), { onEpochEnd: () => scale.factor++ }],
      });
    };
    await start(smallModel({}, new Scale({})), 2);
    const model = smallModel({}, new Scale({}));
    const state = () => [
      weightsOf(model),
      readdirSync(modelDir, { recursive: true }).map((name) => statSync(join(modelDir, name)).size),
    ];
    const before = state();
    await expect(start(model, 3)).rejects.toThrow(/Multiply\(2\) became Multiply\(3\) at .*changes\.test\.ts/);
    expect(state()).toEqual(before);
  });

  test('is refused at its first step, and again on a retry, if the saved state does not bring the value back', async () => {
    const modelDir = scratchFolder();
    const setUp = () => {
      const state = { share: 0 };
      const [model, callbacks] = [
        annealedModel(state),
        { onEpochEnd: () => state.share++, saveState: () => 1, restoreState() {} },
      ];
      return (epochs) => fit(model, x, y, { ...plain, epochs, modelDir, callbacks });
    };
    await setUp()(2);
    const resume = setUp();
    for (const _ of [0, 1]) await expect(resume(3)).rejects.toThrow(/saveState/);
  });

  test('keeps the work of later callbacks when onTrainBegin comes again', () =>
    expectExactResume(() => {
      const model = smallModel({}, tf.layers.dropout({ rate: 0.5 }));
      const onTrainBegin = () => {
        model.layers[1].rate = 0.2;
        compiled(model, { optimizer: tf.train.adam(0.05) });
      };
      return {
        model,
        callbacks: { onTrainBegin, onEpochEnd: at(0, () => Object.assign(model.layers[1], { rate: 0.5 })) },
      };
    }, 7));

  test('in a loop of fits on one folder goes on from a compile in a callback', async () => {
    const inParts = async (ends, modelDir?) => {
      const model = smallModel();
      const callbacks = { onEpochEnd: at(0, () => compiled(model, { optimizer: tf.train.adam(0.05) })) };
      for (const epochs of ends) await fit(model, x, y, { ...plain, epochs, callbacks, modelDir });
      return [...weightsOf(model), model.optimizer.iterations];
    };
    const modelDir = scratchFolder();
    expect(await inParts([2, 3], modelDir)).toEqual(await inParts([3]));
    expect(await inParts([4], modelDir)).toEqual(await inParts([4]));
  });

  test('needs no saved state for a value that is set as each epoch begins', () =>
    expectExactResume(() => {
      const state = { share: 0 };
      return { model: annealedModel(state), callbacks: { onEpochBegin: (share) => Object.assign(state, { share }) } };
    }, 6));
});

test('a custom schedule that reads a value follows it between calls', async () => {
  let rate = 0.1;
  const [model, optimizer] = [smallModel(), optimizers.sgd({ learningRate: () => tf.scalar(rate) })];
  await trainOnBatch(model, x, y, { optimizer });
  const before = weightsOf(model);
  rate = 0;
  await trainOnBatch(model, x, y, { optimizer });
  expect(weightsOf(model)).toEqual(before);
});
