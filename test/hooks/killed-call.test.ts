import { cpSync } from 'node:fs';
import { readRunLog, trainAndEvaluate } from 'hookstep';
import { expect, test } from 'vitest';
import { counter, numbers } from '../estimator/models.js';
import { scratchFolder } from '../support/folders.js';

const ones = numbers([1]).repeat();

/** The folder as a kill would leave it while the hooks of `call` close: after the last checkpoint, before the log's end. */
async function killedAsItCloses(call) {
  const [original, modelDir] = [counter(), scratchFolder()];
  await call(original, [{ close: () => cpSync(original.modelDir, modelDir, { recursive: true }) }]);
  expect((await readRunLog(modelDir)).outcome).toBeUndefined();
  return modelDir;
}

const addSteps = (steps) => (estimator, hooks) => estimator.train(ones, { steps, hooks });

test('a relative target that was reached just before a kill is not counted again', async () => {
  const modelDir = await killedAsItCloses(addSteps(5));
  expect(await addSteps(5)(counter({ modelDir }))).toMatchObject({ globalStep: 5, stopReason: { kind: 'maxSteps' } });
  expect((await addSteps(5)(counter({ modelDir }))).globalStep).toBe(10);
});

test('another call after such a kill trains', async () => {
  const modelDir = await killedAsItCloses(addSteps(5));
  expect((await addSteps(3)(counter({ modelDir }))).globalStep).toBe(8);
});

test('the run log records how such a run ended', async () => {
  const call = (estimator, hooks = [{ close() {} }]) =>
    trainAndEvaluate(estimator, { train: { input: ones, maxSteps: 4, hooks }, eval: { input: numbers([1]) } });
  const modelDir = await killedAsItCloses(call);
  await call(counter({ modelDir }));
  const { outcome, checkpoints } = await readRunLog(modelDir);
  expect(outcome).toEqual({ status: 'finished', message: 'reached step 4', globalStep: 4 });
  expect(checkpoints.at(-1).globalStep).toBe(4);
});
