import { availableParallelism } from 'node:os';
import { Worker } from 'node:worker_threads';
import type { ThreadSupport, WorkerHandle } from './worker-types.js';

export function threadSupport(): ThreadSupport {
  return { cores: availableParallelism(), sharesMemory: true, mayBlock: true };
}

// Terminating a thread while it loads koffi aborts the process. So a worker creates its handler inside a gate, and the
// gate is shut before the worker is terminated. Shutting the gate waits for a worker that is inside.
const [OPEN, INSIDE, SHUT] = [0, 1, 2];
const LONGEST_WAIT_MS = 10_000;

const gates = new Set<Int32Array>();

function shut(gate: Int32Array): void {
  if (Atomics.compareExchange(gate, 0, OPEN, SHUT) === INSIDE) Atomics.wait(gate, 0, INSIDE, LONGEST_WAIT_MS);
  gates.delete(gate);
  if (gates.size === 0) process.off('exit', shutAll);
}

function shutAll(): void {
  gates.forEach(shut);
}

/** `handler` is the source of an expression. It evaluates to the function that the worker calls with each message. */
export function startWorker(handler: string, onError: (error: unknown) => void): WorkerHandle {
  const source = `
    const { parentPort, workerData: gate } = require('node:worker_threads');
    if (Atomics.compareExchange(gate, 0, ${OPEN}, ${INSIDE}) === ${OPEN}) {
      try {
        parentPort.on('message', ${handler});
      } finally {
        Atomics.store(gate, 0, ${SHUT});
        Atomics.notify(gate, 0);
      }
    }`;
  const gate = new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT));
  // The worker needs none of the loaders and preloads of the user's program.
  const worker = new Worker(source, { eval: true, execArgv: [], env: {}, workerData: gate });
  worker.on('error', onError).unref();
  if (gates.size === 0) process.on('exit', shutAll);
  gates.add(gate);
  return {
    postMessage: (message) => worker.postMessage(message),
    terminate() {
      shut(gate);
      return worker.terminate();
    },
  };
}
