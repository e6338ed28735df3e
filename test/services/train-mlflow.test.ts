import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { hookstepJson } from '../cli/run.js';
import { sampleText, saved } from '../data/tables.js';
import { scratchFolder } from '../support/folders.js';
import { startMlflow } from './logging-servers.js';

test('hookstep train --mlflow logs its flags and scores, and a resumed run goes on in the same MLflow run', async () => {
  const mlflow = await startMlflow(scratchFolder());
  onTestFinished(() => mlflow.stop());
  const modelDir = join(scratchFolder(), 'run');
  const args = ['train', saved(sampleText), '--label', 'species', '--model-dir', modelDir];
  await hookstepJson(...args, '--mlflow', mlflow.uri, '--max-steps', 100);
  const { metrics } = await hookstepJson(...args, '--mlflow', mlflow.uri, '--max-steps', 200);

  const [run, ...others] = await mlflow.runsOf('Default');
  expect([run.info.status, others]).toEqual(['FINISHED', []]);
  expect(run.data.params).toContainEqual({ key: 'label', value: 'species' });
  const losses = (await hookstepJson('inspect', modelDir)).evaluations.map((each) => each.metrics.loss);
  expect(await mlflow.history(run, 'eval/loss')).toEqual([
    [100, losses[0]],
    [200, losses[1]],
  ]);
  expect(metrics.loss).toBe(Math.min(...losses));
  expect((await mlflow.history(run, 'best/loss')).at(-1)[1]).toBe(metrics.loss);
  expect(await mlflow.history(run, 'loss')).not.toEqual([]);
});
