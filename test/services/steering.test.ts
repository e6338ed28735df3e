import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { loadCheckpoint, readRunLog } from 'hookstep';
import { expect, onTestFinished, test } from 'vitest';
import { JOBS } from '../steering/jobs.js';
import { scratchFolder } from '../support/folders.js';
import { projectRoot, runScript, startScript } from '../support/processes.js';
import { builtCommand, eventually, openBoard } from './board-page.js';

/** Starts a job that has no end, in a process of its own, and resolves once it is training. */
async function startJob(frontEnd, modelDir) {
  const job = startScript(join(projectRoot, 'test/services/steered-job.ts'), [frontEnd, modelDir]);
  onTestFinished(() => void job.child.kill('SIGKILL'));
  await eventually(() => job.output.stdout).toContain('training');
  return job;
}

const steer = (...words) => runScript(builtCommand, ['steer', ...words]);
const stepOf = async (...words) => JSON.parse((await steer(...words, '--json')).stdout).step;

/** In hundredths of a second. */
function processorTimeOf(pid) {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1).split(' ');
  return Number(fields[11]) + Number(fields[12]);
}

test("the dashboard holds a run, changes its rate, watches a layer's output, continues and stops it", async () => {
  const modelDir = join(scratchFolder(), 'run');
  const job = await startJob('trainAndEvaluate', modelDir);
  const { page, card, button } = await openBoard(modelDir);
  const status = () => page.locator('.heading .status').textContent();
  const report = () => page.locator('.steering output').textContent();
  const submit = async (field, text) => {
    await page.getByLabel(field).fill(text);
    await page.getByLabel(field).press('Enter');
  };

  await button('hold').click();
  await eventually(status).toBe('held');
  const [, step] = /^After step ([\d,]+): Held$/.exec(await report());
  await submit('Learning rate', 'fast');
  await eventually(report).toContain('must be a positive number');
  await submit('Learning rate', '0.002');
  await eventually(report).toBe(`After step ${step}: Rate set to 0.002`);
  await submit('Tensor name', '<b>hiden/output');
  await eventually(report).toContain('"<b>hiden/output"');
  for (const name of ['hidden/output', 'learning_rate']) {
    await submit('Tensor name', name);
    await eventually(report).toContain(`After step ${step}: Watching ${name}`);
  }
  await button('continue').click();
  await eventually(status).toBe('running');
  await eventually(() => card('watch/learning_rate').locator('.legend b').allTextContents()).toEqual(['0.002000']);
  await page.getByText('Watched in run').scrollIntoViewIfNeeded();
  await eventually(() => card('watch/hidden/output').locator('.bars i').count()).toBe(30);
  await button('Unwatch learning_rate').click();
  await eventually(report).toContain('No longer watching');
  await button('stop').click();
  await eventually(status).toBe('finished');

  expect((await job.finished).status).toBe(0);
  await eventually(() => card('loss').locator('.marker').count()).toBe(7);
  const { outcome, evaluations } = await readRunLog(modelDir);
  expect([outcome.message, evaluations.at(-1).globalStep]).toEqual(['stopped by a command', outcome.globalStep]);
});

test.each(Object.keys(JOBS))(
  'under %s, a steered run that is killed and resumed equals its replay',
  async (frontEnd) => {
    const modelDir = scratchFolder();
    const first = await startJob(frontEnd, modelDir);
    await steer(modelDir, 'rate', '0.05');
    const step = await stepOf(modelDir, 'hold');
    expect(await stepOf(modelDir, 'rate', '0.002')).toBe(step);
    first.child.kill('SIGKILL');
    await first.finished;
    expect(await steer(modelDir, 'continue')).toMatchObject({
      status: 2,
      stderr: expect.stringContaining('No run is live'),
    });

    const steps = 10 * Math.ceil(step / 10) + 20;
    await JOBS[frontEnd](modelDir, { steps });
    const { replayed } = await JOBS[frontEnd](modelDir, { steps, replay: { from: 1, to: steps } });
    const last = await loadCheckpoint(modelDir);
    expect(replayed.weightsSha256()).toBe(last.weightsSha256());
    const rate = [...last.variables.values()].find(({ role }) => role === 'learningRate');
    expect(rate.value.data[0]).toBe(Math.fround(0.002));
  },
);

test('a held run keeps its lock, takes no step and next to no processor time, and pauses on a signal', async () => {
  const modelDir = scratchFolder();
  const { child, finished } = await startJob('fit', modelDir);
  const step = await stepOf(modelDir, 'hold');
  await expect(JOBS.fit(modelDir)).rejects.toThrow(/holds its lock/);
  const before = processorTimeOf(child.pid);
  await sleep(3000);
  expect(processorTimeOf(child.pid) - before).toBeLessThan(30);
  expect(await steer(modelDir, 'save')).toMatchObject({
    status: 0,
    stdout: `After step ${step}: Saved a checkpoint\n`,
  });
  for (const words of [['rate', '-1'], ['watch', 'nothing'], ['jump']])
    expect((await steer(modelDir, ...words)).status).toBe(2);
  child.kill('SIGTERM');
  expect((await finished).stderr).toContain('InterruptedError');
  expect((await readRunLog(modelDir)).outcome).toMatchObject({ status: 'paused', globalStep: step });
});
