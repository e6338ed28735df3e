// What ten hooks that are due every 100 steps cost on `iris`. Two sessions take turns of a few milliseconds in one
// process, because a shared machine's speed drifts by more between two processes than these hooks cost.
import * as tf from '@tensorflow/tfjs';
import { Dataset, defineGraph, defineHook, MonitoredSession, optimizers, placeholder } from 'hookstep';

const [TURNS, WARM_UP_TURNS, STEPS_PER_TURN] = [1200, 200, 500];

const graph = defineGraph({ x: placeholder([null, 4]), y: placeholder([null, 3]) }, ({ x, y }) => {
  const hidden = [10, 10].reduce((h, units) => tf.layers.dense({ units, activation: 'relu' }).apply(h) as tf.Tensor, x);
  const loss = tf.losses.softmaxCrossEntropy(y, tf.layers.dense({ units: 3 }).apply(hidden) as tf.Tensor);
  return { loss, train: optimizers.adagrad({ learningRate: 0.05 }).minimize(loss) };
});
const input = Dataset.fromArrays({
  x: tf.randomUniform([500, 4], 0, 1, 'float32', 1),
  y: tf.oneHot(tf.randomUniform([500], 0, 3, 'int32', 2), 3).toFloat(),
})
  .batch(10)
  .repeat();

const reader = () =>
  defineHook({
    every: { steps: 100 },
    fetches: { loss: 'loss' },
    afterRun: ({ requestStop }, { results }) => Number.isFinite(results.loss) || requestStop('the loss is not finite'),
  });
const bare = await MonitoredSession.create({ graph, input });
const hooked = await MonitoredSession.create({ graph, input, hooks: Array.from({ length: 10 }, reader) });

async function timeTurn(session: MonitoredSession): Promise<number> {
  const startMs = performance.now();
  for (let step = 0; step < STEPS_PER_TURN; step++) await session.run(graph.outputs.train);
  return performance.now() - startMs;
}

let [bareMs, hookedMs] = [0, 0];
for (let turn = 0; turn < TURNS; turn++) {
  if (turn === WARM_UP_TURNS) [bareMs, hookedMs] = [0, 0];
  bareMs += await timeTurn(bare);
  hookedMs += await timeTurn(hooked);
}
console.log(`ten hooks due every 100 steps: ${(bareMs / hookedMs).toFixed(3)}× the speed of none`);
await Promise.all([bare.close(), hooked.close()]);
