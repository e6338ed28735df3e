import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { hookstepJson } from '../cli/run.js';
import { sampleText, saved } from '../data/tables.js';
import { scratchFolder } from '../support/folders.js';
import { startMlflow } from './logging-servers.js';

test('hookstep train --mlflow logs its flags and scores, and a resumed run goes on in the same MLflow run', async () => {
  const mlflow = await startMlflow(scratchFolder());
  onTestFinished(() => mlflow.stop());
  const args = ['train', saved(sampleText), '--label', 'species', '--model-dir', join(scratchFolder(), 'run')];
  await hookstepJson(...args, '--mlflow', mlflow.uri, '--max-steps', 100);
  const { metrics } = await hookstepJson(...args, '--mlflow', mlflow.uri, '--max-steps', 200);

  const [run, ...others] = await mlflow.runsOf('Default');
  expect([run.info.status, others]).toEqual(['FINISHED', []]);
  expect(run.data.params).toContainEqual({ key: 'label', value: 'species' });
  expect(await mlflow.history(run, 'eval/loss')).toEqual([
    [100, expect.any(Number)],
    [200, metrics.loss],
  ]);
  expect(await mlflow.history(run, 'loss')).not.toEqual([]);
});
