// usage: estimator.js ENGINE WORKLOAD. `Estimator.train`, with its usual hooks and one that reads the loss.
import type { EngineName } from 'hookstep';
import { estimatorFor, lossReader } from '../estimators.js';
import { WORKLOADS, type WorkloadName } from '../specs.js';
import { startStopwatch } from './stopwatch.js';

const [engine, name] = process.argv.slice(2) as [EngineName, WorkloadName];
const { estimator, input } = estimatorFor(WORKLOADS[name], { engine });
await estimator.train(input, { hooks: [lossReader(startStopwatch())] });
