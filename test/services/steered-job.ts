// A slow job without an end, to be steered from another process: `steered-job.ts FRONT_END MODEL_DIR`.
import { setTimeout as sleep } from 'node:timers/promises';
import { JOBS } from '../steering/jobs.js';

const [frontEnd, modelDir] = process.argv.slice(2);
const pace = { afterRun: ({ globalStep }) => (globalStep === 1 ? console.log('training') : sleep(20)) };
await JOBS[frontEnd](modelDir, { steps: 1e9, hooks: [pace] });
