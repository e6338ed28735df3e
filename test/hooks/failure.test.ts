import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratchFolder } from '../support/folders.js';
import { runScript } from '../support/processes.js';

test('hooks learn of a failure, the caller gets the same error, and the process exits by itself', async () => {
  const file = join(scratchFolder(), 'held.txt');
  const { status, stdout } = await runScript('test/hooks/failing-job.ts', [file], { timeout: 60_000 });
  expect(status).toBe(0);
  expect(JSON.parse(stdout)).toEqual([
    'step 1',
    'step 2',
    'holder: the failure',
    'other: the failure',
    'caller: the failure',
  ]);
  expect(readFileSync(file, 'utf8')).toBe('closed');
});
