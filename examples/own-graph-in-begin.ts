// An evaluation hook that runs a graph of its own in `begin`, before the evaluation's session exists. It scores a
// baseline that always predicts the mean label, to compare the model's error with.
import * as tf from '@tensorflow/tfjs';
import {
  Dataset,
  defineGraph,
  defineHook,
  Estimator,
  MonitoredSession,
  optimizers,
  placeholder,
  scalar,
  trainAndEvaluate,
} from 'hookstep';

function examples(first: number, count: number) {
  const features = Array.from({ length: count }, (_, row) => [Math.sin(first + row), Math.cos(2 * (first + row))]);
  return { features, labels: features.map(([a, b]) => [2 * a! + b! + 1]) };
}
const [training, holdout] = [examples(0, 96), examples(96, 32)];

const baseline = defineGraph({ known: placeholder([null, 1]), unseen: placeholder([null, 1]) }, ({ known, unseen }) =>
  scalar(unseen.sub(known.mean()).square().mean()),
);

let baselineLoss = Number.NaN;
const scoreBaseline = defineHook({
  name: 'scoreBaseline',
  begin: () =>
    MonitoredSession.use({ graph: baseline }, async (session) => {
      baselineLoss = await session.run(baseline.outputs, { known: training.labels, unseen: holdout.labels });
    }),
  end: ({ globalStep, writer }) => writer.scalars(globalStep, { baseline_loss: baselineLoss }),
});

const compare = defineHook({
  afterEvaluation: (_context, { globalStep, metrics }) =>
    console.log(`step ${globalStep}: ${((100 * metrics.loss!) / baselineLoss).toFixed(1)}% of the baseline's loss`),
});

const estimator = new Estimator({
  modelFn({ features, labels, mode }) {
    const predictions = tf.layers.dense({ units: 1 }).apply(features) as tf.Tensor;
    if (mode === 'predict') return { predictions };
    const loss = tf.losses.meanSquaredError(labels, predictions);
    return { loss, trainOp: optimizers.sgd({ learningRate: 0.02 }).minimize(loss) };
  },
});

await trainAndEvaluate(estimator, {
  train: { input: () => Dataset.fromArrays(training).batch(16).repeat(), maxSteps: 120, hooks: [compare] },
  eval: { input: () => Dataset.fromArrays(holdout).batch(16), everySteps: 40, hooks: [scoreBaseline] },
});
