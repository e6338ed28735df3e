import { setImmediate } from 'node:timers/promises';

/** Lets signals, timers and sockets have their turn. */
export function yieldToEventLoop(): Promise<void> {
  return setImmediate();
}
