// Programs that run unchanged in Node and in a page. Each takes `{ engine, threads, folder }` and gives plain numbers.
import * as tf from '@tensorflow/tfjs';
import {
  BestExporter,
  columns,
  Dataset,
  DNNClassifier,
  defineGraph,
  defineHook,
  Estimator,
  loadPredictor,
  MemorySink,
  MonitoredTrainingSession,
  optimizers,
  placeholder,
  random,
  scalar,
  trainAndEvaluate,
  variable,
} from 'hookstep';
import { EarlyStopping, evaluate, fit, loadModel, ModelCheckpoint, predict } from 'hookstep/keras';

const range = (count) => Array.from({ length: count }, (_, index) => index);
const wave = (count) => range(count).map((index) => ((index * 37) % 101) / 101 - 0.5);

/** Two sessions, the second of which goes on from the first one's checkpoint. */
export async function session({ engine, threads, folder, width = 4, steps = 3 }) {
  const graph = defineGraph({ x: placeholder([null, width]) }, ({ x }) => {
    const w = variable('w', () => tf.tensor(wave(width * width), [width, width]));
    const loss = scalar(x.add(random.uniform(x.shape)).matMul(w).square().mean());
    return { loss, train: optimizers.adam({ learningRate: 0.01 }).minimize(loss) };
  });
  const losses = [];
  const hooks = [defineHook({ fetches: graph.outputs.loss, afterRun: (_, { results }) => losses.push(results) })];
  const x = tf.tensor(wave(width * width), [width, width]);
  for (const _ of range(2)) {
    await MonitoredTrainingSession.use({ graph, hooks, engine, threads, checkpointDir: folder }, async (session) => {
      for (const _ of range(steps)) await session.run(graph.outputs.train, { x });
    });
  }
  return losses;
}

export const ROWS = [
  { size: 0.4, color: 'red' },
  { size: -0.4, color: 'blue' },
];

export async function predictions(path, engine) {
  const predictor = await loadPredictor(path, { engine });
  const rows = await predictor.predict(ROWS);
  predictor.dispose();
  return rows.flatMap(({ probabilities }) => probabilities);
}

export async function estimator({ engine, folder }) {
  const size = wave(32);
  const features = { size, color: size.map((value) => (value > 0.1 ? 'red' : 'blue')) };
  const data = Dataset.fromArrays({ features, labels: size.map((value) => Number(value > 0)) });
  const classifier = new DNNClassifier({
    modelDir: folder,
    config: { engine, sinks: [new MemorySink()] },
    featureColumns: [
      columns.numeric('size'),
      columns.embedding(columns.hashBucket('color', { hashBucketSize: 8 }), { dimension: 2 }),
    ],
    hiddenUnits: [4],
  });
  const { metrics } = await trainAndEvaluate(classifier, {
    train: { input: data.shuffle().batch(8).repeat(), maxSteps: 10 },
    eval: { input: data.batch(32), everySteps: 5, exporters: [new BestExporter({ name: 'best' })] },
  });
  return [metrics.loss, metrics.accuracy, ...(await predictions(`${folder}/export/best`, engine))];
}

/** Unnamed layers are told apart by the stack, in which a bundle does not show whose code is whose. */
export async function layersByMode({ engine, folder }) {
  const dense = (x) => tf.layers.dense({ units: 1 }).apply(x);
  const model = new Estimator({
    modelDir: folder,
    config: { engine },
    modelFn({ features, labels, mode }) {
      const hidden = dense(features);
      const predictions = dense(mode === 'train' ? tf.layers.batchNormalization().apply(hidden) : hidden);
      const loss = tf.losses.meanSquaredError(labels, predictions);
      return { loss, trainOp: optimizers.sgd({ learningRate: 0.001 }).minimize(loss) };
    },
  });
  const input = Dataset.fromArrays({ features: [[0.1], [0.2], [0.4]], labels: [[1], [0], [1]] }).batch(3);
  return [(await model.train(input)).loss, (await model.evaluate(input)).loss];
}

export async function keras({ engine, folder }) {
  const seeded = (seed) => ({ kernelInitializer: tf.initializers.glorotUniform({ seed }) });
  const model = tf.sequential({
    layers: [
      tf.layers.conv2d({ filters: 2, kernelSize: 3, inputShape: [6, 6, 1], ...seeded(1) }),
      tf.layers.batchNormalization(),
      tf.layers.flatten(),
      tf.layers.dropout({ rate: 0.25 }),
      tf.layers.dense({ units: 1, ...seeded(2) }),
    ],
  });
  model.compile({ optimizer: tf.train.momentum(0.01, 0.9), loss: 'meanSquaredError' });
  const [x, y] = [tf.tensor(wave(16 * 36), [16, 6, 6, 1]), tf.tensor(wave(16), [16, 1])];
  const { history } = await fit(model, x, y, {
    engine,
    modelDir: folder,
    epochs: 3,
    batchSize: 4,
    validationSplit: 0.25,
    verbose: 0,
    callbacks: [new EarlyStopping({ patience: 5 }), new ModelCheckpoint({ filepath: `${folder}/model` })],
  });
  const { loss } = await evaluate(model, x, y, { engine });
  const [ours, tfjsOwn] = [await predict(model, x, { engine }), (await loadModel(`${folder}/model`)).predict(x)];
  return [...history.loss, ...history.val_loss, loss, ...(await ours.data()), ...(await tfjsOwn.data())];
}
