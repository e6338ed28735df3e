// Runs random sequences of calls and changes through hookstep and through TF.js's own training, and compares the weights.
import * as tf from '@tensorflow/tfjs';
import fc from 'fast-check';
import { evaluate, fit, predict, trainOnBatch } from 'hookstep/keras';
import { onTestFinished, test, vi } from 'vitest';
import { expectClose, seeded, smallData, weightsOf } from './support.js';

const [x, y] = smallData(10);
const OURS = { fit, trainOnBatch, predict, evaluate: async (...args) => (await evaluate(...args)).loss };
const THEIRS = {
  fit: (model, ...rest) => model.fit(...rest),
  trainOnBatch: (model, ...rest) => model.trainOnBatch(...rest),
  predict: (model, ...rest) => model.predict(...rest),
  evaluate: (model, ...rest) => model.evaluate(...rest).dataSync()[0],
};

// A large epsilon keeps Adam and RMSProp from magnifying rounding errors.
const OPTIMIZERS = {
  sgd: () => tf.train.sgd(0.05),
  momentum: () => tf.train.momentum(0.02, 0.8),
  adam: () => tf.train.adam(0.02, 0.9, 0.99, 1e-3),
  rmsprop: () => tf.train.rmsprop(0.01, 0.9, 0.1, 1e-3),
};

/** A model with a built-in field, a custom layer and a custom loss that can each be changed. */
class Subject {
  readonly values = { scale: 1, share: 0 };
  readonly leaky = tf.layers.leakyReLU();
  readonly first = tf.layers.dense({ units: 4, activation: 'tanh' });
  readonly last = tf.layers.dense({ units: 1 });
  readonly model: tf.LayersModel;
  readonly seen: number[] = [];

  constructor() {
    const { values } = this;
    class Scale extends tf.layers.Layer {
      static className = 'Scale';
      call = (inputs) => [inputs].flat()[0].mul(values.scale);
    }
    const input = tf.input({ shape: [3] });
    const outputs = [this.first, this.leaky, new Scale({}), this.last].reduce(
      (each, layer) => layer.apply(each),
      input,
    );
    this.model = seeded(tf.model({ inputs: input, outputs }));
    this.compile('adam', true);
  }

  compile(optimizer, hasOwnLoss) {
    const own = (labels, predictions) =>
      labels.sub(predictions).square().add(predictions.square().mul(this.values.share)).mean(-1);
    this.model.compile({ optimizer: OPTIMIZERS[optimizer](), loss: hasOwnLoss ? own : 'meanSquaredError' });
  }
}

const CHANGES = {
  // The last layer, because TF.js finds slots by position, and freezing an earlier one mixes them up.
  freeze: ({ last }) => Object.assign(last, { trainable: false }),
  thaw: ({ last }) => Object.assign(last, { trainable: true }),
  field: ({ leaky }, { amount }) => Object.assign(leaky, { alpha: amount }),
  penalty: ({ first }, { amount }) => first.addLoss(() => first.weights[0].read().square().mean().mul(amount)),
  rate({ model: { optimizer } }, { amount }) {
    if (optimizer.setLearningRate) optimizer.setLearningRate(amount / 20);
    else optimizer.learningRate = amount / 20;
  },
  epsilon: ({ model }, { amount }) => Object.assign(model.optimizer, { epsilon: amount / 100 }),
  weights: ({ first }, { amount }) => first.setWeights(first.getWeights().map((weight) => weight.mul(amount + 0.5))),
  compile: (subject, { optimizer, amount }) => subject.compile(optimizer, amount > 0.3),
  scale: ({ values }, { amount }) => Object.assign(values, { scale: amount + 0.5 }),
  share: ({ values }, { amount }) => Object.assign(values, { share: amount }),
};

const changeOf = (kinds) =>
  fc.record({
    kind: fc.constantFrom(...kinds),
    amount: fc.integer({ min: 1, max: 9 }).map((tenths) => tenths / 10),
    optimizer: fc.constantFrom(...Object.keys(OPTIMIZERS)),
  });
const anyChange = changeOf(Object.keys(CHANGES));
// Within an epoch, a change to a value in a closure may end the run instead.
const batchChange = changeOf(Object.keys(CHANGES).filter((kind) => kind !== 'scale' && kind !== 'share'));

const inCallback = (events, change, most) =>
  fc.record({ event: fc.constantFrom(...events), index: fc.nat(most), change });
const action = fc.oneof(
  fc.record({ change: anyChange }),
  fc.record({ call: fc.constantFrom('trainOnBatch', 'evaluate', 'predict') }),
  fc.record({
    epochs: fc.integer({ min: 1, max: 2 }),
    usesTfjs: fc.nat(4).map((draw) => draw === 0),
    changes: fc.array(
      fc.oneof(
        inCallback(['onEpochBegin', 'onEpochEnd'], anyChange, 1),
        inCallback(['onBatchBegin', 'onBatchEnd'], batchChange, 2),
      ),
      { maxLength: 3 },
    ),
  }),
);

async function perform(subject, calls, { change, call, epochs, usesTfjs, changes }) {
  const { model, seen } = subject;
  const apply = (each) => void CHANGES[each.kind](subject, each);
  if (change) return apply(change);
  if (call === 'predict') return seen.push(...(await calls.predict(model, x)).dataSync());
  if (call) return seen.push(await calls[call](model, x, y));
  const callbacks = changes.map(({ event, index, change }) => ({
    [event]: (at) => void (at === index && apply(change)),
  }));
  const { history } = await (usesTfjs ? THEIRS : calls).fit(model, x, y, {
    epochs,
    batchSize: 4,
    shuffle: false,
    verbose: 0,
    callbacks,
  });
  return seen.push(...history.loss, model.optimizer.iterations);
}

test("any sequence of calls and changes gives TF.js's weights", async () => {
  // TF.js warns whenever a layer has been frozen since `compile`.
  const warn = vi.spyOn(console, 'warn').mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  await fc.assert(
    fc.asyncProperty(fc.array(action, { minLength: 4, maxLength: 8 }), async (actions) => {
      const [ours, theirs] = [new Subject(), new Subject()];
      for (const each of actions) {
        await perform(ours, OURS, each);
        await perform(theirs, THEIRS, each);
      }
      expectClose([...ours.seen, ...weightsOf(ours.model)], [...theirs.seen, ...weightsOf(theirs.model)]);
    }),
    { numRuns: 12 },
  );
});
