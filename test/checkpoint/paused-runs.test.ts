import { cpSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratchFolder } from '../support/folders.js';
import { captureLogs } from '../support/logs.js';
import { projectRoot } from '../support/processes.js';
import { JOBS, PAUSED_AT } from './paused-runs.js';

// The second fixture also has each run's identity, which a later release must not take for a change by the user.
const RUNS = ['paused-runs-v1', 'paused-runs-v1-identity'].flatMap((fixture) =>
  readdirSync(join(projectRoot, 'test/fixtures', fixture)).map((name) => [name, fixture]),
);

test.each(RUNS)('the paused run of %s in %s ends as an unbroken one does', async (name, fixture) => {
  const [logs, modelDir] = [captureLogs(), scratchFolder()];
  cpSync(join(projectRoot, 'test/fixtures', fixture, name), modelDir, { recursive: true });
  const steps = [];
  const resumed = await JOBS[name](modelDir, [{ afterRun: ({ globalStep }) => steps.push(globalStep) }]);
  expect([steps[0], logs.warn]).toEqual([PAUSED_AT + 1, []]);
  expect(logs.info.join()).not.toContain('differs');
  // A later release may round differently from the one that took the first steps.
  expect(resumed).toEqual((await JOBS[name](scratchFolder())).map((value) => expect.closeTo(value, 4)));
});
