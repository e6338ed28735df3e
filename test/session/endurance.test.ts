import { join } from 'node:path';
import { expect, test } from 'vitest';
import { projectRoot, runScript } from '../support/processes.js';

test('a million steps leave resident memory and the tensor count flat', async () => {
  const env = { ...process.env, NODE_OPTIONS: '--expose-gc' };
  const { status, stdout, stderr } = await runScript(join(projectRoot, 'test/session/million-steps.ts'), [], { env });
  expect(status, stderr).toBe(0);
  const samples = JSON.parse(stdout);
  const [early, last] = [samples[1], samples.at(-1)];
  expect(last.globalStep).toBe(1_000_000);
  expect(last.tensors).toBe(early.tensors);
  // One leaked number for each step would be 6 MB of heap.
  expect(last.heapUsed - early.heapUsed).toBeLessThan(2e6);
  expect(last.rss - early.rss).toBeLessThan(25e6);
});
