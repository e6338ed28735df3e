import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { projectRoot } from '../support/processes.js';
import { installed } from './programs.js';

test('the GitHub workflow passes actionlint', () => {
  const { status, stdout, stderr } = spawnSync(
    installed('actionlint', 'bin/actionlint'),
    ['.github/workflows/ci.yml'],
    {
      cwd: projectRoot,
      encoding: 'utf8',
    },
  );
  expect({ status, output: stdout + stderr }).toEqual({ status: 0, output: '' });
});
