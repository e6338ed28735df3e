// A script that is cut short does not go on as if its call had finished.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { loadCheckpoint } from 'hookstep';
import { expect, test } from 'vitest';
import { scratchFolder } from '../support/folders.js';
import { runScript } from '../support/processes.js';

async function play(how) {
  const folder = scratchFolder();
  const { status, stderr } = await runScript('test/run/interrupted-script.ts', [folder, how]);
  expect(status).toBe(1);
  expect(existsSync(join(folder, 'final'))).toBe(false);
  return { stderr, stepOf: async (name) => (await loadCheckpoint(join(folder, name))).globalStep };
}

test('after SIGTERM every run in the process is saved before any call rejects', async () => {
  const { stderr, stepOf } = await play('twoRuns');
  expect(stderr).toMatch(/InterruptedError: Training was interrupted by SIGTERM at step \d+/);
  expect([await stepOf('run'), await stepOf('other')]).toEqual([5, 3]);
});

test('a run that is waiting for its input pauses at once', async () => {
  const { stderr, stepOf } = await play('stalledInput');
  expect(stderr).toContain('InterruptedError');
  expect(await stepOf('run')).toBe(5);
});

test('a hook whose promise never settles is named in the error', async () => {
  expect((await play('stalledHook')).stderr).toContain('"uploadWeights"');
});
