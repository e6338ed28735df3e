// Real processes, real SIGKILLs. bench/crash-soak.ts runs the same jobs with many more seeds.
import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { beforeAll, test } from 'vitest';
import { JOBS, runBroken, runUnbroken } from './crash/harness.js';
import { writeTable } from './crash/table.mjs';

const FEWEST_KILLS_OF_A_JOB = 6;

let newPaths;

beforeAll(() => {
  const scratch = realpathSync(mkdtempSync(join(tmpdir(), 'hookstep-test-')));
  const table = join(scratch, 'table.csv');
  writeTable(table);
  newPaths = () => ({ modelDir: mkdtempSync(join(scratch, 'run-')), table });
  return () => rmSync(scratch, { recursive: true });
});

test.concurrent.for(Object.keys(JOBS).map((name, seed) => [name, seed]))(
  '%s ends as an unbroken run does, wherever it is killed',
  async ([name, seed], { expect }) => {
    const unbroken = await runUnbroken(JOBS[name], newPaths());
    const { landed, actual, expected } = await runBroken(JOBS[name], newPaths(), unbroken, seed);
    expect(actual, `after ${JSON.stringify(landed)}`).toEqual(expected);

    const kills = landed.map(({ kind }) => kind).filter((kind) => kind !== 'pause');
    expect(kills.length).toBeGreaterThanOrEqual(FEWEST_KILLS_OF_A_JOB);
    const aimedAt = ['start', 'save', 'evaluation', 'export', 'end'].filter((kind) => unbroken.tally[kind]);
    expect(kills).toEqual(expect.arrayContaining(aimedAt));
  },
);
