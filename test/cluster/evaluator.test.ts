// A lone chief with an evaluator starts no server, and works on any engine.
import { join } from 'node:path';
import { evaluationsOf, loadCheckpoint, loadPredictor } from 'hookstep';
import { expect, test } from 'vitest';
import { scratchFolder } from '../support/folders.js';
import { startTask } from './tasks.js';

function createPair(shared, cluster = { chief: ['localhost:1'], evaluator: ['localhost:2'] }) {
  const modelDir = scratchFolder();
  return {
    modelDir,
    start: (type, own = {}) => startTask({ modelDir, ...shared, ...own }, { cluster, task: { type, index: 0 } }),
  };
}

test.each([
  ['hook', { stopAt: 40 }],
  ['endOfInput', { rows: 160, epochs: 1 }],
])('when training ends at step 40 by %s, the evaluator scores that step and exits', async (kind, options) => {
  const { modelDir, start } = createPair({ maxSteps: 1000, ...options });
  // The second time, the evaluator comes only after the chief has gone.
  const chief = start('chief');
  if (kind === 'endOfInput') await chief.ends();
  const evaluator = start('evaluator');
  await chief.ends();
  expect(await evaluator.ends()).toMatchObject({ globalStep: 40, stopReason: { kind }, metrics: { global_step: 40 } });
  expect((await loadCheckpoint(modelDir)).globalStep).toBe(40);
  expect(chief.all('scored')).toEqual([]);
  (await loadPredictor(join(modelDir, 'export', 'best'))).dispose();
});

test("an evaluator that is not listed reaches the chief's hooks, and its listener stops the chief", async () => {
  const { modelDir, start } = createPair(
    { maxSteps: 1_000_000, stepMs: 10, listenerStops: true },
    { chief: ['localhost:1'] },
  );
  const [chief, evaluator] = [start('chief'), start('evaluator')];
  const result = await chief.ends();
  expect(result).toMatchObject({
    stopReason: { message: 'the listener has seen enough' },
    metrics: { global_step: result.globalStep },
  });
  expect(await evaluator.ends()).toEqual(result);
  expect(evaluationsOf(await loadCheckpoint(modelDir))[0].globalStep).toBe(evaluator.all('scored')[0].globalStep);
});
