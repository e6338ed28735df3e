// usage: turns.js HOOKS [EVERY_STEPS], as a child of ../hook-costs.ts. Trains `iris` with that many hooks that read the
// loss. It goes on for a turn on each message from its parent, and answers with that turn's steps a second.
import { once } from 'node:events';
import { defineHook } from 'hookstep';
import { estimatorFor, lossReader } from '../estimators.js';
import { WORKLOADS } from '../specs.js';
import { checkLoss } from './stopwatch.js';

// A turn takes some milliseconds, which is much longer than a switch between processes, and much shorter than the drift
// in the machine's speed.
const STEPS_IN_TURN = 2000;

const [count = 0, everySteps] = process.argv.slice(2).map(Number);

let startMs = performance.now();
const takeTurns = defineHook({
  every: { steps: STEPS_IN_TURN },
  async betweenRuns() {
    process.send!((1000 * STEPS_IN_TURN) / (performance.now() - startMs));
    await once(process, 'message');
    startMs = performance.now();
  },
});

const { estimator, input } = estimatorFor(WORKLOADS.iris, {});
const readers = Array.from({ length: count }, () => lossReader(checkLoss, everySteps));
await estimator.train(input, { hooks: [...readers, takeTurns] });
