import { join } from 'node:path';
import { loadCheckpoint, loadPredictor } from 'hookstep';
import { expect, test } from 'vitest';
import { startNode, startTask } from '../../cluster/tasks.js';
import { expectClose } from '../../engines/harness.js';
import { scratchFolder } from '../../support/folders.js';
import { projectRoot } from '../../support/processes.js';
import { addNamespace, createJob, inside } from './network.js';

const ENDLESS = { maxSteps: 1_000_000, stepMs: 20 };
const allEnd = (tasks, status?) => Promise.all(tasks.map((task) => task.ends(status)));

test('a chief, a worker, a parameter server and an evaluator stop early together', async () => {
  const job = createJob(['chief', 'worker', 'ps', 'evaluator'], { ...ENDLESS, stopsEarly: true });
  const [worker, ps, evaluator] = ['worker', 'ps', 'evaluator'].map((task) => job.start(task));
  await worker.until('info', ({ message }) => message.includes('Waiting for the chief'));
  const chief = job.start('chief');
  const results = await allEnd([chief, worker, ps, evaluator]);

  const { globalStep } = await loadCheckpoint(job.modelDir);
  expect(results).toMatchObject(results.map(() => ({ stopReason: { kind: 'hook' } })));
  expect([results[0].metrics.global_step, evaluator.all('scored').at(-1).globalStep]).toEqual([globalStep, globalStep]);
  expect([chief.all('scored').length, worker.all('saved').length, worker.all('chiefOnly').length]).toEqual([0, 0, 0]);
  expect([chief.all('end').length, worker.all('end').length]).toEqual([1, 1]);
  // Concurrent steps all count.
  const stepsTaken = chief.all('step').length + worker.all('step').length;
  expect(Math.max(results[0].globalStep, results[1].globalStep)).toBe(stepsTaken);
  expect(worker.all('step').length).toBeGreaterThan(0);
  (await loadPredictor(join(job.modelDir, 'export', 'best'))).dispose();
});

test('a lone chief with two servers computes what one process does, sparse updates included', async () => {
  const options = { maxSteps: 30, optimizer: 'adagrad' };
  const [job, alone] = [createJob(['chief', 'ps 0', 'ps 1'], options), scratchFolder()];
  await allEnd([...job.startAll(), startTask({ modelDir: alone, ...options })]);
  const [actual, expected] = [await loadCheckpoint(job.modelDir), await loadCheckpoint(alone)];
  for (const [name, { value }] of expected.variables)
    expectClose(actual.variables.get(name).value.data, value.data, name, 1e-5);
});

test('the job outlives a killed server, a killed worker and a killed chief', async () => {
  const job = createJob(['chief', 'worker', 'ps'], ENDLESS);
  let [chief, worker, ps] = job.startAll();
  const stepsOn = (task, sessions) =>
    task.until('step', ({ globalStep }) => globalStep > task.all('session')[sessions - 1]?.globalStep + 25);
  await Promise.all([stepsOn(chief, 1), stepsOn(worker, 1)]);

  await ps.kill();
  await chief.until('info', ({ message }) => message.includes('Waiting for ps 0') && chief.all('step').length > 0);
  ps = job.start('ps');
  await Promise.all([stepsOn(chief, 2), stepsOn(worker, 2)]);
  expect(chief.all('saved').map(({ globalStep }) => globalStep)).toContain(chief.all('session')[1].globalStep);
  expect(chief.all('session')[1].globalStep).toBeGreaterThanOrEqual(20);

  await worker.kill();
  worker = job.start('worker');
  await stepsOn(worker, 1);
  expect(worker.all('session')[0].globalStep).toBeGreaterThan(chief.all('session')[1].globalStep);

  await chief.kill();
  const { globalStep } = await loadCheckpoint(job.modelDir);
  chief = job.start('chief', { stopAt: globalStep + 30 });
  await allEnd([chief, worker, ps]);
  expect(chief.all('session')).toMatchObject([{ globalStep }]);
});

test('when the chief fails, every other process ends and says why', async () => {
  const job = createJob(['chief', 'worker', 'ps', 'evaluator'], ENDLESS);
  const others = ['worker', 'ps', 'evaluator'].map((task) => job.start(task));
  await others[0].until('info', ({ message }) => message.includes('Waiting for the chief'));
  const tasks = [job.start('chief', { failAt: 50 }), ...others];
  expect(await allEnd(tasks, 1)).toMatchObject(tasks.map(() => ({ message: expect.stringContaining('a hook broke') })));
});

test('a signal ends the wait for a lost server at once', async () => {
  const job = createJob(['chief', 'ps'], { ...ENDLESS, peerTimeoutSecs: 3600 });
  const [chief, ps] = job.startAll();
  await chief.until('step');
  const notesBefore = chief.all('info').length;
  await ps.kill();
  await chief.until('info', () =>
    chief
      .all('info')
      .slice(notesBefore)
      .some(({ message }) => message.includes('Waiting for ps 0')),
  );
  await chief.kill('SIGTERM');
  expect(await chief.ends(1)).toMatchObject({ name: 'InterruptedError' });
});

test('a server that never returns is named within the deadline', async () => {
  const job = createJob(['chief', 'ps'], { ...ENDLESS, peerTimeoutSecs: 10 });
  const [chief, ps] = job.startAll();
  await chief.until('step');
  await ps.kill();
  expect((await chief.ends(75)).message).toContain('10 s for ps 0 (10.77.0.2:2222)');
});

test('a worker or a server that comes after the end does not hang', async () => {
  const job = createJob(['chief', 'worker 0', 'worker 1', 'ps'], { maxSteps: 40, stepMs: 10 });
  await allEnd(['chief', 'worker 0', 'ps'].map((task) => job.start(task)));
  const late = ['worker 1', 'ps'].map((task) => job.start(task));
  await allEnd(late);
  for (const task of late)
    expect(task.all('info')).toMatchObject([{ message: expect.stringContaining('has already finished') }]);

  // With a higher step limit, the process instead waits for a job that has not begun.
  const early = job.start('worker 1', { maxSteps: 1000, peerTimeoutSecs: 2 });
  expect((await early.ends(75)).message).toMatch(/ps 0|the chief/);
});

test.each([[[]], [['--all-reduce']]])('the example runs with %j', async (flags) => {
  const { exited, output } = startNode([join(projectRoot, 'examples/by-hand/cluster.ts'), ...flags], {
    prefix: inside(addNamespace()),
    cwd: scratchFolder(),
  });
  expect(await exited, output.stderr).toBe(0);
  expect(output.lines).toHaveLength(4 - flags.length);
  expect(output.lines.find((line) => line.startsWith('chief'))).toMatch(/0\.02.*held-out loss 0\.0/);
});
