// Writes run logs for the dashboard's tests, without training.
import { RunLogSink } from '../../src/sinks/run-log/run-log-sink.js';

/** Starts a run whose loss has the `values` at steps 1, 2 and so on. It stays open until its sink is closed. */
export function logRun(modelDir, values, tag = 'loss') {
  const sink = new RunLogSink(modelDir);
  sink.open({ mode: 'train', globalStep: 0 });
  for (const [index, value] of values.entries()) sink.scalars(index + 1, { [tag]: value });
  sink.flush();
  return sink;
}

export const curveOf = (length, valueAt) => Array.from({ length }, (_, index) => valueAt(index + 1));
