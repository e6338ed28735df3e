// An estimator with every kind of state, on a streamed CSV. Arguments: the call to make, the model folder, the table.
import * as tf from '@tensorflow/tfjs';
import {
  BestExporter,
  columns,
  Dataset,
  Estimator,
  FinalExporter,
  LatestExporter,
  LoggingTensorHook,
  LogVariablesInitHook,
  metrics,
  NumParamsHook,
  named,
  optimizers,
  random,
  SummarySaverHookFactory,
  stopIfNoDecreaseHook,
  trainAndEvaluate,
} from 'hookstep';
import { evaluationMoments, trainingMoments } from './moments.mjs';

const [call, modelDir, table] = process.argv.slice(2);

const featureColumns = [
  columns.numeric('a'),
  columns.numeric('b'),
  columns.embedding(columns.hashBucket('city', { hashBucketSize: 16 }), { dimension: 3 }),
];

function modelFn({ features, labels, mode }) {
  const training = mode === 'train';
  let hidden = columns.inputLayer(features, featureColumns);
  if (training) hidden = hidden.add(random.normal(hidden.shape).mul(0.05));
  hidden = tf.layers.dense({ units: 16, activation: 'relu' }).apply(hidden);
  hidden = tf.layers.batchNormalization({ momentum: 0.9 }).apply(hidden, { training });
  hidden = tf.layers.dropout({ rate: 0.2 }).apply(hidden, { training });
  const predictions = tf.layers.dense({ units: 1 }).apply(hidden).reshape([-1]);
  if (mode === 'predict') return { predictions };
  named('mean_prediction', predictions.mean());
  const loss = tf.losses.meanSquaredError(labels, predictions);
  const decay = optimizers.cosineDecay({ initialLearningRate: 0.05, decaySteps: 2000 });
  const optimizer = optimizers.chain(
    optimizers.accumulateGradients(3),
    optimizers.adam({ learningRate: optimizers.warmUp({ steps: 20, learningRate: decay }) }),
    optimizers.averageWeights({ decay: 0.8 }),
  );
  const evalMetrics = { mae: metrics.meanAbsoluteError(labels, predictions) };
  return { loss, trainOp: optimizer.minimize(loss), evalMetrics };
}

const rows = Dataset.fromCsv(table, { label: 'label' });
const epoch = rows.skip(60).shuffle({ seed: 5, bufferSize: 100 }).batch(16);
const config = { seed: 7, saveCheckpointsSteps: 11, keepCheckpointMax: 2, saveSummarySteps: 5 };
const estimator = new Estimator({ modelDir, modelFn, config });

const hooks = [
  trainingMoments,
  new LoggingTensorHook({ tensors: { logged: 'mean_prediction' }, everyNIter: 7, atEnd: true }),
  new SummarySaverHookFactory({ tensors: ['mean_prediction'], saveSteps: 13 }),
  new LogVariablesInitHook(),
  new NumParamsHook(),
];

const evaluation = {
  input: rows.take(60).batch(16),
  everySteps: 25,
  hooks: [evaluationMoments],
  exporters: [new BestExporter({ exportsToKeep: 1 }), new LatestExporter({ exportsToKeep: 2 }), new FinalExporter()],
};

const calls = {
  steps: () => estimator.train(epoch.repeat().prefetch(), { steps: 400, hooks }),
  earlyStop() {
    const stopper = stopIfNoDecreaseHook({ metricName: 'loss', maxStepsWithoutDecrease: 75 });
    return trainAndEvaluate(estimator, {
      train: { input: epoch.repeat(), hooks: [...hooks, stopper] },
      eval: evaluation,
    });
  },
  endOfInput: () => trainAndEvaluate(estimator, { train: { input: epoch.repeat(22), hooks }, eval: evaluation }),
};

const result = await calls[call]();
console.log(JSON.stringify(result));
