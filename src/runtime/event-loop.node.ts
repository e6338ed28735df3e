import { setImmediate } from 'node:timers/promises';

/** Lets signal handlers, timers and sockets run. */
export function yieldToEventLoop(): Promise<void> {
  return setImmediate();
}
