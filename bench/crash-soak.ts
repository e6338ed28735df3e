// Kills each job of the crash test over and over, and counts the runs that end as an unbroken one does.
// Usage: npm run build, then npm run --silent source -- bench/crash-soak.ts [RUNS_OF_EACH_JOB] [FIRST_SEED] [PART_OF_A_JOB'S_NAME]
import { deepStrictEqual } from 'node:assert';
import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { JOBS, runBroken, runUnbroken } from '../test/services/crash/harness.js';
import { writeTable } from '../test/services/crash/table.mjs';

const [runs = '3', firstSeed = '100', chosen = ''] = process.argv.slice(2);

const scratch = realpathSync(mkdtempSync(join(tmpdir(), 'hookstep-soak-')));
const table = join(scratch, 'table.csv');
writeTable(table);
const newPaths = () => ({ modelDir: mkdtempSync(join(scratch, 'run-')), table });

async function soak(name) {
  const job = JOBS[name];
  const unbroken = await runUnbroken(job, newPaths());
  const row = { job: name, steps: unbroken.outcome.globalStep, runs: Number(runs), identical: 0, kills: 0, pauses: 0 };
  for (let seed = Number(firstSeed); seed < Number(firstSeed) + row.runs; seed++) {
    const paths = newPaths();
    const { landed, actual, expected } = await runBroken(job, paths, unbroken, seed);
    for (const { kind } of landed) row[kind === 'pause' ? 'pauses' : 'kills']++;
    try {
      deepStrictEqual(actual, expected);
      row.identical++;
    } catch (error) {
      console.error(`${name}, seed ${seed}, in ${paths.modelDir}, after ${JSON.stringify(landed)}:\n${error}`);
      process.exitCode = 1;
    }
  }
  return row;
}

const names = Object.keys(JOBS).filter((name) => name.includes(chosen));
console.table(await Promise.all(names.map(soak)));
if (!process.exitCode) rmSync(scratch, { recursive: true });
