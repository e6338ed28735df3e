// Lets a command clean up on SIGINT and SIGTERM. Without a listener, process 1 of a container would ignore both.
import { EXIT_STATUS } from './exit-status.js';

/**
 * Runs `body` with a signal that either of the two aborts. Returns the exit status: that of the signal, if one came.
 */
export async function untilStopped(body: (signal: AbortSignal) => Promise<void>): Promise<number> {
  const stopping = new AbortController();
  const onSignal = (name: 'SIGINT' | 'SIGTERM'): void => stopping.abort(EXIT_STATUS[name]);
  process.once('SIGINT', onSignal).once('SIGTERM', onSignal);
  try {
    await body(stopping.signal);
  } catch (error) {
    if (!stopping.signal.aborted) throw error;
  } finally {
    process.off('SIGINT', onSignal).off('SIGTERM', onSignal);
  }
  return stopping.signal.reason ?? EXIT_STATUS.done;
}
