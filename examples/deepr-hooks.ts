// One job with every hook of deepr. Set MLFLOW_TRACKING_URI or GRAPHITE_HOST to send the values there as well.
import * as tf from '@tensorflow/tfjs';
import {
  Dataset,
  EarlyStoppingHookFactory,
  Estimator,
  LoggingTensorHookFactory,
  LogVariablesInitHook,
  MaxResidentMemory,
  metrics,
  NumParamsHook,
  named,
  optimizers,
  ResidentMemory,
  StepsPerSecHook,
  SummarySaverHookFactory,
  trainAndEvaluate,
} from 'hookstep';

const useMlflow = Boolean(process.env.MLFLOW_TRACKING_URI);
const useGraphite = Boolean(process.env.GRAPHITE_HOST);

/** Points on a saddle, with noise that the model should not learn. */
function examples(first: number, count: number) {
  const rows = Array.from({ length: count }, (_, row) => first + row);
  const features = rows.map((row) => [Math.sin(row), Math.cos(1.7 * row)]);
  const labels = features.map(([a, b], index) => [a! * b! + 0.2 * Math.sin(rows[index]! ** 2)]);
  return Dataset.fromArrays({ features, labels });
}

const estimator = new Estimator({
  modelDir: 'runs/deepr-hooks',
  modelFn({ features, labels, mode }) {
    const hidden = tf.layers.dense({ units: 32, activation: 'relu' }).apply(features) as tf.Tensor;
    const predictions = tf.layers.dense({ units: 1 }).apply(hidden) as tf.Tensor;
    if (mode === 'predict') return { predictions };
    named('mean_activation', hidden.mean());
    const loss = tf.losses.meanSquaredError(labels, predictions);
    return {
      loss,
      trainOp: optimizers.adam({ learningRate: 0.01 }).minimize(loss),
      evalMetrics: { mae: metrics.meanAbsoluteError(labels, predictions) },
    };
  },
});

const memory = { memory_gb: new ResidentMemory(), max_memory_gb: new MaxResidentMemory() };

const { globalStep, stopReason } = await trainAndEvaluate(estimator, {
  train: {
    input: () => examples(0, 256).shuffle().batch(32).repeat(),
    maxSteps: 5000,
    hooks: [
      new NumParamsHook({ useMlflow }),
      new LogVariablesInitHook({ useMlflow }),
      new LoggingTensorHookFactory({ name: 'training', functions: memory, everyNIter: 200, useMlflow, useGraphite }),
      new StepsPerSecHook({ name: 'training', everyNSteps: 200, useMlflow, useGraphite }),
      new SummarySaverHookFactory({ tensors: ['mean_activation', 'dense/kernel'], saveSteps: 50 }),
      new EarlyStoppingHookFactory({ metric: 'mae', maxStepsWithoutImprovement: 300, minSteps: 200 }),
    ],
  },
  eval: {
    input: () => examples(256, 128).batch(32),
    everySteps: 100,
    // In an evaluation the tensors are running totals, so the line at the end is the evaluation's result.
    hooks: [new LoggingTensorHookFactory({ name: 'validation', tensors: ['loss', 'mae'], atEnd: true, useMlflow })],
  },
});
console.log(`Stopped at step ${globalStep}: ${stopReason.message}.`);
