import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { projectRoot } from '../support/processes.js';

test('reading a misspelt fetch result does not compile', () => {
  const compiler = spawnSync('node_modules/.bin/tsc', ['-p', 'test/hooks/types'], {
    cwd: projectRoot,
    encoding: 'utf8',
  });
  expect(compiler.stdout).toBe('');
  expect(compiler.status).toBe(0);
});
