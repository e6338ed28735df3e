// Trains the recorded models with our optimizers, set as TensorFlow 1 or Keras 3 sets them by default.
import * as tf from '@tensorflow/tfjs';
import { defineGraph, forwardUpdates, MonitoredSession, optimizers, placeholder } from 'hookstep';
import { fitDataset } from 'hookstep/keras';

const LAYERS = {
  dense: (options, weights) => tf.layers.dense({ ...options, useBias: 'bias' in weights }),
  conv2d: (options, weights) => tf.layers.conv2d({ ...options, useBias: 'bias' in weights }),
  maxPool2d: (options) => tf.layers.maxPooling2d(options),
  flatten: () => tf.layers.flatten(),
  batchNorm: (options) => tf.layers.batchNormalization(options),
  embedding: (options) => tf.layers.embedding(options),
  lstm: (options) => tf.layers.lstm({ ...options, recurrentActivation: 'sigmoid' }),
};

const WEIGHT_ORDER = [
  'embeddings',
  'kernel',
  'recurrentKernel',
  'bias',
  'gamma',
  'beta',
  'movingMean',
  'movingVariance',
];
const weightNames = (weights = {}) => WEIGHT_ORDER.filter((name) => name in weights);

const LOSSES = {
  meanSquaredError: (labels, output) => tf.losses.meanSquaredError(labels.reshape(output.shape), output),
  sparseSoftmaxCrossEntropy: (labels, logits) =>
    tf.losses.softmaxCrossEntropy(tf.oneHot(labels.toInt(), logits.shape[1]).toFloat(), logits),
};

const FTRL = {
  learningRatePower: -0.5,
  initialAccumulatorValue: 0.1,
  l1RegularizationStrength: 0,
  l2RegularizationStrength: 0,
  l2ShrinkageRegularizationStrength: 0,
};
const KERAS_ADAM = { beta1: 0.9, beta2: 0.999, epsilon: 1e-7, amsgrad: false };

/** What the recordings list beside the given options. Ours are made from the given options alone, to test the defaults. */
const KERAS_DEFAULTS = {
  sgd: { momentum: 0, nesterov: false },
  adagrad: { initialAccumulatorValue: 0.1, epsilon: 1e-7 },
  rmsprop: { rho: 0.9, momentum: 0, epsilon: 1e-7, centered: false },
  adam: KERAS_ADAM,
  adamw: { ...KERAS_ADAM, weightDecay: 0.004 },
  ftrl: { ...FTRL, beta: 0 },
};

const kerasOptimizer = ({ type, ...options }) => ({
  settings: { ...KERAS_DEFAULTS[type], ...options },
  optimizer: optimizers[type](options),
});

/** TensorFlow 1's defaults, and its settings as our options. */
const V1 = {
  sgd: [{}, ({ useNesterov, ...rest }) => ({ ...rest, nesterov: useNesterov, lazy: true })],
  adagrad: [{ initialAccumulatorValue: 0.1 }, (settings) => ({ ...settings, epsilon: 0 })],
  rmsprop: [
    { decay: 0.9, momentum: 0, epsilon: 1e-10, centered: false },
    ({ decay, ...rest }) => ({ ...rest, rho: decay, initialAccumulatorValue: 1 }),
  ],
  adam: [{ beta1: 0.9, beta2: 0.999, epsilon: 1e-8 }, (settings) => settings],
  ftrl: [{ ...FTRL, beta: null }, ({ beta, ...rest }) => ({ ...rest, beta: beta ?? 0 })],
};

function v1Optimizer({ type, ...options }) {
  const [defaults, translate] = V1[type];
  const settings = { ...defaults, ...(type === 'sgd' && 'momentum' in options && { useNesterov: false }), ...options };
  return { settings, optimizer: optimizers[type](translate(settings)) };
}

const rowShape = (rows) => (Array.isArray(rows[0]) ? [rows[0].length, ...rowShape(rows[0])] : []);

function buildModel(layers, inputShape) {
  const input = tf.input({ shape: inputShape });
  const built = layers.map(({ type, weights = {}, ...options }) => LAYERS[type](options, weights));
  const model = tf.model({ inputs: input, outputs: built.reduce((tensor, layer) => layer.apply(tensor), input) });
  tf.tidy(() => {
    for (const [index, { weights }] of layers.entries()) {
      built[index].setWeights(weightNames(weights).map((name) => tf.tensor(weights[name])));
    }
  });
  const readWeights = () =>
    built.map((layer, index) => {
      const values = layer.getWeights().map((weight) => weight.arraySync());
      return Object.fromEntries(weightNames(layers[index].weights).map((name, at) => [name, values[at]]));
    });
  return { model, readWeights };
}

const normOf = (gradients) => Math.hypot(...Object.values(gradients).flatMap(({ data }) => [...data]));

const withClipping = (optimizer, globalClipNorm) =>
  globalClipNorm ? optimizers.chain(optimizers.clipByGlobalNorm(globalClipNorm), optimizer) : optimizer;

/** Takes the steps in a session, which can also fetch the gradients. */
async function stepInSession(model, optimizer, { loss: lossName, batches, steps, globalClipNorm }, engine) {
  const [{ x, y }] = batches;
  const inputs = { x: placeholder([null, ...rowShape(x)]), y: placeholder([null, ...rowShape(y)]) };
  const graph = defineGraph(inputs, (batch) => {
    const loss = LOSSES[lossName](batch.y, model.apply(batch.x, { training: true }));
    return { loss, train: optimizer.minimize(loss) };
  });
  const fetches = { ...graph.outputs, gradients: globalClipNorm ? graph.outputs.train.gradients : undefined };
  const runs = [];
  await MonitoredSession.use({ graph, engine }, async (session) => {
    for (let step = 0; step < steps; step++) runs.push(await session.run(fetches, batches[step % batches.length]));
  });
  return {
    losses: runs.map((run) => run.loss),
    globalNorms: globalClipNorm ? runs.map((run) => normOf(run.gradients)) : undefined,
  };
}

/** Takes the steps as one epoch of `fitDataset`, with `optimizer` in place of the compiled one. */
async function stepInFit(model, optimizer, { loss, batches, steps }, engine) {
  model.compile({ optimizer: 'sgd', loss: LOSSES[loss] });
  const dataset = Array.from({ length: steps }, (_, step) => batches[step % batches.length]);
  const losses = [];
  const callbacks = { onBatchEnd: (_batch, logs) => losses.push(logs.loss) };
  const asBatch = ({ x, y }) => ({ xs: x, ys: y });
  await fitDataset(model, dataset.map(asBatch), { optimizer, callbacks, engine, verbose: 0 });
  return { losses };
}

async function probed(model, rows, engine) {
  const graph = defineGraph({ x: placeholder([null, ...rowShape(rows)]) }, ({ x }) => ({
    inference: model.apply(x),
    training: model.apply(x, { training: true }),
    updates: forwardUpdates(),
  }));
  const { inference, training } = graph.outputs;
  return MonitoredSession.use({ graph, engine }, (session) => session.run({ inference, training }, { x: rows }));
}

const player =
  (choose, takeSteps) =>
  async (given, { engine }) => {
    const { model, readWeights } = buildModel(given.layers, rowShape(given.batches[0].x));
    const { settings, optimizer } = choose(given.optimizer);
    const course = await takeSteps(model, withClipping(optimizer, given.globalClipNorm), given, engine);
    const probe = given.probe && (await probed(model, given.probe, engine));
    const weights = readWeights();
    model.dispose();
    return { optimizerSettings: settings, ...course, weights, probe };
  };

export const players = {
  trainV1: player(v1Optimizer, stepInSession),
  trainKeras: player(kerasOptimizer, stepInFit),
};

/** Keras's formulas for one element: each changes `state` and gives the move, in units of the learning rate. */
const KERAS_MOVES = {
  adagrad(state, gradient) {
    state.squares = (state.squares ?? 0.1) + gradient ** 2;
    return gradient / Math.sqrt(state.squares + 1e-7);
  },
  adam(state, gradient, count) {
    state.m = 0.9 * (state.m ?? 0) + 0.1 * gradient;
    state.v = 0.999 * (state.v ?? 0) + 0.001 * gradient ** 2;
    return ((Math.sqrt(1 - 0.999 ** count) / (1 - 0.9 ** count)) * state.m) / (Math.sqrt(state.v) + 1e-7);
  },
};

/** What Keras would give on dense gradients, which eager TF.js has: there a repeated id's rows are already summed. */
function trainedOnDenseGradients(_recorded, { given: { layers, loss, optimizer, batches, steps } }) {
  const { model, readWeights } = buildModel(layers, rowShape(batches[0].x));
  const variables = model.getWeights();
  const states = variables.map(({ size }) => Array.from({ length: size }, () => ({})));
  const losses = Array.from({ length: steps }, (_, step) =>
    tf.tidy(() => {
      const { x, y } = batches[step % batches.length];
      const { value, grads } = tf.variableGrads(() => LOSSES[loss](tf.tensor(y), model.apply(tf.tensor(x))), variables);
      for (const [index, variable] of variables.entries()) {
        const move = (gradient, at) => KERAS_MOVES[optimizer.type](states[index][at], gradient, step + 1);
        const moves = tf.tensor(grads[variable.name].dataSync().map(move), variable.shape);
        variable.assign(variable.sub(moves.mul(optimizer.learningRate)));
      }
      return value.arraySync();
    }),
  );
  const weights = readWeights();
  model.dispose();
  return { losses, weights };
}

export const departures = Object.keys(KERAS_MOVES).map((optimizer) => ({
  id: 'D14',
  case: `keras: embedding with repeated ids under ${optimizer}`,
  expect: trainedOnDenseGradients,
}));
