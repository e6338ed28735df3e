// usage: tfjs.js cpu|wasm WORKLOAD_AS_JSON. TensorFlow.js's own `fit`.
import * as tf from '@tensorflow/tfjs';
import '@tensorflow/tfjs-backend-wasm';
import type { Workload } from '../specs.js';
import { buildModel, buildRows, compiled } from '../workloads.js';
import { startStopwatch } from './stopwatch.js';

const [backend, json] = process.argv.slice(2) as [string, string];
const workload = JSON.parse(json) as Workload;

await tf.setBackend('cpu');
const model = buildModel(workload);
const { xs, y } = buildRows(workload);
await tf.setBackend(backend);

const tick = startStopwatch();
await compiled(model, workload).fit(xs, y, {
  batchSize: workload.batchSize,
  epochs: 1e6,
  verbose: 0,
  callbacks: { onBatchEnd: (_, logs) => tick(logs!.loss!) },
});
