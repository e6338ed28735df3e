// Changes TF.js for the whole process: first debug mode, before any op has run, and then a second copy.
import { createRequire } from 'node:module';
import { setTimeout as sleep } from 'node:timers/promises';
import * as tf from '@tensorflow/tfjs';
import { Dataset, defineGraph, Estimator, optimizers, placeholder, variable } from 'hookstep';
import { predict } from 'hookstep/keras';

const warnings = [];
console.warn = (text) => warnings.push(String(text));
console.log = () => {};

const modelFn = ({ features }) => {
  const loss = features
    .mul(variable('w', () => tf.scalar(1)))
    .log()
    .mean();
  return { loss, trainOp: optimizers.sgd().minimize(loss) };
};
tf.enableDebugMode();
const { loss } = await new Estimator({ modelFn }).dryRun(Dataset.fromArrays({ features: [[0]] }).batch(1));
tf.env().set('DEBUG', false);
// TF.js checks each result in a promise.
await sleep(0);
const findings = warnings.filter((text) => text.startsWith('Found'));

const require = createRequire(import.meta.url);
for (const file of Object.keys(require.cache)) if (file.includes('@tensorflow')) delete require.cache[file];
const other = require('@tensorflow/tfjs');
const outside = other.sequential({ layers: [other.layers.dense({ units: 1, inputShape: [3] })] });
const inputs = { x: placeholder([2, 3]) };
const attempts = await Promise.allSettled([
  (async () => defineGraph(inputs, ({ x }) => other.layers.dense({ units: 1 }).apply(x)))(),
  (async () => defineGraph(inputs, ({ x }) => outside.apply(x)))(),
  predict(outside, [[1, 2, 3]]),
]);

process.stdout.write(
  JSON.stringify({ loss: String(loss), findings, errors: attempts.map(({ reason }) => reason?.message) }),
);
