// Real signals, at the moments when a run is not simply taking steps.
import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { loadCheckpoint, readRunLog } from 'hookstep';
import { expect, onTestFinished, test, vi } from 'vitest';
import { scratchFolder } from '../support/folders.js';
import { startScript } from '../support/processes.js';

async function signalAt(moment, signal, modelDir) {
  const job = startScript('test/services/signalled-job.ts', [moment, modelDir]);
  onTestFinished(() => job.child.kill('SIGKILL'));
  const untilItSays = (text) => vi.waitFor(() => expect(job.output.stderr).toContain(text), { timeout: 60_000 });
  await untilItSays('holding');
  job.child.kill(signal);
  await untilItSays(`Got ${signal}`);
  return job;
}

test.each([
  { moment: 'start', signal: 'SIGTERM', globalStep: 1, evaluatedAt: [] },
  { moment: 'input', signal: 'SIGINT', globalStep: 6, evaluatedAt: [] },
  { moment: 'evaluation', signal: 'SIGTERM', globalStep: 10, evaluatedAt: [10] },
])('$signal during the $moment pauses at the next boundary', async ({ moment, signal, globalStep, evaluatedAt }) => {
  const modelDir = scratchFolder();
  const job = await signalAt(moment, signal, modelDir);
  // A run that waits for its input pauses without it.
  if (moment !== 'input') job.child.stdin.end('go on\n');

  const { stdout } = await job.finished;
  expect(JSON.parse(stdout)).toEqual({ name: 'InterruptedError', signal, globalStep, calls: ['close'], listeners: 0 });
  expect(await loadCheckpoint(modelDir)).toMatchObject({ globalStep, state: { finished: false } });
  const { outcome, evaluations } = await readRunLog(modelDir);
  expect(outcome).toMatchObject({ status: 'paused', globalStep });
  expect(evaluations.map((each) => each.globalStep)).toEqual(evaluatedAt);
  expect(readdirSync(modelDir).filter((name) => /^export$|\.lock$/.test(name))).toEqual([]);
});

test('a second signal ends a run whose hook never returns', async () => {
  const job = await signalAt('evaluation', 'SIGINT', scratchFolder());
  job.child.kill('SIGINT');
  expect(await job.finished).toMatchObject({ status: 130, stdout: '' });
});

test('a second signal ends a run that is stuck in a read, which Node’s own exit would wait for', async () => {
  const modelDir = scratchFolder();
  execFileSync('mkfifo', [join(modelDir, 'pipe')]);
  const job = await signalAt('file', 'SIGINT', modelDir);
  job.child.kill('SIGTERM');
  expect(await job.finished).toMatchObject({ signal: 'SIGTERM', stdout: '' });
});
