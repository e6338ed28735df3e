// Trains without end, and is sent the signals named on the command line while step 3 is under way. `echo` is a SIGINT
// that comes right after the first.
import { setTimeout as sleep } from 'node:timers/promises';
import * as tf from '@tensorflow/tfjs';
import {
  assignAdd,
  CheckpointSaverHook,
  defineGraph,
  globalStep,
  MonitoredSession,
  PauseOnSignalHook,
  setLogger,
} from 'hookstep';

const [checkpointDir, ...words] = process.argv.slice(2);
const signals = words.filter((word) => word !== 'echo');
const calls = [];
let stopReason: unknown;
let isHeard = false;
process.on('SIGTERM', () => calls.push('user’s listener'));
setLogger(() => {
  isHeard = true;
  if (words.includes('echo')) queueMicrotask(() => process.emit('SIGINT', 'SIGINT'));
});

const sender = {
  async beforeRun({ globalStep }) {
    for (const signal of globalStep === 2 ? signals : []) {
      isHeard = false;
      process.kill(process.pid, signal);
      while (!isHeard) await sleep(1);
    }
  },
  afterCheckpoint({ session }) {
    stopReason = session.stopReason;
  },
  end: () => calls.push('end'),
  close: () => calls.push('close'),
};

const graph = defineGraph({}, () => ({ train: assignAdd(globalStep(), tf.scalar(1, 'int32')) }));
const hooks = [new PauseOnSignalHook(), new CheckpointSaverHook({ checkpointDir, saveSecs: 600 }), sender];
const error = await MonitoredSession.use({ graph, hooks }, async (session) => {
  while (!session.shouldStop()) await session.run(graph.outputs.train);
}).catch((caught) => caught);
const listeners = { SIGINT: process.listenerCount('SIGINT'), SIGTERM: process.listenerCount('SIGTERM') };
console.log(JSON.stringify({ calls, stopReason, listeners, error }));
