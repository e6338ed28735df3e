// The files in a model folder's `cluster/`. The fixture's run had its best loss at step 2, and finished at step 3.
import { cpSync, existsSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { BestExporter, loadCheckpoint, trainAndEvaluate } from 'hookstep';
import { afterEach, expect, test, vi } from 'vitest';
import { Checkpoint } from '../../src/checkpoint/checkpoint.js';
import { counter, numbers } from '../estimator/models.js';
import { scratchFolder } from '../support/folders.js';
import { captureLogs } from '../support/logs.js';

afterEach(() => vi.unstubAllEnvs());

function copyOfFixture() {
  const modelDir = scratchFolder();
  cpSync(new URL('../fixtures/cluster-v1', import.meta.url), modelDir, { recursive: true });
  return modelDir;
}

/** Runs to step 4, whose loss is not a new best. With no `role`, outside any cluster. */
async function goOn(modelDir, role?, hooks = []) {
  const tfConfig = role ? { cluster: { chief: ['localhost:1'] }, task: { type: role, index: 0 } } : {};
  vi.stubEnv('TF_CONFIG', JSON.stringify(tfConfig));
  const { metrics } = await trainAndEvaluate(counter({ modelDir, params: { lossAt: [9, 9, 1, 5, 4] } }), {
    train: { input: numbers([1]).repeat(), maxSteps: 4, hooks },
    eval: { input: numbers([1]), exporters: [new BestExporter()] },
  });
  expect(metrics).toMatchObject({ global_step: 4, loss: 4 });
  return { hasNewBest: existsSync(join(modelDir, 'export/best/4')) };
}

test.each([['chief'], [undefined]])(
  "a notice of version 1 is read, and the role %s keeps the evaluator's best result",
  async (role) => {
    expect(await goOn(copyOfFixture(), role)).toEqual({ hasNewBest: false });
  },
);

test('results whose checkpoints are gone reach no hook', async () => {
  const modelDir = copyOfFixture();
  rmSync(join(modelDir, 'model.ckpt-3.safetensors'));
  const afterEvaluation = vi.fn();
  await goOn(modelDir, 'chief', [{ afterEvaluation }]);
  expect(afterEvaluation).not.toHaveBeenCalled();
});

test('a notice that a kill left half written is cleared', async () => {
  const modelDir = copyOfFixture();
  const leftover = join(modelDir, 'cluster/chief.safetensors.0123456789ab.tmp');
  writeFileSync(leftover, 'half');
  await goOn(modelDir, 'chief');
  expect(existsSync(leftover)).toBe(false);
});

test('a damaged notice is reported, and the run goes on without it', async () => {
  const modelDir = copyOfFixture();
  writeFileSync(join(modelDir, 'cluster/evaluator.safetensors'), 'cut');
  const logs = captureLogs();
  expect(await goOn(modelDir)).toEqual({ hasNewBest: true });
  expect(logs.warn).toEqual([expect.stringMatching(/What the evaluator last posted is lost/)]);
});

test.each([
  ['evaluator', 'chief'],
  ['evaluator', undefined],
  ['chief', 'evaluator'],
])("a newer version of the %s's notice asks the role %s for an upgrade", async (author, role) => {
  const modelDir = copyOfFixture();
  const path = join(modelDir, `cluster/${author}.safetensors`);
  const { state } = await loadCheckpoint(path);
  await new Checkpoint({ globalStep: 0, variables: [], state: { ...state, version: 2 } }).save(path);
  await expect(goOn(modelDir, role)).rejects.toThrow(/has version 2.*Upgrade hookstep/);
});
