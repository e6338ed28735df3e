// How long the first step of an LSTM over 1,000 time steps takes, tracing and compiling included, and the steps after it.
//   npm run --silent source -- bench/long-sequence.ts [time steps]
import * as tf from '@tensorflow/tfjs';
import { fit } from 'hookstep/keras';

// Silences TF.js's advertisement of its Node backend.
tf.enableProdMode();

const timeSteps = Number(process.argv[2] ?? 1000);
const [batchSize, features, units, steps] = [32, 16, 64, 6];

const lstm = tf.layers.lstm({ units, inputShape: [timeSteps, features], recurrentInitializer: 'glorotUniform' });
const model = tf.sequential({ layers: [lstm, tf.layers.dense({ units: 1 })] });
model.compile({ optimizer: 'adam', loss: 'meanSquaredError' });
const [x, y] = [tf.randomUniform([batchSize, timeSteps, features]), tf.randomUniform([batchSize, 1])];

const times = [performance.now()];
await fit(model, x, y, { epochs: steps, verbose: 0, callbacks: { onBatchEnd: () => times.push(performance.now()) } });
const [start = 0, first = 0] = times;
console.log(`first step: ${((first - start) / 1000).toFixed(1)} s`);
console.log(`later steps: ${((times.at(-1)! - first) / (steps - 1)).toFixed(0)} ms`);
console.log(`peak memory: ${(process.resourceUsage().maxRSS / 1024).toFixed(0)} MiB`);
