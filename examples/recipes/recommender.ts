// A recommender: the mean embedding of a user's latest items scores the next ones. See docs/worked-examples.md.
// Usage: recommender.ts RATINGS_CSV [--steps 5000]. Set MLFLOW_TRACKING_URI to log to MLflow as well.
import { parseArgs } from 'node:util';
import * as tf from '@tensorflow/tfjs';
import {
  Dataset,
  EarlyStoppingHookFactory,
  Estimator,
  MlflowSink,
  type ModelArgs,
  metrics,
  optimizers,
  ProgressBarHook,
  trainAndEvaluate,
} from 'hookstep';

const { positionals, values } = parseArgs({
  allowPositionals: true,
  options: { steps: { type: 'string', default: '5000' } },
});
if (!positionals[0]) throw new Error('Name a CSV file with the columns userId, movieId, rating and timestamp.');

const params = { width: 64, historyLength: 20, negatives: 50, learningRate: 0.003, heldOut: 5, k: 20 };
const { historyLength, heldOut, k } = params;

// Each user's liked items, oldest first. Items are numbered from 1, because 0 is padding.
type Rating = { userId: number; movieId: number; rating: number; timestamp: number };
const ratings = await Dataset.fromCsv<Rating>(positionals[0])
  .filter(({ rating }) => rating >= 4)
  .toArray();
const itemOf = new Map<number, number>();
const byUser = new Map<number, number[]>();
for (const { userId, movieId } of ratings.sort((a, b) => a.timestamp - b.timestamp)) {
  if (!itemOf.has(movieId)) itemOf.set(movieId, itemOf.size + 1);
  if (!byUser.has(userId)) byUser.set(userId, []);
  byUser.get(userId)!.push(itemOf.get(movieId)!);
}
const itemCount = itemOf.size + 1;
const timelines = [...byUser.values()].filter(({ length }) => length >= 3 * heldOut);

/** The latest items before `end`, padded to a fixed length. */
function historyOf(timeline: number[], end: number): Int32Array {
  const history = new Int32Array(historyLength);
  history.set(timeline.slice(Math.max(0, end - historyLength), end));
  return history;
}

// The last items of each user are for the test, and those before them for validation. All others are trained on.
const pairs = timelines.flatMap((timeline) =>
  timeline.slice(1, -2 * heldOut).map((next, index) => ({ history: historyOf(timeline, index + 1), next })),
);
const training = Dataset.fromIterable(pairs)
  .shuffle()
  .repeat()
  .map(({ history, next }, { random }) => {
    const negatives = new Int32Array(params.negatives).map(() => 1 + Math.floor(random() * (itemCount - 1)));
    return { features: { history, negatives }, labels: Int32Array.of(next) };
  })
  .batch(256);

/** Each user's `heldOut` items from `fromEnd` before the last, as the targets of one row. */
function evaluationInput(fromEnd: number) {
  const rows = timelines.map((timeline) => {
    const end = timeline.length - fromEnd;
    const features = { history: historyOf(timeline, end), seen: Int32Array.from(timeline.slice(0, end)) };
    return { features, labels: Int32Array.from(timeline.slice(end, end + heldOut)) };
  });
  const longest = timelines.reduce((most, { length }) => Math.max(most, length), 129);
  return Dataset.fromIterable(rows).bucketByLength({ boundaries: [128, longest], batchSize: 64, pad: { seen: {} } });
}

const counts = new Float32Array(itemCount);
for (const { next } of pairs) counts[next]!++;

/** Sends the items that each user already has to the bottom of the ranking, and the padding item too. */
function withoutSeen(scores: tf.Tensor, seen: tf.Tensor): tf.Tensor {
  const items = seen.pad([
    [0, 0],
    [1, 0],
  ]);
  const rows = tf.range(0, items.shape[0], 1, 'int32').expandDims(1).broadcastTo(items.shape);
  return tf.tensorScatterUpdate(scores, tf.stack([rows, items], 2), tf.fill(items.shape, Number.NEGATIVE_INFINITY));
}

type Features = { history: tf.Tensor; negatives: tf.Tensor; seen: tf.Tensor };

const estimator = new Estimator({
  modelDir: 'runs/recommender',
  params,
  config: { sinks: process.env.MLFLOW_TRACKING_URI ? [new MlflowSink()] : [] },
  modelFn({ features, labels, mode }: ModelArgs<Features, tf.Tensor, typeof params>) {
    const table = (name: string, outputDim: number) => {
      const layer = tf.layers.embedding({ name, inputDim: itemCount, outputDim });
      return (items: tf.Tensor) => layer.apply(items) as tf.Tensor;
    };
    const [asHistory, asCandidate, bias] = [
      table('history', params.width),
      table('candidate', params.width),
      table('bias', 1),
    ];
    const isItem = features.history.greater(0).cast('float32').expandDims(2);
    const user = asHistory(features.history).mul(isItem).sum(1, true).div(isItem.sum(1, true));

    if (mode === 'train') {
      // A softmax over the true item, in column 0, and the sampled ones. Only their rows are read and updated.
      const candidates = tf.concat([labels, features.negatives], 1);
      const logits = asCandidate(candidates)
        .mul(user)
        .sum(2)
        .add(bias(candidates).squeeze([2]));
      const loss = tf.logSoftmax(logits).slice([0, 0], [-1, 1]).mean().neg();
      return { loss, trainOp: optimizers.lazyAdam({ learningRate: params.learningRate }).minimize(loss) };
    }

    const all = tf.range(0, itemCount, 1, 'int32');
    const logits = tf.matMul(user.squeeze([1]), asCandidate(all), false, true).add(bias(all).flatten());
    const scores = withoutSeen(logits, features.seen);
    if (mode === 'predict') return { predictions: { items: tf.topk(scores, k).indices } };
    const byPopularity = withoutSeen(tf.broadcastTo(counts, scores.shape), features.seen);
    return {
      loss: tf.gather(tf.logSoftmax(logits), labels, 1, 1).mean().neg(),
      evalMetrics: {
        recall: metrics.recallAtK(labels, scores, { k }),
        ndcg: metrics.ndcgAtK(labels, scores, { k }),
        popular_recall: metrics.recallAtK(labels, byPopularity, { k }),
        popular_ndcg: metrics.ndcgAtK(labels, byPopularity, { k }),
      },
    };
  },
});

const maxSteps = Number(values.steps);
const stopEarly = new EarlyStoppingHookFactory({
  metric: 'ndcg',
  maxStepsWithoutImprovement: 600,
});
const { globalStep, stopReason } = await trainAndEvaluate(estimator, {
  train: { input: training, maxSteps, hooks: [stopEarly, new ProgressBarHook({ lastStep: maxSteps })] },
  eval: { input: evaluationInput(2 * heldOut), everySteps: 200 },
});
console.log(
  `${timelines.length} users and ${itemOf.size} items. Stopped at step ${globalStep}: ${stopReason.message}.`,
);

const test = await estimator.evaluate(evaluationInput(heldOut), { name: 'test' });
console.log(`The model: recall@${k} ${test.recall.toFixed(3)}, NDCG@${k} ${test.ndcg.toFixed(3)}`);
console.log(
  `The most popular items: recall@${k} ${test.popular_recall.toFixed(3)}, NDCG@${k} ${test.popular_ndcg.toFixed(3)}`,
);

const movieIds = [...itemOf.keys()];
for await (const { items } of estimator.predict(evaluationInput(0).take(1))) {
  console.log(`Movies for one user: ${(items as number[]).map((item) => movieIds[item - 1]).join(', ')}`);
  break;
}
