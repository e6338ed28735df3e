// One process of a test job. Its argument is JSON, and it prints one line of JSON for each thing that happens to it.
import { setTimeout as sleep } from 'node:timers/promises';
import * as tf from '@tensorflow/tfjs';
import * as hookstep from 'hookstep';

const options = JSON.parse(process.argv[2]);
const { modelDir, maxSteps, rows = 96, batchSize = 4, epochs, stepMs = 0, stopAt, failAt, halveRateAt } = options;
const tell = (event, details = {}) => console.log(JSON.stringify({ event, ...details }));

tf.env().set('IS_TEST', true);
hookstep.setLogger((level, message) => tell(level, { message }));

const numbers = Array.from({ length: rows }, (_, row) => row);
const data = hookstep.Dataset.fromArrays({
  features: { row: Float32Array.from(numbers), id: Int32Array.from(numbers, (row) => (row * row) % 5) },
  labels: numbers.map((row) => [Math.sin(row / 20) + (row % 5) / 5]),
});

const report = {
  name: 'Report',
  afterCreateSession: ({ globalStep, isChief }) => tell('session', { globalStep, isChief }),
  beforeRun: () => ({ fetches: 'firstRow' }),
  async afterRun({ globalStep, requestStop, session }, { results }) {
    tell('step', { globalStep, firstRow: results });
    if (globalStep >= stopAt) requestStop('enough');
    if (globalStep >= failAt) throw new Error('a hook broke');
    if (globalStep === halveRateAt) session.setLearningRate(0.005);
    if (stepMs) await sleep(stepMs);
  },
  afterCheckpoint: (_, { globalStep }) => tell('saved', { globalStep }),
  end: (session) => tell('end', { bias: session.getVariable('dense/bias').data[0] }),
};

const estimator = new hookstep.Estimator({
  modelDir,
  config: { engine: options.engine, peerTimeoutSecs: options.peerTimeoutSecs, saveCheckpointsSteps: 10 },
  modelFn({ features, labels, mode }) {
    const embedded = tf.layers.embedding({ inputDim: 5, outputDim: 3 }).apply(features.id.expandDims(1)).squeeze([1]);
    const inputs = tf.concat([embedded, features.row.div(rows).expandDims(1)], 1);
    const predictions = tf.layers.dense({ units: 1 }).apply(inputs);
    if (mode === 'predict') return { predictions };
    hookstep.named('firstRow', features.row.min());
    const loss = tf.losses.meanSquaredError(labels, predictions);
    const optimizer = hookstep.optimizers[options.optimizer ?? 'adam']({ learningRate: 0.01 });
    return {
      loss,
      trainOp: optimizer.minimize(loss),
      // It never improves, so early stopping is sure to come.
      evalMetrics: { flat: hookstep.metrics.mean(tf.onesLike(labels)) },
      trainingHooks: [report],
      trainingChiefHooks: [{ name: 'ChiefOnly', begin: () => tell('chiefOnly') }],
    };
  },
});

const earlyStopping = () =>
  new hookstep.EarlyStoppingHookFactory({
    metric: 'flat',
    mode: 'decrease',
    maxStepsWithoutImprovement: 20,
    finalStep: options.finalStep,
  });

/** The same batches, until the input stalls for good. */
async function* stalling() {
  let count = 0;
  for await (const batch of data.repeat().batch(batchSize)) {
    if (++count > options.stallAfter) await sleep(3_600_000, tell('stalled'), { ref: false });
    yield batch;
  }
}

try {
  const result = await hookstep.trainAndEvaluate(estimator, {
    train: {
      input: options.stallAfter ? hookstep.Dataset.fromIterable(stalling) : data.repeat(epochs).batch(batchSize),
      maxSteps,
      hooks: options.stopsEarly ? [earlyStopping()] : [],
    },
    eval: { input: data.batch(rows), exporters: [new hookstep.BestExporter({ name: 'best' })] },
    listeners: [
      {
        afterEvaluation({ globalStep, requestStop }) {
          tell('scored', { globalStep });
          if (options.listenerStops) requestStop('the listener has seen enough');
        },
      },
    ],
  });
  tell('result', result);
} catch (error) {
  tell('failure', { name: error.name, message: error.message, globalStep: error.globalStep });
  process.exitCode = error instanceof hookstep.UnavailableError ? 75 : 1;
}
