import { join } from 'node:path';
import { loadCheckpoint, readRunLog } from 'hookstep';
import { expect, test } from 'vitest';
import { steer } from '../../steering/jobs.js';
import { createJob } from './network.js';

test.each([
  ['all-reduce', ['chief', 'worker']],
  ['a parameter server', ['chief', 'worker', 'ps']],
])('with %s, a rate and a stop reach every trainer, and a hold is refused', async (_name, roles) => {
  const job = createJob(roles, { maxSteps: 1e6, stepMs: 20 });
  const { modelDir } = job;
  const [chief, worker] = job.startAll();
  await Promise.all([chief.until('step'), worker.until('step')]);
  for (const action of ['hold', 'evaluate']) expect((await steer(modelDir, action)).message).toContain('of a cluster');
  expect((await steer(modelDir, 'watch', 'gradients/dense/kernel')).message).toContain('Watching');

  // At this rate no weight moves, unless one of the trainers has missed it.
  await steer(modelDir, 'rate', 1e-30);
  const passSteps = (task) => {
    const enough = task.all('step').length + 5;
    return task.until('step', () => task.all('step').length > enough);
  };
  await passSteps(worker);
  const { step } = await steer(modelDir, 'save');
  const before = await loadCheckpoint(join(modelDir, `model.ckpt-${step}.safetensors`));
  await Promise.all([chief, worker].map(passSteps));
  await steer(modelDir, 'stop');

  expect(await Promise.all([chief.ends(), worker.ends()])).toMatchObject(
    Array(2).fill({ stopReason: { kind: 'hook' } }),
  );
  const biasOf = ({ variables }) => variables.get('dense/bias').value.data[0];
  expect([biasOf(await loadCheckpoint(modelDir)), worker.all('end')[0].bias]).toEqual([biasOf(before), biasOf(before)]);
  expect((await readRunLog(modelDir)).media.histogram.has('watch/gradients/dense/kernel')).toBe(true);
});
