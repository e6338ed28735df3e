import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratchFolder } from '../support/folders.js';
import { captureLogs } from '../support/logs.js';
import { projectRoot } from '../support/processes.js';
import { JOBS, PAUSED_AT } from './paused-runs.js';

test.each(Object.keys(JOBS))('a run of %s that was paused in version 1 ends as an unbroken one does', async (name) => {
  const [logs, modelDir] = [captureLogs(), scratchFolder()];
  cpSync(join(projectRoot, 'test/fixtures/paused-runs-v1', name), modelDir, { recursive: true });
  const steps = [];
  const resumed = await JOBS[name](modelDir, [{ afterRun: ({ globalStep }) => steps.push(globalStep) }]);
  expect([steps[0], logs.warn]).toEqual([PAUSED_AT + 1, []]);
  // A later release may round differently from the one that took the first steps.
  expect(resumed).toEqual((await JOBS[name](scratchFolder())).map((value) => expect.closeTo(value, 4)));
});
