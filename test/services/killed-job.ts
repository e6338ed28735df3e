// Trains in the folder given, and dies at step 55: after its points up to there are out, and long after its last save.
import { setTimeout } from 'node:timers/promises';
import { MlflowSink } from 'hookstep';
import { runLineJob } from './line-job.js';

const [modelDir, trackingUri, experimentName] = process.argv.slice(2);
const sink = new MlflowSink({ trackingUri, experimentName });
const die = {
  async betweenRuns({ globalStep, session }) {
    if (globalStep !== 55) return;
    await session.snapshot();
    await sink.close({ status: 'failed', message: 'about to be killed' });
    await setTimeout(500);
    process.kill(process.pid, 'SIGKILL');
  },
};
await runLineJob({ modelDir, maxSteps: 100, hooks: [die], sinks: [sink] });
