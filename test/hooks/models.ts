// A small regression and the parts of a run around it, for the tests of hooks.
import * as tf from '@tensorflow/tfjs';
import {
  Dataset,
  defineGraph,
  MonitoredSession,
  MonitoredTrainingSession,
  named,
  optimizers,
  placeholder,
} from 'hookstep';

export const ROWS = Array.from({ length: 24 }, (_, row) => [Math.sin(row), Math.cos(3 * row)]);

export const regressionInput = (rows = ROWS) =>
  Dataset.fromArrays({ x: rows, y: rows.map(([a, b]) => [2 * a - b]) }).batch(4);

export function regression(learningRate = 0.1) {
  return defineGraph({ x: placeholder([null, 2]), y: placeholder([null, 1]) }, ({ x, y }) => {
    const dense = tf.layers.dense({ units: 1 });
    const predictions = named('predictions', dense.apply(x));
    const loss = named('loss', tf.losses.meanSquaredError(y, predictions));
    return { loss, weights: dense.weights, train: optimizers.momentum({ learningRate }).minimize(loss) };
  });
}

/** Trains until a hook or the input ends it, or for `maxRuns`, and gives the closed session. */
export async function train({ graph = regression(), maxRuns = Infinity, ...options }) {
  const Session = options.checkpointDir || options.sinks ? MonitoredTrainingSession : MonitoredSession;
  const sessions = [];
  await Session.use({ graph, input: regressionInput().repeat(), ...options }, async (session) => {
    sessions.push(session);
    for (let runs = 0; runs < maxRuns && !session.shouldStop(); runs++) await session.run(graph.outputs.train);
  });
  return sessions[0];
}

/** Announces `evaluationAt(step)` after every step for which it gives one. */
export const evaluator = (evaluationAt) => ({
  async betweenRuns({ globalStep, announceEvaluation }) {
    for (const evaluation of [evaluationAt(globalStep) ?? []].flat()) {
      await announceEvaluation({ name: 'eval', globalStep, directions: {}, ...evaluation });
    }
  },
});

export class Crash extends Error {}

/** Ends the run, unfinished, once `step` has been saved. */
export const crashAfter = (step) => ({
  beforeRun({ globalStep }) {
    if (globalStep === step) throw new Crash();
  },
  end({ globalStep }) {
    if (globalStep === step) throw new Crash();
  },
});
