// Small jobs for the tests of steering, and a way to give a command at an exact step.
import { readdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import * as tf from '@tensorflow/tfjs';
import { BestExporter, Dataset, Estimator, optimizers, trainAndEvaluate } from 'hookstep';
import { fit } from 'hookstep/keras';
import { parseCommand } from '../../src/steering/command.js';
import { sendCommand } from '../../src/steering/send-command.js';

const features = Array.from({ length: 40 }, (_, row) => [Math.sin(row), Math.cos(3 * row)]);
const labels = features.map(([a, b]) => [2 * a - b]);
export const rows = () => Dataset.fromArrays({ features, labels });

const seeded = (name, units, more = {}) =>
  tf.layers.dense({ name, units, kernelInitializer: tf.initializers.glorotUniform({ seed: 1 }), ...more });

export const estimatorIn = (modelDir, { learningRate = 0.01, ...config } = {}) =>
  new Estimator({
    modelDir,
    config: { saveCheckpointsSteps: 10, keepCheckpointMax: 0, ...config },
    modelFn({ features, labels, mode }) {
      const hidden = seeded('hidden', 4, { activation: 'tanh' }).apply(features);
      const predictions = seeded('head', 1).apply(tf.layers.dropout({ rate: 0.1 }).apply(hidden));
      if (mode === 'predict') return { predictions };
      const loss = tf.losses.meanSquaredError(labels, predictions);
      return { loss, trainOp: optimizers.adam({ learningRate }).minimize(loss) };
    },
  });

/** Each takes 40 steps by default, and evaluates and saves after every 10. */
export const JOBS = {
  trainAndEvaluate: (modelDir, { hooks = [], steps = 40, learningRate = 0.01, ...more } = {}) =>
    trainAndEvaluate(estimatorIn(modelDir, { learningRate }), {
      train: { input: () => rows().shuffle().batch(4).repeat(), maxSteps: steps, hooks },
      eval: { input: () => rows().batch(8), exporters: [new BestExporter({ name: 'best' })] },
      ...more,
    }),
  fit(modelDir, { hooks = [], steps = 40, learningRate = 0.01, callbacks = [], ...more } = {}) {
    const layers = [seeded('hidden', 4, { inputShape: [2], activation: 'tanh' }), tf.layers.dropout({ rate: 0.1 })];
    const model = tf.sequential({ layers: [...layers, seeded('head', 1)] });
    model.compile({ optimizer: tf.train.adam(learningRate), loss: 'meanSquaredError' });
    const [x, y] = [tf.tensor(features), tf.tensor(labels)];
    const args = { modelDir, epochs: steps / 10, batchSize: 4, validationData: [x, y], verbose: 0 };
    return fit(model, x, y, { ...args, callbacks: [...callbacks, ...hooks], ...more });
  },
};

/** Resolves to the answer, or to the error of a refusal. */
export const steer = (modelDir, action, value) =>
  sendCommand(modelDir, parseCommand({ action, value })).catch((error) => error);

/**
 * A hook that holds the run after `step`, and then calls `script` with a function that sends a command. The script must
 * continue or stop the run. `finished` gives what it returned.
 */
export function holdAt(step, script) {
  let settle;
  const finished = new Promise((resolve) => {
    settle = resolve;
  });
  const hook = {
    name: 'holdAt',
    finished,
    async afterRun({ globalStep, session: { modelDir } }) {
      if (globalStep !== step) return;
      const send = (action, value) => steer(modelDir, action, value);
      settle(send('hold').then(() => script(send)));
      while (!readdirSync(modelDir).some((name) => /^command-\d+-\w+\.taken$/.test(name))) await sleep(10);
    },
  };
  return hook;
}

/** A hook that fails the run in a step, so that the folder is left as a kill would leave it. */
export const failAt = (step) => ({
  name: 'failAt',
  afterRun({ globalStep }) {
    if (globalStep === step) throw new Error('killed');
  },
});
