import { setLogger } from '../../src/runtime/logger.js';

/** Collects what hookstep logs, until the end of the test. */
export function captureLogs() {
  const logs = { debug: [], info: [], warn: [], error: [] };
  setLogger((level, message) => logs[level].push(message));
  return logs;
}
