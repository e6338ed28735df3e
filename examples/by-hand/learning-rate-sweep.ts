// Trains one model at three learning rates. Watch them side by side with `npx hookstep board runs/sweep`.
import * as tf from '@tensorflow/tfjs';
import {
  BestExporter,
  Dataset,
  defineHook,
  Estimator,
  metrics,
  optimizers,
  ProgressBarHook,
  stopIfNoDecreaseHook,
  trainAndEvaluate,
} from 'hookstep';

const MAX_STEPS = 8000;

/** Points on two interleaved spirals, blurred so that no model can be perfect. */
function spirals(count: number, seed: number) {
  const [turns, noise] = [
    tf.randomUniform([count], 0, 1, 'float32', seed),
    tf.randomNormal([count, 2], 0, 0.055, 'float32', seed),
  ];
  const blur = noise.dataSync();
  const features = Array.from(turns.dataSync(), (radius, row) => {
    const angle = 11 * radius + Math.PI * (row % 2);
    return [radius * Math.cos(angle) + blur[2 * row]!, radius * Math.sin(angle) + blur[2 * row + 1]!];
  });
  return Dataset.fromArrays({ features, labels: features.map((_, row) => [row % 2]) });
}

const [training, holdout] = [spirals(8192, 1), spirals(2048, 2)];

for (const learningRate of [0.0001, 0.0003, 0.001]) {
  const estimator = new Estimator({
    modelDir: `runs/sweep/rate-${learningRate}`,
    config: { saveSummarySteps: 5 },
    modelFn({ features, labels, mode }) {
      const hidden = [128, 128, 128].map((units) => tf.layers.dense({ units, activation: 'relu' }));
      const layers = [...hidden, tf.layers.dense({ units: 1 })];
      const logits = layers.reduce((input, layer) => layer.apply(input) as tf.Tensor, features);
      const predictions = tf.sigmoid(logits);
      if (mode === 'predict') return { predictions };
      const loss = tf.losses.sigmoidCrossEntropy(labels, logits);
      const isRight = tf.equal(tf.round(predictions), labels).cast('float32');
      return {
        loss,
        trainOp: optimizers.adam({ learningRate }).minimize(loss),
        evalMetrics: { accuracy: metrics.mean(isRight, { direction: 'increase' }) },
      };
    },
  });

  const logSettings = defineHook({
    name: 'logSettings',
    afterCreateSession: ({ writer }) =>
      writer.params({ learningRate, optimizer: 'adam', hidden: '128,128,128', batchSize: 128 }),
  });
  const stopEarly = stopIfNoDecreaseHook({ metricName: 'loss', maxStepsWithoutDecrease: 2000 });
  await trainAndEvaluate(estimator, {
    train: {
      input: () => training.shuffle().batch(128).repeat(),
      maxSteps: MAX_STEPS,
      hooks: [logSettings, stopEarly, new ProgressBarHook({ lastStep: MAX_STEPS })],
    },
    eval: { input: () => holdout.batch(256), everySteps: 250, exporters: [new BestExporter({ name: 'best' })] },
  });
}
