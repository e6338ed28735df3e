// usage: estimator.js ENGINE WORKLOAD_AS_JSON. `Estimator.train`, with its usual hooks and one that reads the loss.
import type { EngineName } from 'hookstep';
import { estimatorFor, lossReader } from '../estimators.js';
import type { Workload } from '../specs.js';
import { startStopwatch } from './stopwatch.js';

const [engine, json] = process.argv.slice(2) as [EngineName, string];
const { estimator, input } = estimatorFor(JSON.parse(json) as Workload, { engine });
await estimator.train(input, { hooks: [lossReader(startStopwatch())] });
