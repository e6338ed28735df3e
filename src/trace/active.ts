// Which trace is being recorded, if any. Tracing is synchronous, so one variable is enough.
import * as tf from '@tensorflow/tfjs';
import { errorAt } from './call-site.js';
import { onCpu } from './internals.js';
import type { Recording } from './recording.js';

let active: Recording | undefined;

export function activeRecording(): Recording | undefined {
  return active;
}

/** The active recording, for a function that has no meaning without one. */
export function recordingFor(caller: string): Recording {
  if (active) return active;
  throw errorAt(
    `${caller} works only inside a graph function, a model function or graph.extend(), and not in an initializer.`,
  );
}

export function withRecording<Result>(recording: Recording | undefined, body: () => Result): Result {
  const outer = active;
  active = recording;
  try {
    return body();
  } finally {
    active = outer;
  }
}

/** Runs TF.js on real values and on the cpu backend, even in the middle of a trace. What `body` makes is freed. */
export function eagerly<Result>(body: () => Result): Result {
  let result!: Result;
  const run = (): void => {
    result = body();
  };
  withRecording(undefined, () => onCpu(null, () => tf.tidy(run)));
  return result;
}
