import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratchFolder } from '../support/folders.js';
import { projectRoot, runScript, WITH_HEALTH_HOOK } from '../support/processes.js';

const folder = join(projectRoot, 'examples');

test.each(readdirSync(folder).filter((file) => file.endsWith('.ts')))('examples/%s runs', async (file) => {
  const { status, stdout, stderr } = await runScript(join(folder, file), [], {
    cwd: scratchFolder(),
    env: { ...process.env, ...WITH_HEALTH_HOOK },
  });
  expect(status, stderr).toBe(0);
  expect(stdout + stderr).toMatch(/\d/);
  const diagnosis = /Training diverged at step \d+: Log gave NaN/;
  if (file === 'tour.ts') expect(stdout).toMatch(diagnosis);
  expect(stdout.replace(diagnosis, '') + stderr).not.toMatch(/NaN|undefined|\[object /);
  expect(stderr).not.toMatch(/warning: Step \d/);
  if (file !== 'debugging.ts') return;
  const page = readFileSync(join(projectRoot, 'docs/debugging.md'), 'utf8');
  expect(stdout.split('\n').filter((line) => !page.includes(line.replace(/\S+(?=runs\/)/, '')))).toEqual([]);
});
