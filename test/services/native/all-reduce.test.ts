import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadCheckpoint } from 'hookstep';
import { expect, test } from 'vitest';
import { startNode, startTask } from '../../cluster/tasks.js';
import { expectClose } from '../../engines/harness.js';
import { scratchFolder } from '../../support/folders.js';
import { createJob } from './network.js';

const PAIR = ['chief', 'worker'];
const allEnd = (tasks, status?) => Promise.all(tasks.map((task) => task.ends(status)));

async function expectAsOneProcess(modelDir, options) {
  const alone = scratchFolder();
  await startTask({ modelDir: alone, batchSize: 8, ...options }).ends();
  const [actual, expected] = [await loadCheckpoint(modelDir), await loadCheckpoint(alone)];
  expect(actual.globalStep).toBe(expected.globalStep);
  for (const [name, { value }] of expected.variables)
    expectClose(actual.variables.get(name).value.data, value.data, name, 1e-5);
}

test('two workers end with the weights of one process on the joined batches', async () => {
  const job = createJob(PAIR, { maxSteps: 40 });
  // Only the chief changes the rate, and the worker must follow.
  const [chief, worker] = job.startAll({ chief: { halveRateAt: 15 } });
  const results = await allEnd([chief, worker]);
  await expectAsOneProcess(job.modelDir, { maxSteps: 40, halveRateAt: 15 });

  expect(results).toMatchObject(PAIR.map(() => ({ globalStep: 40, stopReason: { kind: 'maxSteps' } })));
  expect(worker.all('end')).toEqual(chief.all('end'));
  expect(
    [chief, worker].map((task) =>
      task
        .all('step')
        .slice(0, 2)
        .map(({ firstRow }) => firstRow),
    ),
  ).toEqual([
    [0, 8],
    [4, 12],
  ]);
  expect([chief.all('chiefOnly').length, worker.all('chiefOnly').length, worker.all('saved').length]).toEqual([
    1, 0, 0,
  ]);
  expect(chief.all('warn')).toEqual([]);
  // With no evaluator in the job, the final weights are still scored.
  expect(results[0].metrics.global_step).toBe(40);
});

test.each([
  ['hook', { stopAt: 7 }, 7],
  ['endOfInput', { rows: 60, epochs: 1 }, 5],
])('a stop of the kind %s in one worker stops all three at that step', async (kind, own, globalStep) => {
  const job = createJob(['chief', 'worker 0', 'worker 1'], { maxSteps: 1000 });
  const tasks = job.startAll({ 'worker 1': own });
  expect(await allEnd(tasks)).toMatchObject(tasks.map(() => ({ globalStep, stopReason: { kind } })));
  expect(tasks.map((task) => task.all('end').length)).toEqual([1, 1, 1]);
  expect((await loadCheckpoint(job.modelDir)).globalStep).toBe(globalStep);
});

test("the evaluator's results stop every worker, at deepr's final step", async () => {
  const job = createJob([...PAIR, 'evaluator'], { maxSteps: 50_000, stepMs: 20, stopsEarly: true, finalStep: 50_000 });
  const tasks = job.startAll();
  expect(await allEnd(tasks)).toMatchObject(tasks.map(() => ({ globalStep: 50_000, stopReason: { kind: 'hook' } })));
  expect(tasks[0].all('step').length).toBe(tasks[1].all('step').length);
});

test('when a worker is killed the other fails, and the job resumes where it was saved', async () => {
  const job = createJob(PAIR, { maxSteps: 100, rows: 100 });
  const [chief, worker] = job.startAll({ chief: { stepMs: 30 } });
  await chief.until('saved', ({ globalStep }) => globalStep >= 20);
  await worker.kill();
  expect(await chief.ends(75)).toMatchObject({
    name: 'UnavailableError',
    message: expect.stringContaining('worker 0 (10.77.0.2:2222)'),
  });

  const { globalStep } = await loadCheckpoint(job.modelDir);
  const again = job.startAll();
  await allEnd(again);
  expect(again.map((task) => task.all('session'))).toMatchObject([[{ globalStep }], [{ globalStep }]]);
  await expectAsOneProcess(job.modelDir, { maxSteps: 100, rows: 100 });
});

test('a signal to one worker pauses all, and the chief saves that step', async () => {
  const job = createJob(PAIR, { maxSteps: 50_000, stepMs: 20 });
  const [chief, worker] = job.startAll();
  await worker.until('step');
  await worker.kill('SIGTERM');
  const results = await allEnd([chief, worker], 1);
  const { globalStep } = await loadCheckpoint(job.modelDir);
  expect(results).toMatchObject(PAIR.map(() => ({ globalStep, name: 'InterruptedError' })));
  expect([...chief.all('end'), ...worker.all('end')]).toEqual([]);
});

test('a signal to a worker that waits for its input pauses all', async () => {
  const job = createJob(PAIR, { maxSteps: 50_000, stallAfter: 1000 });
  const [chief, worker] = job.startAll({ worker: { stallAfter: 20 } });
  await worker.until('step', ({ globalStep }) => globalStep === 10);
  await worker.until('stalled');
  await worker.kill('SIGTERM');
  expect(await allEnd([chief, worker], 1)).toMatchObject(
    PAIR.map(() => ({ globalStep: 10, name: 'InterruptedError' })),
  );
  expect((await loadCheckpoint(job.modelDir)).globalStep).toBe(10);
});

test('a host that stops answering causes an error on both sides instead of a hang', async () => {
  const job = createJob(PAIR, { maxSteps: 50_000, stepMs: 20, peerTimeoutSecs: 10 });
  const tasks = job.startAll();
  await tasks[1].until('step');
  job.unplug('worker');
  expect(await allEnd(tasks, 75)).toMatchObject([
    { message: expect.stringContaining('worker 0') },
    { message: expect.stringContaining('the chief') },
  ]);
});

test('a peer that never comes is named within the deadline', async () => {
  const job = createJob(['chief', 'worker 0', 'worker 1'], { peerTimeoutSecs: 2 });
  const { message } = await job.start('chief').ends(75);
  expect(message).toMatch(/2 s for worker 0 \(10.77.0.2:2222\) and worker 1 \(10.77.0.3:2222\)/);
});

test('hookstep train obeys TF_CONFIG, and exits with 75 when a peer is missing', async () => {
  const job = createJob([...PAIR, 'evaluator']);
  const table = join(scratchFolder(), 'table.csv');
  writeFileSync(
    table,
    [
      'x,kind',
      ...Array.from(
        { length: 200 },
        (_, row) => `${(row * 7) % 31},${(row * 7) % 31 > 15 !== (row % 9 === 0) ? 'high' : 'low'}`,
      ),
    ].join('\n'),
  );
  const train = (task, env = {}) => {
    const { tfConfig, prefix } = job.launchOptionsOf(task);
    const flags = ['--label', 'kind', '--model-dir', job.modelDir, '--max-steps', '60', '--json'];
    return startNode(['src/cli/main.ts', 'train', table, ...flags], {
      prefix,
      env: { TF_CONFIG: JSON.stringify(tfConfig), ...env },
    });
  };
  expect(await train('chief', { HOOKSTEP_PEER_TIMEOUT_SECS: '1' }).exited).toBe(75);

  const tasks = [...PAIR, 'evaluator'].map((task) => train(task));
  for (const { exited, output } of tasks) expect(await exited, output.stderr).toBe(0);
  expect(JSON.parse(tasks[0].output.lines.join(''))).toMatchObject({
    globalStep: 60,
    metrics: { loss: expect.any(Number) },
  });
});
