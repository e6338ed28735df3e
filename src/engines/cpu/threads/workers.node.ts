import { availableParallelism } from 'node:os';
import { Worker } from 'node:worker_threads';
import type { ThreadSupport, WorkerHandle } from './thread-pool.js';

export function threadSupport(): ThreadSupport {
  return { cores: availableParallelism(), sharesMemory: true, mayBlock: true };
}

/** `handler` is the source of a function, which the worker calls with each message. */
export function startWorker(handler: string, onError: (error: unknown) => void): WorkerHandle {
  const source = `require('node:worker_threads').parentPort.on('message', ${handler});`;
  // The loaders and preloads of the user's program have no business here.
  const worker = new Worker(source, { eval: true, execArgv: [], env: {} });
  worker.on('error', onError).unref();
  return worker;
}
