import { constants } from 'node:os';

const SIGNALS = ['SIGINT', 'SIGTERM'] as const;

/**
 * Under `npm run` and `npx`, one Ctrl-C can arrive twice within a millisecond: from the terminal, and passed on by npm.
 * Nobody presses a key again so soon. The repeat could still come from a program that wants an exit, so the pause gets
 * only a short time.
 */
const ECHO_MS = 20;
const GRACE_AFTER_ECHO_MS = 1000;

function exitAtOnce(signal: NodeJS.Signals): never {
  // Node's exit waits for file operations, and one on a pipe or a lost mount may never end. The signal itself does not.
  if (process.getActiveResourcesInfo().some((kind) => kind.startsWith('FSReq'))) {
    process.removeAllListeners(signal).kill(process.pid, signal);
  }
  // The status by which a shell reports death by that signal.
  process.exit(128 + constants.signals[signal]);
}

/** Calls `pause` on the first SIGINT or SIGTERM, and exits on the next. Returns a function that stops listening. */
export function listenForSignals(pause: (signal: string) => void): () => void {
  let first: { readonly signal: string; readonly atMs: number } | undefined;
  let grace: NodeJS.Timeout | undefined;
  const listener = (signal: NodeJS.Signals): void => {
    if (!first) {
      pause(signal);
      first = { signal, atMs: performance.now() };
    } else if (!grace && signal === first.signal && performance.now() - first.atMs < ECHO_MS) {
      grace = setTimeout(exitAtOnce, GRACE_AFTER_ECHO_MS, signal);
    } else exitAtOnce(signal);
  };
  for (const signal of SIGNALS) process.on(signal, listener);
  return () => {
    clearTimeout(grace);
    for (const signal of SIGNALS) process.off(signal, listener);
  };
}
