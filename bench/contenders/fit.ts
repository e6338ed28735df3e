// usage: fit.js ENGINE WORKLOAD_AS_JSON. The same call as in tfjs.ts, through hookstep.
import type { EngineName } from 'hookstep';
import { fit, type Logs } from 'hookstep/keras';
import type { Workload } from '../specs.js';
import { buildModel, buildRows, compiled } from '../workloads.js';
import { startStopwatch } from './stopwatch.js';

const [engine, json] = process.argv.slice(2) as [EngineName, string];
const workload = JSON.parse(json) as Workload;
const model = compiled(buildModel(workload), workload);
const { xs, y } = buildRows(workload);

const tick = startStopwatch();
await fit(model, xs, y, {
  batchSize: workload.batchSize,
  epochs: 1e6,
  verbose: 0,
  engine,
  callbacks: [{ onBatchEnd: (_: number, logs: Logs) => tick(logs.loss!) }],
});
