import { constants } from 'node:os';

const SIGNALS = ['SIGINT', 'SIGTERM'] as const;

/** Calls `pause` on the first SIGINT or SIGTERM, and exits on the next. Gives the function that stops listening. */
export function listenForSignals(pause: (signal: string) => void): () => void {
  let heardOne = false;
  const listener = (signal: NodeJS.Signals): void => {
    // The status by which a shell reports death by that signal.
    if (heardOne) process.exit(128 + constants.signals[signal]);
    heardOne = true;
    pause(signal);
  };
  for (const signal of SIGNALS) process.on(signal, listener);
  return () => {
    for (const signal of SIGNALS) process.off(signal, listener);
  };
}
