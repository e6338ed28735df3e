import type { ThreadSupport, WorkerHandle } from './worker-types.js';

export function threadSupport(): ThreadSupport {
  return {
    cores: navigator.hardwareConcurrency,
    sharesMemory: globalThis.crossOriginIsolated,
    mayBlock: !('document' in globalThis),
  };
}

/** `handler` is the source of an expression. It evaluates to the function that the worker calls with each message. */
export function startWorker(handler: string, onError: (error: unknown) => void): WorkerHandle {
  const source = `const handle = ${handler}; onmessage = ({ data }) => handle(data);`;
  const url = URL.createObjectURL(new Blob([source], { type: 'text/javascript' }));
  const worker = new Worker(url);
  URL.revokeObjectURL(url);
  worker.onerror = ({ message }) => onError(message ?? 'the page does not allow blob: workers');
  return worker;
}
