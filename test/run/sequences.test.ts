// However a run is broken up and edited on the way, it ends as one unbroken run of its last script does.
import * as tf from '@tensorflow/tfjs';
import fc from 'fast-check';
import { stopIfNoDecreaseHook, trainAndEvaluate } from 'hookstep';
import { EarlyStopping, fit, ReduceLROnPlateau } from 'hookstep/keras';
import { expect, test } from 'vitest';
import { crashAt, network, pauseAt, points } from '../estimator/models.js';
import { noise, smallData, smallModel, weightsOf } from '../keras/support.js';
import { scratchFolder } from '../support/folders.js';
import { failOnce, savedIn } from './support.js';

const MISHAPS = {
  none: () => [],
  kill: (step) => [crashAt(step)],
  pause: (step) => [pauseAt(step)],
  fault: (step) => [failOnce(step)],
};

/** Each call may raise the limit and the patience, and may have a logger or not. */
const sequences = fc.array(
  fc.record({
    mishap: fc.constantFrom(...Object.keys(MISHAPS)),
    after: fc.integer({ min: 1, max: 9 }),
    moreLimit: fc.nat(3),
    morePatience: fc.nat(1),
    hasLogger: fc.boolean(),
  }),
  { minLength: 2, maxLength: 6 },
);

function logger() {
  let lines = 0;
  return {
    name: 'logger',
    afterRun: () => void lines++,
    saveState: () => lines,
    restoreState: (saved) => (lines = saved),
  };
}

/** Each makes one call, and gives all that its user would see of the result. */
const FRONT_ENDS = {
  async fit(modelDir, { limit, patience, hooks }) {
    const model = smallModel({ optimizer: tf.train.adam(0.1) }, tf.layers.dropout({ rate: 0.2 }));
    const { history, stopReason } = await fit(model, ...smallData(10), {
      ...{ modelDir, hooks, epochs: limit, batchSize: 4, verbose: 0, threads: 1 },
      validationData: [noise([6, 3], 7), noise([6, 1], 8)],
      callbacks: [new ReduceLROnPlateau({ patience: 2 }), new EarlyStopping({ patience, restoreBestWeights: true })],
    });
    return { history, stopReason, weights: weightsOf(model) };
  },
  async train(modelDir, { limit, hooks }) {
    const estimator = network({ modelDir, config: { threads: 1, saveCheckpointsSteps: 4 } });
    const { globalStep, loss } = await estimator.train(points(22).shuffle().batch(4).repeat(), {
      maxSteps: 4 * limit,
      hooks,
    });
    return { globalStep, loss };
  },
  async trainAndEvaluate(modelDir, { limit, patience, hooks }) {
    const stopper = stopIfNoDecreaseHook({ metricName: 'loss', maxStepsWithoutDecrease: 3 * patience });
    // Most limits are off the schedule of evaluations.
    return trainAndEvaluate(network({ modelDir, config: { threads: 1 } }), {
      train: { input: points(22).shuffle().batch(4).repeat(), maxSteps: 4 * limit, hooks: [stopper, ...hooks] },
      eval: { input: points(5).batch(5), everySteps: 3 },
    });
  },
};

test.each(Object.entries(FRONT_ENDS))('%s', async (_, call) => {
  const property = fc.asyncProperty(sequences, async (sequence) => {
    const [modelDir, unbroken] = [scratchFolder(), scratchFolder()];
    const script = { limit: 1, patience: 1 };
    for (const { mishap, after, moreLimit, morePatience, hasLogger } of sequence) {
      script.limit += moreLimit;
      script.patience += morePatience;
      const { globalStep } = await savedIn(modelDir).catch(() => ({ globalStep: 0 }));
      const hooks = [...(hasLogger ? [logger()] : []), ...MISHAPS[mishap](globalStep + after)];
      await call(modelDir, { ...script, hooks }).catch((error) => expect(error.message).toMatch(/^crash/));
    }
    expect(await call(modelDir, { ...script, hooks: [] })).toEqual(await call(unbroken, { ...script, hooks: [] }));
    expect(await savedIn(modelDir)).toEqual(await savedIn(unbroken));
  });
  await fc.assert(property, { numRuns: Number(process.env.HOOKSTEP_PROPERTY_RUNS ?? 8) });
});
