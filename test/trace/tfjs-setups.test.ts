import { beforeAll, expect, test } from 'vitest';
import { runScript } from '../support/processes.js';

let seen: { loss: string; findings: string[]; errors: string[] };
beforeAll(async () => {
  const { stdout, stderr } = await runScript('test/trace/scripts/tfjs-setups.ts');
  expect(stdout, stderr).not.toBe('');
  seen = JSON.parse(stdout);
});

test("a dry run works in TF.js's debug mode, which names the faulty op", () => {
  expect(seen.loss).toBe('-Infinity');
  expect(seen.findings[0]).toBe("Found -Infinity in the result of 'Log'");
});

test('layers and models from a second copy of TF.js are refused', () => {
  expect(seen.errors).toEqual(Array(3).fill(expect.stringMatching(/second copy of TF\.js/)));
});
